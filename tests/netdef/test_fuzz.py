"""Mutations of valid nets give a result or a GraphkitError. GRAPHKIT_FUZZ_ROUNDS sets a longer run."""

import os
import random
import re
from contextlib import suppress

import pytest

import graphkit as gk
from graphkit.lower import coverage
from tests.netdef.cases import CASES
from tests.netdef.helpers import binary, type_of

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", 150))
TEXTS = [text for text, _ in CASES.values()]
NUMBERS = ["0", "-1", "1", "2", "7", "-9", "65", "2000000000", "9223372036854775807", "-9223372036854775808"]
ARGUMENT = r"arg \{[^{}]*\}"
ARGUMENTS = sorted({found for text in TEXTS for found in re.findall(ARGUMENT, text)})
# What to replace, and with what: by default another match in the same text.
MUTATIONS = [
    *[(r"(?<=: )-?[\d.]+", NUMBERS)] * 3,
    *[(r'(?<=type: ")\w+', [rule.op for rule in coverage() if rule.domain == "caffe2"])] * 2,
    (r'(?<=put: ")\w+', None),
    (r'\w+put: "\w+"', ["", 'input: ""', 'output: ""', 'input: "x0" input: "x0"', 'output: "y0" output: "y1"']),
    (ARGUMENT, ARGUMENTS),
    (r"(?=type:)", ARGUMENTS),
    (r"(?=type:|name:|op \{)", ["prune: 1 ", 'hint { a: [1, 2] b { c: "}" } } ', "hint { ", "prune: "]),
    (r"\b(?:[if]|ints|floats): \S+", ["", "f: inf", "f: nan", 's: "x"', "n {}", "t {}", "ints: 3", "floats: 3"]),
    (r"\S+", ["", "{", "}", '"', "\\", "\0"]),
]


def mutate_text(text, rng):
    """Mostly keeps the syntax, so that the mutant reaches the rules."""
    for _ in range(rng.randint(1, 3)):
        pattern, choices = rng.choice(MUTATIONS)
        found = list(re.finditer(pattern, text))
        if not found:
            continue
        start, end = rng.choice(found).span()
        new = rng.choice(choices or [place[0] for place in found])
        text = text[:start] + new + text[end:]
    return text


def mutate_bytes(text, rng):
    data = bytearray(binary(text))
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(len(data))
        data[place : place + rng.choice([0, 1, 1, 1, 1, 1, 1, 9])] = [rng.randrange(256)]
    return bytes(data)


def quote_an_operator(text, rng):
    line = rng.choice(re.findall(r"op \{(.*)\}", text) or [text])
    return mutate_text(f"RuntimeError: [enforce fail at op.h:3] Error from operator:\n{line}\nframe #0: run()", rng)


def exercise(source, inputs, rng):
    as_init = rng.random() < 0.1
    model = gk.load(rng.choice(TEXTS), init_net=source) if as_init else gk.load(source)
    with suppress(gk.GraphkitError):
        declared = {name: type_of(array, rng.choice([None] * 6 + ["n", "nm0"])) for name, array in inputs.items()}
        model = model.with_inputs(declared)
    model.diagnose()
    model.values()
    if rng.random() < 0.05:
        assert model.draw().svg
    model.to_onnx()


@pytest.mark.parametrize("mutate", [mutate_text, mutate_bytes, quote_an_operator])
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
