"""The pass that converts a model to float16 wherever that is safe. Its modules are imported on first use."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document
from graphkit.rewrite.registry import define_pass


def to_float16(
    analysis: Analysis,
    inputs: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    keep: Any = (),
    float16_ports: bool = False,
    tolerance: float = 0.02,
) -> Iterator[Document | str]:
    from graphkit.repairs.precision.conversion import convert

    if not isinstance(float16_ports, bool):
        raise GraphkitError(f"float16_ports= takes True or False, not {float16_ports!r}")
    if not isinstance(tolerance, Real) or not 0 < tolerance < 1:
        raise GraphkitError(f"tolerance= takes a share between 0 and 1, such as 0.02, not {tolerance!r}")
    return convert(analysis, inputs, seed, sizes, keep, float16_ports, float(tolerance))


define_pass(
    "to_float16",
    "Converts to float16, but for the regions that a run shows to need float32, and checks the outputs.",
    run=to_float16,
    safe=False,
    repeats=False,
)
