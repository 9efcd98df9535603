"""What two facts agree on."""

import pytest

from graphkit.ir import UNKNOWN, Fact

ROW, COLUMN = Fact("float32", (1, 3)), Fact("float32", (3, 1))


def sequence(shape, *members):
    return Fact("float32", shape, None, ("sequence",), members)


@pytest.mark.parametrize(
    ("left", "right", "joined"),
    [
        (ROW, ROW, ROW),
        (ROW, UNKNOWN, UNKNOWN),
        (ROW, Fact("float32", (2, 3)), Fact("float32", (None, 3))),
        (ROW, Fact("float32", (3,)), Fact("float32")),
        (ROW, Fact("int64", (1, 3)), Fact(None, (1, 3))),
        (Fact("int64", (2,), (1, 2)), Fact("int64", (2,), (1, 3)), Fact("int64", (2,), (1, None))),
        (Fact("int64", (), (1,)), Fact("int64", (), (2,)), Fact("int64", ())),
        (ROW, Fact("float32", (2, 3), container=("optional",)), Fact("float32", (None, 3), container=("optional",))),
        (ROW, sequence((1, 3), ROW), UNKNOWN),
        (sequence(None), sequence((1, 3), ROW), Fact("float32", (1, 3), container=("sequence",))),
        (sequence((1, 3), ROW), sequence((3, 1), COLUMN), sequence((None, None), Fact("float32", (None, None)))),
    ],
)
def test_join(left, right, joined):
    assert left.join(right) == right.join(left) == joined
