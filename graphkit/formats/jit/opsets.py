"""Deduces the opset of a print of onnx:: nodes from their attributes and operands."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from onnx import defs

from graphkit.formats.jit.parser import Statement

# PyTorch 1.0 wrote opset 9. Later exporters let the user choose, and 17 has every meaning and type that they used.
_USUAL_WITH_BRACES, _USUAL = 9, 17
_KIND = defs.OpSchema.AttrType


class _Call(NamedTuple):
    op: str
    operands: int
    results: int
    attributes: frozenset[tuple[str, bool]]  # Each name, and whether its value is text.
    mode: str


@lru_cache(maxsize=4096)
def schema_at(op: str, opset: int) -> defs.OpSchema | None:
    return defs.get_schema(op, opset) if op.isascii() and defs.has(op, opset) else None


def newest_schema(op: str) -> defs.OpSchema | None:
    return schema_at(op, defs.onnx_opset_version())


def deduce_opset(statements: Iterable[Statement], braces: bool) -> tuple[int, str]:
    """Of the opsets that fit the most nodes, the one nearest to what PyTorch wrote at the time; and the reason."""
    calls = Counter(_call(statement) for statement in statements if newest_schema(statement.op))
    versions = range(1, defs.onnx_opset_version() + 1)
    misfits = {opset: sum(count for call, count in calls.items() if not _fits(call, opset)) for opset in versions}
    fewest = min(misfits.values())
    best = [opset for opset in versions if misfits[opset] == fewest]
    usual = _USUAL_WITH_BRACES if braces else _USUAL
    chosen = min(best, key=lambda opset: abs(opset - usual))
    span = f"opset {chosen} only" if len(best) == 1 else f"opsets {best[0]} to {best[-1]}"
    return chosen, f"{'most of its' if fewest else 'its'} nodes fit {span}"


def _call(statement: Statement) -> _Call:
    attributes = statement.attributes
    names = frozenset((name, isinstance(value, str)) for name, value in attributes.items() if name != "onnx_name")
    mode = str(attributes.get("mode")) if statement.op == "GridSample" else ""
    return _Call(statement.op, len(statement.inputs), len(statement.outputs), names, mode)


def _fits(call: _Call, opset: int) -> bool:
    schema = schema_at(call.op, opset)
    if schema is None or schema.deprecated:
        return False
    if not (schema.min_input <= call.operands <= schema.max_input and call.results <= schema.max_output):
        return False
    known, given = schema.attributes, dict(call.attributes)
    if any(name not in known or is_text != (known[name].type == _KIND.STRING) for name, is_text in given.items()):
        return False
    if any(spec.required and name not in given and spec.type != _KIND.GRAPH for name, spec in known.items()):
        return False
    return _means_the_same(call, opset, given)


def _means_the_same(call: _Call, opset: int, given: dict[str, bool]) -> bool:
    """Where a later schema still accepts a node, but reads it otherwise."""
    match call.op:
        case "Resize":
            return (call.operands == 2) == (opset == 10)
        case "RoiAlign":
            return opset < 16 or "coordinate_transformation_mode" in given
        case "Split":
            return opset < 18 or call.operands > 1 or "num_outputs" in given
        case "GridSample" if call.mode in ("bilinear", "bicubic", "linear", "cubic"):
            return call.mode.startswith("bi") == (opset < 20)
    return True
