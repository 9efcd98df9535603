"""What a conversion tells the user: how much is float16 now, which regions are not and why, and what was checked."""

import math
from collections.abc import Iterator, Sequence

from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Wiring
from graphkit.ir.module_names import common_path, scope_name
from graphkit.ir.ordering import grouped
from graphkit.ir.placement import module_paths
from graphkit.ir.sources import whereabouts
from graphkit.ir.traversal import descendants
from graphkit.messages import compact_bytes, counted, listed, percentage
from graphkit.ops.traits import is_shape_result
from graphkit.repairs.precision.checking import ROOM, Checker, Measurement
from graphkit.repairs.precision.layout import CASTS, HALF, Layout, Place
from graphkit.repairs.precision.planning import PRODUCTS
from graphkit.repairs.precision.ranges import Ranges
from graphkit.repairs.precision.reasons import LARGEST, Reason, Reasons
from graphkit.repairs.precision.search import Plan
from graphkit.repairs.precision.weights import stored_bytes

_MAX_REGIONS = 10
_MAX_REASONS = 3
# A choice that failed the check is worth naming within this error, at no more than this share of the size.
_USABLE_ERROR, _NOTABLY_SMALLER = 0.1, 0.9
# Where converters put the numbers that are too large or too small for float16.
_CLAMPS, _FLOORS = (1e4, LARGEST), (2**-24, 2**-23)
_DECIDING = frozenset({"ArgMax", "ArgMin", "Ceil", "Floor", "Hardmax", "NonMaxSuppression", "Round", "TopK"})


def summary(layout: Layout, wide: frozenset[Place], before: Document, after: Document) -> str:
    products = [node for node in layout.nodes if node.op in PRODUCTS]
    shares = [
        f"{sum(node not in wide for node in nodes):,} of {counted(len(nodes), noun)}"
        for nodes, noun in ((layout.nodes, "float32 node"), (products, "product"))
        if nodes
    ]
    old, new = (compact_bytes(stored_bytes(document)) for document in (before, after))
    casts = [sum(node.op in CASTS for graph in one.graphs() for node in graph.nodes) for one in (before, after)]
    weights = f"the weights take {new} instead of {old}, and " * (old != new)
    what = (
        f"{shares[0]} to float16" + "".join(f", {share} among them" for share in shares[1:]) if shares else "the ports"
    )
    return f"converted {what}; {weights}the Casts went from {casts[0]:,} to {casts[1]:,}"


def kept_regions(layout: Layout, wide: frozenset[Place], reasons: Reasons) -> Iterator[str]:
    """Regions with the same operators and kinds of reason, as a model's layers have, are told together."""
    wiring, rank = layout.wiring, {place: at for at, place in enumerate(reasons)}

    def causes(region: Sequence[Node]) -> list[Reason]:
        found = (reasons[node] for node in sorted((node for node in region if node in rank), key=rank.__getitem__))
        return [first for first, *_ in grouped(found, lambda reason: reason.kind).values()]

    regions = _regions(layout, wide)
    caused = (tuple(region) for region in regions if causes(region))
    alike = grouped(caused, lambda one: (*{node.op: 0 for node in one}, causes(one)[0].kind))
    groups = list(alike.values())
    for first, *others in groups[:_MAX_REGIONS]:
        more = f" and {counted(len(others), 'region')} like it" if others else ""
        told = (one for at, one in enumerate(causes(first)) if at < _MAX_REASONS or one.kind == "check")
        why = "; ".join(reason.text for reason in told).replace(f"{_described(wiring, first)} ", "it ")
        yield f"kept {_described(wiring, first)}{_where(wiring, first)}{more} in float32: {why}"
    if rest := [region for group in groups[_MAX_REGIONS:] for region in group]:
        kinds = dict.fromkeys(reason.kind for region in rest for reason in causes(region))
        yield f"kept {counted(len(rest), 'more region')} in float32, for these causes: {', '.join(kinds)}"
    if idle := [node for region in regions if not causes(region) for node in region]:
        yield f"kept {_described(wiring, idle)} in float32, where float16 would only add Casts"


def _regions(layout: Layout, wide: frozenset[Place]) -> list[list[Node]]:
    """Float32 nodes that hand values to each other."""
    nodes = [node for node in layout.nodes if node in wide]
    neighbours: dict[Place, list[Place]] = {node: [] for node in nodes}
    for value, writer in layout.writer.items():
        for reader in layout.readers.get(value, ()) if writer in neighbours else ():
            if reader in neighbours:
                neighbours[writer].append(reader)
                neighbours[reader].append(writer)
    first: dict[Place, Node] = {}
    for node in nodes:
        pending: list[Place] = [node]
        for place in pending:
            if place not in first:
                first[place] = node
                pending += neighbours[place]
    return list(grouped(nodes, first.__getitem__).values())


def _where(wiring: Wiring, nodes: Sequence[Node]) -> str:
    return f" ({where})" if len(nodes) == 1 and (where := whereabouts(wiring, nodes[0])) else ""


