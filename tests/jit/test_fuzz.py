"""Mutated prints give a result or a GraphkitError. GRAPHKIT_FUZZ_ROUNDS makes the run longer."""

import contextlib
import os
import random
import re

import pytest

import graphkit as gk
from tests.jit.samples import ALL

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "60"))
NUMBERS = ["0", "-1", "1", "2", "7", "1e999", "nan", "0.5", "9223372036854775807", "9" * 30, "1000000000"]
MARKS = [*"()[]{}%=,:#\"'^\n\\\0\ud800", "->", "block0():", "<Tensor>", "graph(", "[]", "?"]


def mutated(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        pattern = rng.choice([r"%[\w.]+", r"(?<![\w%.])-?\d+", r"\w+::\w+", r"(?<=: )\w+(\([^)]*\))?", r".*\n", r"."])
        found = list(re.finditer(pattern, text))
        if not found:
            continue
        target = rng.choice(found)
        choices = MARKS if pattern == "." else NUMBERS if "\\d" in pattern else [match[0] for match in found]
        text = (
            text[: target.start()] + rng.choice(choices) * rng.choice([0, 1, 1, 1, 1, 1, 1, 2]) + text[target.end() :]
        )
    return text


def exercise(text, draw):
    try:
        model = gk.load(text)
    except gk.GraphkitError:
        return False
    model.diagnose()
    model.values()
    assert not draw or "<svg" in model.draw().svg
    with contextlib.suppress(gk.GraphkitError):
        model.fix().to_onnx()
    return True


@pytest.mark.parametrize("era", ALL)
def test_mutated_prints(era):
    rng = random.Random(era)
    loaded = [exercise(mutated(ALL[era], rng), draw=turn % 8 == 0) for turn in range(ROUNDS)]
    assert any(loaded) and not all(loaded)
