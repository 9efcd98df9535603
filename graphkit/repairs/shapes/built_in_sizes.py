"""An input whose size was changed after a conversion or a pass had built it into the graph."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact
from graphkit.ir.built_in import built_in_shapes
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, document_check

BUILT_IN_SIZE = code("built-in-size", "An input no longer has the size that was built into the graph.")
code("assumes-filled-axes", "A conversion holds only where no open axis of an input is empty.")


@document_check
def built_in_sizes(analysis: Analysis) -> Iterator[Finding]:
    for port in analysis.document.graph.inputs:
        for maker, shape in built_in_shapes(port):
            now = port.type.shape
            is_changed = any(old not in (None, new) for old, new in zip(shape, now or (), strict=False))
            if is_changed or now is None or len(now) != len(shape):
                message = (
                    f"the input {port.name!r} is {port.type}, but {maker} made this graph for"
                    f" {Fact(port.type.dtype, shape)}, so it may fail or compute something else; give the original"
                    f" model the new size, and run {maker} after that"
                )
                yield finding(BUILT_IN_SIZE, message, values=[port.name])
