"""A program with any argument in any place gives a result or a refusal, never a crash."""

import os
import random
import re

import graphkit as gk
from tests.aten.cases import bodies, recorded

ROUNDS = int(os.environ.get("GRAPHKIT_FUZZ_ROUNDS", "60"))
LITERALS = ("None", "0", "-1", "7", "True", "0.5", "[]", "[0]", "[1, -1]", "[None]", "'text'", "torch.int64", "2j", "x")
ARGUMENT = re.compile(r"(?<=[(\[ ])(?:-?\d[\d.]*|None|True|False|\[[^\[\]]*\]|[a-z_]\w*)(?=[,)\]])")


def test_damaged_calls_give_a_result_or_a_refusal():
    rng = random.Random(0)
    groups = ("operators", "branches", "autocasts", "compiled", "traces")
    prints = [text for group in groups for body in bodies(group) for text in recorded(group, body)["prints"].values()]
    opened = 0
    for _ in range(ROUNDS):
        lines = rng.choice(prints).splitlines()
        for place, line in enumerate(lines):
            if " = " in line and (found := list(ARGUMENT.finditer(line, line.index(" = ")))) and rng.random() < 0.2:
                old = rng.choice(found)
                lines[place] = line[: old.start()] + rng.choice([*LITERALS, rng.choice(found)[0]]) + line[old.end() :]
        try:
            model = gk.load("\n".join(lines))
        except gk.GraphkitError:
            continue
        opened += 1
        assert not [found.message for found in model.diagnose() if found.code == "internal-error"]
    assert opened > ROUNDS // 3
