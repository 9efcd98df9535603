"""What float16 can hold, and what the rules that keep a place in float32 have in common."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from graphkit.ir import Node, Value
from graphkit.ops.traits import REDUCTIONS, SELECTING
from graphkit.repairs.precision.layout import CASTS, Layout, Place
from graphkit.repairs.precision.ranges import Range, Ranges

LARGEST = float(np.finfo(np.float16).max)
SMALLEST_NORMAL = float(np.finfo(np.float16).smallest_normal)
# Other inputs may give values this many times as large as any that were seen.
HEADROOM = 4
# Up to here float16 holds every whole number.
COUNTABLE = 2048

MOVING = SELECTING | CASTS | {"Concat", "GatherElements", "GatherND", "Pad", "ScatterND", "Trilu", "Where"}
SUMMING = frozenset({"Add", "Sub", "Sum"})
ARITHMETIC = SUMMING | {"Mul", "Div", "Pow", "Sqrt", "Reciprocal", "Abs", "Neg", "Min", "Max", "Clip", *REDUCTIONS}
# With these, an epsilon keeps a value away from zero.
GUARDING = frozenset({"Add", "Sum", "Max", "Clip", "Where"})


class Reason(NamedTuple):
    """Of the reasons of one `kind` in a region, the first is told."""

    kind: str
    text: str


Reasons: TypeAlias = dict[Place, Reason]
Found: TypeAlias = Iterator[tuple[Place | Value, Reason]]


def seen(layout: Layout, ranges: Ranges) -> Iterator[tuple[Value, Range]]:
    return ((value, found) for value in layout.values if (found := ranges.get(value)))


def is_computed(value: Value) -> bool:
    """Rather than given, or made of the elements of other values."""
    return value.producer is not None and value.producer.op not in MOVING


def downstream(layout: Layout, values: list[Value], passes_on: Callable[[Node, Value], bool]) -> dict[Value, None]:
    reached, pending = dict.fromkeys(values), list(values)
    for value in pending:
        for node in value.consumers:
            for result in layout.wiring.writes[node] if passes_on(node, value) else ():
                if result and result in layout.values and result not in reached:
                    reached[result] = None
                    pending.append(result)
    return reached


def rounding_error(number: float) -> float:
    return 1.0 if abs(number) > LARGEST else abs(float(np.float16(number)) / number - 1)
