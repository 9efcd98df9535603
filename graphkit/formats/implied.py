"""What ONNX nodes imply of the things that a print of them leaves out: the opset, and the dtypes of constants."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx import helper

from graphkit.errors import LoadError
from graphkit.ir import Graph, Node, Remark, dtypes
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ops.schema import Signature, onnx_signature
from graphkit.ops.versions import REDEFINED_AT, has_surplus, history, newest_opset, told_by_content

# It has every meaning and type that exporters used while they still let the user choose among the older ones.
USUAL_OPSET = 17
_VECTOR_OPERANDS = {
    "ConstantOfShape": (0,),
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    **dict.fromkeys(("Expand", "Reshape", "Split", "Squeeze", "Tile", "TopK", "Unsqueeze"), (1,)),
}


def settle_opset(nodes: Iterable[Node], given: int | None, usual: int, subject: str) -> tuple[int, list[Remark]]:
    """The opset given. Else, of those that fit the most nodes, the one nearest to `usual`, with a remark."""
    if given is not None:
        if not isinstance(given, int) or not 1 <= given <= newest_opset():
            raise LoadError(f"opset={given!r} is not between 1 and {newest_opset()}")
        return given, []
    forms = Counter(_form(node) for node in nodes if history(node.op))
    examples = {
        Node.of(op, ["x"] * operands, ["y"] * results).with_attrs(**dict(attributes)): count
        for (op, operands, results, attributes), count in forms.items()
    }
    versions = range(1, newest_opset() + 1)
    misfits = {opset: sum(count for node, count in examples.items() if not _fits(node, opset)) for opset in versions}
    fewest = min(misfits.values())
    best = [opset for opset in versions if misfits[opset] == fewest]
    chosen = min(best, key=lambda opset: abs(opset - usual))
    span = f"opset {chosen} only" if len(best) == 1 else f"opsets {best[0]} to {best[-1]}"
    reason = f"{'most of its' if fewest else 'its'} nodes fit {span}"
    message = f"{subject} states no opset; {reason}, and {chosen} is used. Pass opset= to choose another"
    return chosen, [Remark("deduced-opset", message)]


def ir_version_for(opset: int) -> int:
    return max(FIRST_IR_WITH_PLAIN_WEIGHTS, helper.find_min_ir_version_for([helper.make_opsetid("", max(opset, 9))]))


def _form(node: Node) -> tuple[str, int, int, frozenset[tuple[str, str | int]]]:
    """All of a node that tells versions apart. An attribute's value is 0 for numbers, and else a text."""
    attributes = frozenset(
        (one.name, (one.value if node.op == "GridSample" else "") if isinstance(one.value, str) else 0)
        for one in node.attributes
        if not one.graphs and one.name
    )
    return node.op, len(node.inputs), len(node.outputs), attributes


def _fits(node: Node, opset: int) -> bool:
    version = onnx_signature("", node.op, opset)
    if version is None or version.deprecated:
        return False
    if has_surplus(node, version) or len(node.inputs) not in version.input_counts:
        return False
    kinds = version.attributes
    if any((one.kind == "string") != (kinds[one.name] == "string") for one in node.attributes):
        return False
    if not all(node.attribute(name) or kinds[name] == "graph" for name in version.required):
        return False
    if node.op == "RoiAlign" and opset >= REDEFINED_AT[node.op]:  # The exporter then states the mode.
        return node.attribute("coordinate_transformation_mode") is not None
    return told_by_content(node, opset) is None


def vector_operands(op: str, inputs: Sequence[str]) -> list[str]:
    """Those that list sizes, axes or bounds."""
    positions = (1,) if op.startswith("Reduce") else _VECTOR_OPERANDS.get(op, ())
    return [name for position, name in enumerate(inputs) if position in positions]


def implied_dtypes(nodes: Iterable[Node], stated: Mapping[str, str], opset: int) -> dict[str, str]:
    """Spreads the stated dtypes, nearest first, to the values that must share them."""
    known = dict(stated)
    groups_of: dict[str, list[list[str]]] = defaultdict(list)
    for node in nodes:
        for group, dtype in _same_typed(node, opset):
            for name in filter(None, group):
                groups_of[name].append(group)
                if dtype:
                    known.setdefault(name, dtype)
    queue = list(known)
    for name in queue:
        for group in groups_of[name]:
            while group:
                if (other := group.pop()) not in known:
                    known[other] = known[name]
                    queue.append(other)
    return known


def _same_typed(node: Node, opset: int) -> Iterator[tuple[list[str], str | None]]:
    """Groups of values that have one dtype, each with that type if the node fixes it."""
    outputs, bodies = list(node.outputs), [graph for _, graph in node.subgraphs()]
    if node.op == "Loop" and bodies:
        ports, results = [port.name for port in bodies[0].inputs], _results(bodies[0])
        yield [*node.inputs[:1], *ports[:1]], "int64"
        yield [*node.inputs[1:2], *ports[1:2], *results[:1]], "bool"
        for carried in zip(node.inputs[2:], ports[2:], results[1:], outputs, strict=False):
            yield list(carried), None
    elif node.op == "If":
        yield list(node.inputs), "bool"
        for merged in zip(outputs, *map(_results, bodies), strict=False):
            yield list(merged), None
    elif node.op == "Cast" and isinstance(code := node.attr("to"), int):
        yield outputs, dtypes.from_onnx(code)
    elif node.op == "Pow":  # Exporters give the exponent the base's type, though ONNX does not require it.
        yield [*node.inputs, *outputs], None
    elif signature := onnx_signature(node.domain, node.op, opset):
        yield from _by_signature(signature, list(node.inputs), outputs)


def _results(graph: Graph) -> list[str]:
    return [port.name for port in graph.outputs]


def _by_signature(
    signature: Signature, inputs: list[str], outputs: list[str]
) -> Iterable[tuple[list[str], str | None]]:
    groups: dict[str, tuple[list[str], str | None]] = {}
    for names, formal_at in ((inputs, signature.input), (outputs, signature.output)):
        for position, name in enumerate(names):
            if name and (formal := formal_at(position)):
                only = min(formal.allowed) if len(formal.allowed) == 1 else None
                groups.setdefault(formal.variable, ([], only if only in dtypes.ALL else None))[0].append(name)
    return groups.values()
