"""The passes between float32 and float16. Their modules are imported on first use."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

from graphkit.errors import GraphkitError, check_flag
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
    tolerance: float | None = None,
) -> Iterator[Document | str]:
    from graphkit.repairs.precision.conversion import Options, convert

    check_flag("float16_ports", float16_ports)
    if tolerance is not None and (isinstance(tolerance, bool) or not isinstance(tolerance, Real) or not tolerance > 0):
        raise GraphkitError(f"tolerance= takes a share above 0, such as 0.05, not {tolerance!r}")
    return convert(analysis, Options(inputs, seed, sizes, keep, float16_ports, tolerance and float(tolerance)))


def to_float32(analysis: Analysis, float32_ports: bool = False) -> Iterator[Document | str]:
    from graphkit.repairs.precision.widening import widened

    check_flag("float32_ports", float32_ports)
    if (wide := widened(analysis, float32_ports)) is analysis:
        yield "converted nothing: no value is float16 or bfloat16"
    else:
        yield wide.document
        yield "converted to float32; the weights keep the numbers that they were rounded to"


define_pass(
    "to_float16",
    "Converts to float16, but for the regions that a run shows to need float32, and checks the outputs.",
    run=to_float16,
    safe=False,
    repeats=False,
)
define_pass(
    "to_float32",
    "Computes and stores in float32 all that is float16 or bfloat16. The ports keep their dtypes by default.",
    run=to_float32,
    safe=False,
    repeats=False,
)
