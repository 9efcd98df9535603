"""A tensor that is inserted into a sequence of another element type."""

from collections.abc import Iterator
from functools import partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch, Value, dtypes
from graphkit.messages import listed
from graphkit.repairs.dtypes.casts import cast_inputs
from graphkit.repairs.dtypes.declarations import WRONG_DTYPE
from graphkit.repairs.dtypes.operands import INDEX, MIXED
from graphkit.repairs.dtypes.promotion import NUMERIC, holds
from graphkit.repairs.dtypes.walk import type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

SEQUENCE_DTYPE = code("sequence-dtype", "A tensor is inserted into a sequence of another element type.")
TYPE_SEQUENCES = define_pass(
    "type_sequences",
    "Gives an empty sequence the type of what is put in it, or casts that to the sequence's type if no number changes.",
)

_HAND_ON = frozenset({"SequenceInsert", "SequenceErase", "Identity", "Optional", "OptionalGetElement"})
_TAKE_OUT = frozenset({"SequenceAt", "ConcatFromSequence"})


def _links(analysis: Analysis, node: Node) -> Iterator[tuple[Value | None, Value | None]]:
    """Pairs of values that the node makes one sequence of, if they are sequences."""
    wiring, callee = analysis.wiring, analysis.wiring.callee(node)
    reads, writes = wiring.reads[node], wiring.writes[node]
    if node.op in _HAND_ON:
        yield from zip(reads[:1], writes, strict=False)
    for body in [wiring.bodies[callee]] if callee else wiring.children.get(node, ()):
        if node.op == "Loop":
            yield from zip(reads[2:], body.inputs[2:], strict=False)
            yield from zip(reads[2:], body.results[1:], strict=False)
            yield from zip(reads[2:], writes, strict=False)
        elif node.op == "If" or callee:
            yield from zip(reads, body.inputs, strict=False)
            yield from zip(body.results, writes, strict=False)


def _sequences(analysis: Analysis, inserts: list[Node]) -> Iterator[list[Value]]:
    """For each sequence that these nodes insert into, all the values that it passes through."""
    neighbours: dict[Value, list[Value]] = {}
    for node in analysis.wiring.nodes():
        for left, right in _links(analysis, node):
            if left and right:
                neighbours.setdefault(left, []).append(right)
                neighbours.setdefault(right, []).append(left)
    seen: set[Value] = set()
    for start in (analysis.wiring.reads[node][0] for node in inserts):
        if start is not None and start not in seen:
            seen.add(start)
            values = [start]
            for value in values:
                values += [other for other in dict.fromkeys(neighbours.get(value, ())) if other not in seen]
                seen.update(neighbours.get(value, ()))
            yield values


def _inserted(analysis: Analysis, node: Node) -> str | None:
    walk, reads = type_walk(analysis), analysis.wiring.reads[node]
    return walk.types.get(reads[1]) if len(reads) > 1 and walk.is_settled(analysis.wiring.scope_of[node]) else None


def _misfits(analysis: Analysis, node: Node) -> bool:
    inserted = _inserted(analysis, node)
    return inserted in dtypes.ALL and analysis.inputs(node)[0].dtype not in (None, inserted)


@document_check
def sequence_types(analysis: Analysis) -> Iterator[Finding]:
    inserts = [node for node in analysis.wiring.nodes() if node.op == "SequenceInsert" and not node.domain]
    if misfits := [node for node in inserts if _misfits(analysis, node)]:
        for values in _sequences(analysis, misfits):
            yield from _mixed_sequence(analysis, values)


def _mixed_sequence(analysis: Analysis, values: list[Value]) -> Iterator[Finding]:
    readers = list(dict.fromkeys(node for value in values for node in value.consumers))
    inserts = [node for node in readers if node.op == "SequenceInsert"]
    misfits = [node for node in inserts if _misfits(analysis, node)]
    if not misfits:
        return
    held = analysis.inputs(misfits[0])[0].dtype or ""
    taken = [value for node in readers if node.op in _TAKE_OUT for value in analysis.wiring.writes[node] if value]
    inserted = list(dict.fromkeys(filter(None, (_inserted(analysis, node) for node in inserts))))
    sources = [value for value in values if _is_source(analysis, value)]
    empties = [value.producer for value in sources if value.producer and value.producer.op == "SequenceEmpty"]
    message = f"{misfits[0].label} puts {_inserted(analysis, misfits[0])} into a sequence of {held}"
    if untyped := [node for node in empties if node.attribute("dtype") is None]:
        message += f", which is what {untyped[0].label} gives when it names no dtype"
    found = finding(SEQUENCE_DTYPE, message, *misfits, *empties, values=misfits[0].inputs[:2])
    # Every type that follows from the sequence's is in doubt, so none of them is to be "corrected".
    found = found.superseding(WRONG_DTYPE, MIXED, INDEX, at=_downstream(analysis, values))
    is_wanted = any(type_walk(analysis).wanted(value) == held for value in taken)
    can_cast = NUMERIC.issuperset([held, *inserted]) and all(holds(held, dtype) for dtype in inserted)
    if len(inserted) == 1 and empties and len(empties) == len(sources) and not (is_wanted and can_cast):
        retyped = tuple((node, (node.with_attrs(dtype=dtypes.to_onnx(inserted[0])),)) for node in empties)
        remedy = f"made {listed(node.label for node in empties)} a sequence of {inserted[0]}"
        found = found.fixed_by(TYPE_SEQUENCES, partial(Patch, retyped), remedy)
    elif can_cast:
        remedy = f"cast {listed(repr(node.inputs[1]) for node in misfits)} to {held} for the sequence"
        found = found.fixed_by(TYPE_SEQUENCES, partial(_cast_inserted, analysis, misfits, held), remedy)
    yield found


def _is_source(analysis: Analysis, value: Value) -> bool:
    node = value.producer
    if node is None:
        return value.scope is analysis.wiring.main
    return not any(value in pair for pair in _links(analysis, node))


def _downstream(analysis: Analysis, values: list[Value]) -> set[Node]:
    wiring, nodes = analysis.wiring, set()
    pending = [node for value in values for node in (value.producer, *value.consumers)]
    while pending:
        node = pending.pop()
        if node is not None and node not in nodes:
            nodes.add(node)
            pending.append(wiring.scope_of[node].owner)
            pending += [reader for value in wiring.writes[node] if value for reader in value.consumers]
    return nodes


def _cast_inserted(analysis: Analysis, inserts: list[Node], dtype: str) -> Patch:
    patch = Patch()
    for node in inserts:
        before, cast, constants = cast_inputs(analysis, node, {1: dtype})
        patch += Patch.replace(node, *before, cast) + constants
    return patch