def _described(wiring: Wiring, nodes: Sequence[Node]) -> str:
    if len(nodes) == 1:
        return nodes[0].label
    module = scope_name(common_path(module_paths(wiring).get(node) or "" for node in nodes))
    where = f"of {module!r}" if module else f"from {nodes[0].handle!r} to {nodes[-1].handle!r}"
    return f"{len(nodes):,} nodes {where} ({listed(dict.fromkeys(node.op for node in nodes))})"


def kept_ports(layout: Layout, wide: frozenset[Place], reasons: Reasons, float16_ports: bool) -> Iterator[str]:
    ports = {port: value for port, value in layout.model_ports.items() if port in wide}
    if float16_ports:
        for port, value in ports.items():
            why = reasons[port].text if port in reasons else "it cannot be cast, and a float32 node uses it"
            yield f"the port {value.name!r} stays float32: {why}"
    elif weights := [repr(value.name) for value in ports.values() if value.tensor and value.origin == "input"]:
        yield (
            f"weights that are also inputs stay float32 ({listed(weights, limit=3)}); "
            "apply remove_initializers_from_inputs first to convert them"
        )


def damaged_weights(analysis: Analysis, ranges: Ranges) -> Iterator[str]:
    """What an earlier conversion did to a weight, no later one can undo."""
    narrow = {value.name for value in analysis.wiring.values() if value.constant and value.constant.dtype == HALF}
    suspects = [
        repr(value.name)
        for value, found in ranges.computed.items()
        if value.name in narrow
        and value.constant
        and (found.nan or found.inf > found.negative_inf or found.max in _CLAMPS or found.min == found.max in _FLOORS)
    ]
    if suspects:
        yield (
            f"an earlier conversion may have clamped or overflowed {listed(dict.fromkeys(suspects), limit=3)}; "
            "only the float32 original has the true numbers, so convert that if you have it"
        )


def left_alone(checker: Checker, ranges: Ranges, found: Measurement) -> str:
    """Of the parts that were float16 before, which were compared with their float32 form."""
    if ranges.fault:
        why = f"since {_fault(ranges)}"
    elif not found.is_made or checker.blank == checker.names:
        why = f"unchecked, since {'no output holds anything to compare' if found.is_made else found}"
    else:
        why = f"since they are at most {percentage(found.error)} off their float32 form on {ranges.source}"
    return f"left its float16 parts as they are, {why}"


def _fault(ranges: Ranges) -> str:
    return f"the model has a fault in float32 too, which no choice of dtypes mends: {ranges.fault.rstrip('.')}"


def nothing(layout: Layout, plan: Plan, ranges: Ranges) -> str:
    if not plan.proven:
        return "converted nothing: " + (
            "every node that is float32 has to stay so" if layout.nodes else "no node is float32"
        )
    return (
        f"converted nothing: with float16 wherever the ranges allow, {plan.first} on {ranges.source}, "
        f"and none of the {counted(len(plan.tried), 'choice')} tried did well enough{_offer(plan)}"
    )


def _offer(plan: Plan) -> str:
    """The smallest of the choices that the user may find good enough, though the check did not."""
    limit = _NOTABLY_SMALLER * stored_bytes(plan.result.document)
    usable = [(size, error) for size, error in plan.tried if size <= limit and error <= _USABLE_ERROR]
    if not usable:
        return ""
    size, error = min(usable)
    return (
        f"; a choice with {compact_bytes(size)} of weights is {percentage(error)} off in norm, "
        f"which tolerance={math.floor(100 * ROOM * error + 1) / 100:g} would accept"
    )


def search(plan: Plan) -> Iterator[str]:
    if plan.proven:
        advice = _offer(plan) or "; a larger tolerance= keeps less" * (plan.first.error <= _USABLE_ERROR)
        yield f"the ranges alone were not enough, since then {plan.first}{advice}"
    if plan.is_cut_short:
        yield "the search for the nodes that lose precision was cut short, so fewer may need float32"


def decisions(layout: Layout, wide: frozenset[Place]) -> Iterator[str]:
    """No run shows how near to a tie other inputs come."""
    rounded = [value for value, place in layout.writer.items() if place not in wide]
    reached = descendants(layout.wiring, rounded, stop=is_shape_result, deep=True)
    deciding = [
        node.label for node in layout.nodes if node.op in _DECIDING and layout.wiring.operand(node, 0) in reached
    ]
    if deciding:
        yield f"on other inputs, rounding may tip a close decision of {listed(deciding, 'or', 3)}"


def verdict(plan: Plan, checker: Checker, ranges: Ranges) -> Iterator[str]:
    inputs = ranges.source
    if ranges.fault:
        yield _fault(ranges)
    if not plan.measured.is_made:
        yield f"not checked, since {plan.measured}; the ranges come from {inputs}"
    elif not plan.measured.holds:
        yield f"the result does not hold within {percentage(checker.tolerance)} on {inputs}: {plan.measured}"
    elif checker.blank == checker.names:
        yield f"not checked: on {inputs} every output is empty, zero or NaN"
    else:
        how = "every value rounded" + " and the same random numbers drawn" * checker.is_random
        what = "the outputs" + " and the scores behind them" * bool(checker.scores)
        blank = f"; {listed(map(repr, checker.blank))} held nothing to compare" if checker.blank else ""
        yield f"checked on {inputs}, with {how}: {what} are at most {percentage(plan.measured.error)} off{blank}"
