"""Mutations of valid nets give a result or a GraphkitError. GRAPHKIT_FUZZ_ROUNDS sets a longer run."""

import os
import random
import re
from contextlib import suppress

import pytest

import graphkit as gk
from tests.netdef.cases import CASES
from tests.netdef.helpers import binary, type_of

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", 150))
TOKEN = re.compile(r'"[^"]*"|-?[\d.]+|\w+|\S')
NUMBERS = ["0", "-1", "1", "2", "7", "-9", "65", "4294967296", "9223372036854775807", "-9223372036854775808"]
TEXTS = [text for text, _ in CASES.values()]
NAMES = sorted({token for text in TEXTS for token in TOKEN.findall(text) if token.startswith('"')} | {'""'})


def mutate_text(text, rng):
    """Mostly keeps the syntax, so that the mutant reaches the rules."""
    for _ in range(rng.randint(1, 3)):
        tokens = list(TOKEN.finditer(text))
        found = rng.choice([token for token in tokens if token[0][0] in '"-0123456789'] or tokens)
        start, end = found.span()
        roll = rng.random()
        if roll < 0.05:
            new = rng.choice(["", "{", "}", '"', "nan", "\\", "\0"])
        elif roll < 0.2:
            start = text.rfind(" ", 0, start - 1) + 1
            new = rng.choice(
                ["", text[start:end] + " " + text[start:end], "f: inf", "f: nan", 's: "x"', "n {}", "t {}"]
            )
        elif found[0][0] == '"':
            new = rng.choice(NAMES) if roll < 0.7 else rng.choice([token[0] for token in tokens if token[0][0] == '"'])
        else:
            new = rng.choice(NUMBERS)
        text = text[:start] + new + text[end:]
    return text


def mutate_bytes(text, rng):
    data = bytearray(binary(text))
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(data))
        data[place : place + rng.choice([0, 1, 1, 1, 1, 1, 1, 9])] = [rng.randrange(256)]
    return bytes(data)


def exercise(source, inputs, rng):
    as_init = rng.random() < 0.1
    model = gk.load(rng.choice(TEXTS), init_net=source) if as_init else gk.load(source)
    with suppress(gk.GraphkitError):
        declared = {name: type_of(array, rng.choice([None, None, None, "n", "nm0"])) for name, array in inputs.items()}
        model = model.with_inputs(declared)
    model.diagnose()
    model.values()
    if rng.random() < 0.05:
        assert model.draw().svg
    model.to_onnx()


@pytest.mark.parametrize("mutate", [mutate_text, mutate_bytes])
def test_mutants(mutate):
    cases, converted = list(CASES.values()), 0
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        text, inputs = rng.choice(cases[-60:] if seed % 4 == 0 else cases)
        source = mutate(text, rng)
        try:
            exercise(source, inputs, rng)
            converted += 1
        except gk.GraphkitError:
            pass
        except Exception as error:
            raise AssertionError(f"seed {seed}: {source!r}") from error
    assert converted > 0
