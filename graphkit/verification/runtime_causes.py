"""What lies behind a failure in onnxruntime: which node, and whether a finding or the seeded inputs account for it."""

import re
from collections.abc import Collection, Sequence

from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, Node, Value, Wiring, dtypes
from graphkit.ir.traversal import Stop, ancestors
from graphkit.ops.traits import is_shape_result
from graphkit.rewrite.finding import Finding
from graphkit.runtime.base import Failure

MARKER = re.compile(r"<node (\d+)>")
_QUOTED = re.compile(r"""(?=\(([^()]+)\)|'([^']+)'|"([^"]+)")""")
# Operators whose further operands are sizes or settings, even as floats.
_READS_SETTINGS = frozenset(
    {"Resize", "Upsample", "Range", "OneHot", "NonMaxSuppression", "Dropout", "RoiAlign", "MaxRoiPool", "Compress"}
)
_CONDITION_COUNTS = {"If": 1, "Loop": 2}
_OF_SIZES = re.compile(
    r"shape|size|dim|len(gth)?\b|rank|ax[ie]s|broadcast|ind(ex|ices)|range|bound|empty|zero|match|equal|divi|batch|\d",
    re.IGNORECASE,
)
_UNSUPPORTED = re.compile(r"support|not implemented", re.IGNORECASE)


def failing_node(wiring: Wiring, message: str) -> Node | None:
    """The innermost node that the message names; else the one behind a value, or the only one of an operator, in it."""
    nodes = list(wiring.nodes())
    if rows := [int(row) for row in MARKER.findall(message) if int(row) < len(nodes)]:
        return nodes[rows[-1]]
    words = ["".join(groups) for groups in _QUOTED.findall(message)]
    values = {value.name: value for value in wiring.values()}
    for value in (values[word] for word in words if word in values):
        if node := value.producer or next(iter(value.consumers), None):
            return node
    mentioned = set(re.findall(r"\w+", message))
    candidates = [node for node in nodes if node.op in mentioned]
    return candidates[0] if len(candidates) == 1 else None


def is_explained(wiring: Wiring, node: Node | None, findings: Sequence[Finding]) -> bool:
    """An error explains a refusal at its own node and at all that follow from it; one about the whole model, any."""
    errors = [found for found in findings if found.severity == "error"]
    if node is None or not errors or any(not found.uids for found in errors):
        return bool(errors)
    if wiring.scope_of[node].function or wiring.callee(node):
        return True
    upstream = (value.producer or value.scope.owner for value in ancestors(wiring, wiring.needs(node), deep=True))
    nested = (inner for _, body in node.subgraphs() for graph in body.walk() for inner in graph.nodes)
    uids = {other.uid for other in (node, wiring.scope_of[node].owner, *upstream, *nested) if other}
    return any(uids.intersection(found.uids) or set(node.outputs) & set(found.values) for found in errors)


def seeded_cause(narrowed: Analysis, given: Collection[str], node: Node | None, failures: Sequence[Failure]) -> str:
    """What about the seeded inputs may have made every run fail, or "" if nothing can have.

    `narrowed` knows the inputs and sizes that the user gave.
    """
    wiring = narrowed.wiring
    seeded = [value for value in wiring.main.inputs if value.tensor is None and value.name not in given]
    if not seeded or any(found.node is node and found.severity == "error" for found in narrowed.conflicts if node):
        return ""
    nodes = [node] if node else list(wiring.nodes())
    steering = [value for one in nodes for value in _steering_operands(narrowed, one)]
    if sources := _sources(wiring, steering, seeded, stop=is_shape_result):
        return f"the numbers made up for {sources[0].name!r}"
    return _cause_in_sizes(narrowed, nodes, seeded, failures)


def _cause_in_sizes(analysis: Analysis, nodes: list[Node], seeded: list[Value], failures: Sequence[Failure]) -> str:
    """The seeded sizes, or the numbers that decide sizes, on which the nodes' operands depend."""
    wiring = analysis.wiring
    operands = [value for node in nodes for value in (*wiring.reads[node], *_conditions(wiring, node)) if value]
    sources = _sources(wiring, [value for value in operands if not _is_settled(analysis.fact(value))], seeded)
    if not sources or (_is_regardless_of_sizes(failures) and all(analysis.fact(v).shape is not None for v in sources)):
        return ""
    if sized := [value for value in sources if not _has_fixed_shape(analysis.fact(value))]:
        return f"the sizes made up for {sized[0].name!r}"
    return f"the numbers made up for {sources[0].name!r}"


def _sources(wiring: Wiring, values: list[Value], seeded: list[Value], stop: Stop | None = None) -> list[Value]:
    """The seeded inputs behind the values. Behind a function's input, any may decide whether it is called."""
    reached = ancestors(wiring, values, stop=stop, deep=True)
    functions = {value.scope.function for value in values if value.scope.function}
    in_function = any(value.scope.function in functions and value.origin == "input" for value in reached)
    return [value for value in seeded if in_function or value in reached]


def _conditions(wiring: Wiring, node: Node) -> list[Value]:
    """What decides whether, and how often, the node runs."""
    owners = [scope.owner for scope in wiring.scope_of[node].outwards() if scope.owner]
    return [value for owner in owners for value in wiring.reads[owner][: _CONDITION_COUNTS.get(owner.op, 0)] if value]


def _steering_operands(analysis: Analysis, node: Node) -> list[Value]:
    """Those whose numbers, unlike plain data, can make the node fail: indices, sizes, divisors, texts."""
    operands = [
        value
        for place, value in enumerate(analysis.wiring.reads[node])
        if value is not None
        and (
            (node.op in _READS_SETTINGS and (place or node.op == "Range"))
            or (node.op in ("Div", "Mod") and not dtypes.is_float(analysis.fact(value).dtype))
            or not _is_plain_data(analysis.fact(value))
        )
    ]
    return operands + _conditions(analysis.wiring, node)


def _is_plain_data(fact: Fact) -> bool:
    """Floats, truth values and quantised numbers: no operator takes an index or a size in these."""
    return dtypes.is_float(fact.dtype) or fact.dtype in ("bool", "int8", "uint8", "int4", "uint4")


def _has_fixed_shape(fact: Fact) -> bool:
    return not fact.container and fact.shape is not None and all(isinstance(size, int) for size in fact.shape)


def _is_settled(fact: Fact) -> bool:
    """Whether it is the same, as far as a kernel's checks go, at all sizes of the inputs."""
    if fact.items is None:
        return _has_fixed_shape(fact) and _is_plain_data(fact)
    return _has_fixed_shape(fact) and fact.numbers is not None


def _is_regardless_of_sizes(failures: Sequence[Failure]) -> bool:
    """Whether all trials, at their many sizes, drew the same words, and those do not complain of a size."""
    said = failures[0].message.rpartition("Status Message:")[2]
    is_constant = len(failures) > 1 and failures[0].stage == "run" and len(set(failures)) == 1
    return is_constant and (not _OF_SIZES.search(said) or bool(_UNSUPPORTED.search(said)))
