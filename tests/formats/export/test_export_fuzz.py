"""Mutated archives and prints give a result or a GraphkitError. GRAPHKIT_FUZZ_ROUNDS makes the run longer."""

import contextlib
import json
import os
import random
import re

import pytest

import graphkit as gk
from tests.formats.export.recordings import members, recorded, text, zipped

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "30"))
NUMBERS = ["0", "-1", "1", "2", "7", "1e999", "nan", "0.5", "9223372036854775807", "9" * 30, "1j", "None", "[]", "'a'"]
MARKS = [*"()[]{}%=,:;#\"'*-.\n\\\0\ud800", "self.", "...", "return ", "slice(", "def forward("]
VALUES = [None, True, 0, -1, 3, 2**62, 10**30, 0.5, "", "x", "\ud800", [], {}, [{}], {"as_int": 2}, {"as_ints": [1]}]
PRINTS = [
    *((f"{network}.program", "2.13") for network in ("stack", "branch", "wrapped", "counter")),
    *((kind, "2.13") for kind in ("stack.graph", "symbolic.table", "symbolic.str", "dynamo.readable")),
    *(("branch.program", "2.1"), ("counter.program", "2.5"), ("branch.module.readable", "2.13")),
]


def mutated_text(printed, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        pattern = rng.choice([r"\b[a-z]\w*", r"(?<![\w.])-?\d+", r"aten\.\w+\.\w+", r'"[^"\n]*"', r".*\n", r"."])
        if found := list(re.finditer(pattern, printed)):
            target = rng.choice(found)
            choices = MARKS if pattern == "." else NUMBERS if "\\d" in pattern else [match[0] for match in found]
            printed = (
                printed[: target.start()] + rng.choice(choices) * rng.choice([0, 1, 1, 1, 2]) + printed[target.end() :]
            )
    return printed


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


def mutated_json(contents, rng):
    name = rng.choice(["models/model.json"] * 3 + ["data/weights/model_weights_config.json"])
    tree = json.loads(contents[name])
    found = list(places(tree))
    for holder, key in rng.sample(found, rng.choice([1, 1, 3])):
        alike = [other[at] for other, at in found if at == key]
        holder[key] = json.loads(json.dumps(rng.choice(rng.choice([VALUES, alike]))))
    return zipped(contents | {name: tree})


def mutated_bytes(archive, rng):
    data = bytearray(archive)
    for _ in range(rng.choice([1, 2, 8])):
        data[rng.randrange(rng.choice([-1500, 0]), 200)] = rng.choice([0, 1, 8, 255, rng.randrange(256)])
    return bytes(data)


def exercise(source, draw):
    try:
        model = gk.load(source)
    except gk.GraphkitError:
        return False
    model.diagnose()
    model.values()
    assert not draw or "<svg" in model.draw().svg
    with contextlib.suppress(gk.GraphkitError):
        model.fix().to_onnx()
    return True


def fuzz(mutate, original, seed):
    rng = random.Random(seed)
    loaded = [exercise(mutate(original, rng), draw=turn % 15 == 0) for turn in range(ROUNDS)]
    assert any(loaded) and not all(loaded)


@pytest.mark.parametrize(("kind", "release"), PRINTS)
def test_mutated_prints(kind, release):
    fuzz(mutated_text, text(kind, release), kind)


@pytest.mark.parametrize("network", ["stack", "stored", "branch", "counter"])
def test_mutated_json(network):
    fuzz(mutated_json, members(network), network)


@pytest.mark.parametrize("release", ["2.1", "2.13"])
def test_mutated_zip_files(release):
    fuzz(mutated_bytes, recorded(release)["branch.pt2"], release)
