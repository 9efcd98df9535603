"""A tensor that is inserted into a sequence of another dtype."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial
from itertools import pairwise

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Patch, Value, dtypes
from graphkit.ir.ordering import sort_with_cycles
from graphkit.ir.traversal import descendants, producers
from graphkit.messages import listed
from graphkit.ops.control_flow import ports
from graphkit.repairs.dtypes.casts import cast_inputs
from graphkit.repairs.dtypes.declarations import WRONG_DTYPE
from graphkit.repairs.dtypes.operands import INDEX, MIXED
from graphkit.repairs.dtypes.promotion import NUMERIC, holds
from graphkit.repairs.dtypes.walk import type_walk
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check

SEQUENCE_DTYPE = code("sequence-dtype", "A tensor is inserted into a sequence of another dtype.")
TYPE_SEQUENCES = define_pass(
    "type_sequences",
    "Gives an empty sequence the type of what is put in it, or casts that to the sequence's type if no number changes.",
)

_HAND_ON = frozenset({"SequenceInsert", "SequenceErase", "Identity", "Optional", "OptionalGetElement"})
_TAKE_OUT = frozenset({"SequenceAt", "ConcatFromSequence"})


def _links(analysis: Analysis, node: Node) -> Iterator[tuple[Value | None, Value | None]]:
    """Pairs of values that the node makes one sequence of, if they are sequences."""
    wiring = analysis.wiring
    reads, writes = wiring.reads[node], wiring.writes[node]
    if node.op in _HAND_ON:
        yield from zip(reads[:1], writes, strict=False)
    if callee := wiring.callee(node):
        yield from zip(reads, wiring.bodies[callee].inputs, strict=False)
        yield from zip(wiring.bodies[callee].results, writes, strict=False)
    for body in wiring.children.get(node, ()):
        for port in ports(node, body.graph, wiring.opset(node)):
            places = zip((reads, body.inputs, body.results, writes), port[1:], strict=True)
            if port.role in ("carried", "branch"):
                yield from pairwise(side[at] for side, at in places if at is not None and at < len(side) and side[at])


def _sequences(analysis: Analysis, inserts: list[Node]) -> list[list[Value]]:
    """For each sequence that these nodes insert into, all the values that it passes through."""
    neighbours: dict[Value, list[Value]] = defaultdict(list)
    for node in analysis.wiring.nodes():
        for left, right in _links(analysis, node):
            if left and right:
                neighbours[left].append(right)
                neighbours[right].append(left)
    starts = {analysis.wiring.reads[node][0] for node in inserts}
    # Links run both ways, so the cycles are the connected components.
    return [values for values in sort_with_cycles(neighbours, neighbours.__getitem__)[1] if starts.intersection(values)]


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
            yield _mixed_sequence(analysis, values)


def _mixed_sequence(analysis: Analysis, values: list[Value]) -> Finding:
    misfits = [node for node in _consumers(values, {"SequenceInsert"}) if _misfits(analysis, node)]
    first, held, members = misfits[0], analysis.inputs(misfits[0])[0].dtype or "", set(values)
    sources = [value for value in values if _is_source(analysis, value)]
    empties = [node for node in producers(sources) if node.op == "SequenceEmpty"]
    message = f"{first.label} puts {_inserted(analysis, first)} into a sequence of {held}"
    if untyped := [node for node in empties if node.attribute("dtype") is None]:
        message += f", which is what {untyped[0].label} gives when it names no dtype"
    found = finding(SEQUENCE_DTYPE, message, *misfits, *empties, values=first.inputs[:2])
    # Every type that follows from the sequence's is in doubt, so none of them is to be "corrected".
    affected = descendants(analysis.wiring, values, stop=lambda one: not one.producer and one not in members, deep=True)
    found = found.superseding(WRONG_DTYPE, MIXED, INDEX, at=producers(affected))
    retyped, can_cast = _options(analysis, values, held)
    if retyped and empties and len(empties) == len(sources):
        patch = partial(Patch.replace_all, {node: [node.with_attrs(dtype=dtypes.to_onnx(retyped))] for node in empties})
        remedy = f"made {listed(node.label for node in empties)} a sequence of {retyped}"
        return found.fixed_by(TYPE_SEQUENCES, patch, remedy)
    casts = partial(_cast_inserted, analysis, misfits, held)
    remedy = f"cast {listed(repr(node.inputs[1]) for node in misfits)} to {held} for the sequence"
    return found.fixed_by(TYPE_SEQUENCES, casts, remedy) if can_cast else found


def _options(analysis: Analysis, values: list[Value], held: str) -> tuple[str | None, bool]:
    """The dtype that the sequence should rather have, and whether what is inserted can be cast to `held` exactly."""
    inserted = set(filter(None, (_inserted(analysis, node) for node in _consumers(values, {"SequenceInsert"}))))
    taken = (analysis.wiring.first_output(node) for node in _consumers(values, _TAKE_OUT))
    can_cast = NUMERIC.issuperset([held, *inserted]) and all(holds(held, dtype) for dtype in inserted)
    keeps_dtype = can_cast and held in map(type_walk(analysis).wanted, taken)
    return inserted.pop() if len(inserted) == 1 and not keeps_dtype else None, can_cast


def _consumers(values: list[Value], ops: Container[str]) -> dict[Node, None]:
    return dict.fromkeys(node for value in values for node in value.consumers if node.op in ops)


def _is_source(analysis: Analysis, value: Value) -> bool:
    node = value.producer
    if node is None:
        return value.scope is analysis.wiring.main
    return not any(value in pair for pair in _links(analysis, node))


def _cast_inserted(analysis: Analysis, inserts: list[Node], dtype: str) -> Patch:
    return sum((cast_inputs(analysis, node, {1: dtype}) for node in inserts), Patch())
