"""A Reshape whose target holds the batch size of the export, in a model whose inputs leave that size open."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from graphkit.infer import analyze, infer_node
from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Fact, Namespace, Node, Patch, Scope, Shape, Value, apply_patches
from graphkit.ir.dims import product, substitute
from graphkit.passes.calls import calls
from graphkit.passes.declared_shapes import follows_inputs
from graphkit.passes.finding import Finding, finding
from graphkit.passes.opsets.conversion import opset_at, rewritten
from graphkit.passes.opsets.repairs import by_rule, offer, repair_pass
from graphkit.passes.opsets.site import Site
from graphkit.passes.registry import code, document_check, per_analysis

BAKED_BATCH = code(
    "baked-batch-size", "A Reshape has one batch size built in, though the model's inputs leave it open."
)

FREE_BATCH = repair_pass(
    "free_batch_size",
    "Let each Reshape follow the batch size where the model provably fails at any but the one built in.",
    stage=3,
)
KEEP_BATCH = repair_pass(
    "keep_batch_axis",
    "Let a Reshape follow an input's size where the file only suggests that it should. The results may change.",
    stage=3,
    safe=False,
)


@dataclass(frozen=True, slots=True)
class Baked:
    """`assumed` are the inputs' sizes that the target was made for; `edits` put 0 or -1 at some of its axes.

    A target that `absorbs` other sizes in a -1 does not fail itself, so only what follows it can prove it wrong.
    """

    assumed: Mapping[str, int]
    edits: Mapping[int, int]
    absorbs: bool = False


def _at(size: Dim, assumed: Mapping[str, int]) -> Dim:
    return None if size is None else substitute(size, assumed)


def _names(sizes: Shape) -> set[str]:
    return {name for size in sizes if isinstance(size, Expr) for name in size.names}


def _baked(analysis: Analysis, node: Node, data: Fact, target: Fact) -> Baked | None:
    before, items = data.shape, target.items
    if not before or not items or None in before or not all(isinstance(item, int | Expr) for item in items):
        return None
    if 0 in items and (node.attr("allowzero") or 0 in items[len(before) :]):
        return None
    after = tuple(before[axis] if item == 0 else item for axis, item in enumerate(items))
    lost = _names(before) - _names(after)
    if not lost or not all(follows_inputs(analysis, size) for size in before if _names((size,)) & lost):
        return None
    if -1 not in after:
        return _in_place(before, after, lost) or _in_one_axis(before, after, lost)
    first = after[0]
    if str(before[0]) in lost and isinstance(first, int) and first > 0 and after.count(-1) == 1:
        return Baked({str(before[0]): first}, {0: 0}, absorbs=True)
    return None


def _in_place(before: Shape, after: Shape, lost: set[str]) -> Baked | None:
    """The open sizes stand at the same leading axes of the target, as numbers."""
    assumed: dict[str, int] = {}
    edits = {}
    for axis, (old, new) in enumerate(zip(before, after, strict=False)):
        if str(old) in lost and isinstance(new, int) and new > 0 and assumed.setdefault(str(old), new) == new:
            edits[axis] = 0
        elif old != new:
            break
    fits = assumed.keys() == lost and _at(product(before), assumed) == product(after)
    return Baked(assumed, edits) if fits else None


def _in_one_axis(before: Shape, after: Shape, lost: set[str]) -> Baked | None:
    """One open size is a factor of one axis of the target: the one with the same elements after it, or before it."""
    places = [axis for axis, size in enumerate(before) if _names((size,)) & lost]
    if len(lost) != 1 or len(places) != 1:
        return None
    ones = dict.fromkeys(_names(before) | _names(after), 1)
    each, whole = _at(product(before), ones), _at(product(after), ones)
    if not isinstance(each, int) or not isinstance(whole, int) or not 0 < each <= whole:
        return None
    assumed, place = dict.fromkeys(lost, whole // each), places[0]
    if _at(product(before), assumed) != product(after):
        return None
    matches = [
        (product(after[axis + 1 :]) == product(before[place + 1 :]), product(after[:axis]) == product(before[:place]))
        for axis in range(len(after))
    ]
    return Baked(assumed, {matches.index(max(matches)): -1}) if any(max(matches)) else None


def _sweep(analysis: Analysis, past_absorbing: bool) -> dict[Node, Baked]:
    """One baked Reshape hides the next, so the sizes are carried forward as if each were repaired."""
    wiring = analysis.wiring
    found: dict[Node, Baked] = {}
    changed: dict[Value, Fact] = {}
    for scope in wiring.scopes:
        for node in scope.order:
            is_reshape = node.op == "Reshape" and not node.domain and len(node.inputs) == 2
            if not is_reshape and not (changed and any(value in changed for value in wiring.reads[node])):
                continue
            facts = {value.name: changed.get(value) or analysis.fact(value) for value in wiring.reads[node] if value}
            current = node
            if is_reshape and len(facts) == 2 and (baked := _baked(analysis, node, *facts.values())):
                found[node] = baked
                if past_absorbing or not baked.absorbs:
                    target = facts[node.inputs[1]]
                    items = tuple(baked.edits.get(axis, item) for axis, item in enumerate(target.items or ()))
                    facts[node.inputs[1]], current = replace(target, items=items), node.with_attrs(allowzero=None)
            elif not any(value in changed for value in wiring.reads[node]) or node in wiring.children:
                continue
            for value, fact in zip(wiring.writes[node], infer_node(current, facts, scope.opsets)[0], strict=False):
                if value is not None and fact != analysis.fact(value):
                    changed[value] = fact
    return found


def _freed(baked: Baked, node: Node, site: Site) -> Node:
    target, known = node.inputs[1], site.known(node.inputs[1])
    if known is not None:
        sizes = [baked.edits.get(axis, size) for axis, size in enumerate(known.ravel().tolist())]
        freed = site.constant(sizes, role="shape")
    else:
        axes = range(len(site[target].items or ()))
        kept = site.emit("Mul", target, site.constant([axis not in baked.edits for axis in axes], role="kept"))
        freed = site.emit("Add", kept, site.constant([baked.edits.get(axis, 0) for axis in axes], role="freed"))
    return node.with_input(1, freed).with_attrs(allowzero=None)


def _failures(analysis: Analysis, repairs: Mapping[Node, Baked], sizes: Mapping[str, int]) -> set[int]:
    """The nodes that provably fail at these sizes of the inputs, once the repairs are made."""
    document, names = analysis.document, Namespace.of(analysis.document)
    inputs = tuple(
        replace(port, type=replace(port.type, shape=shape and tuple(_at(size, sizes) for size in shape)))
        for port, value in zip(document.graph.inputs, analysis.wiring.main.inputs, strict=True)
        for shape in [analysis.fact(value).shape]
    )
    patches = [
        Patch.replace(
            node, *rewritten(analysis, node, by_rule(partial(_freed, baked)), opset_at(analysis, node), names)
        )
        for node, baked in repairs.items()
    ]
    patches.append(Patch.edit_graph(document.graph, lambda graph: replace(graph, inputs=inputs)))
    return {conflict.node.uid for conflict in analyze(apply_patches(document, patches)).conflicts if conflict.node}


@per_analysis
def _may_follow_sizes(analysis: Analysis) -> set[Value]:
    """What is computed from a Shape or a Size, or comes into or out of a subgraph or a function."""
    wiring, called = analysis.wiring, calls(analysis).callee
    found: set[Value] = set()
    for scope in wiring.scopes:
        found.update(scope.inputs if scope is not wiring.main else ())
        for node in scope.order:
            is_source = node.op in ("Shape", "Size") or node in wiring.children or node in called
            if is_source or not found.isdisjoint(wiring.reads[node]):
                found.update(filter(None, wiring.writes[node]))
    return found


def _is_chosen_by_size(analysis: Analysis, scope: Scope | None) -> bool:
    """A branch may be taken only at the size that it was made for."""
    if scope is None or scope.owner is None:
        return False
    if scope.owner.op == "If" and not _may_follow_sizes(analysis).isdisjoint(analysis.wiring.reads[scope.owner]):
        return True
    return _is_chosen_by_size(analysis, scope.parent)


@document_check
def baked_batch_sizes(analysis: Analysis) -> Iterator[Finding]:
    if not any(origin.node is None for origin in analysis.origins.values()):
        return
    found, proven = _sweep(analysis, past_absorbing=False), False
    if any(baked.absorbs for baked in found.values()):
        everything = _sweep(analysis, past_absorbing=True)
        other = {name: size + 1 for baked in everything.values() for name, size in baked.assumed.items()}
        certain = {node: baked for node, baked in found.items() if not baked.absorbs}
        if proven := _failures(analysis, everything, other) < _failures(analysis, certain, other):
            found = everything
    main = analysis.wiring.main
    shapes = [analysis.fact(value).shape or () for value in main.inputs]
    promised = _names(tuple(size for port in main.graph.outputs for size in port.type.shape or ()))
    batches = promised | {str(shape[0]) for shape in shapes if len(shape) > 1}
    broken_promises = {
        str(port.type.shape[0])
        for port, value in zip(main.graph.outputs, main.results, strict=True)
        if port.type.shape and isinstance((analysis.fact(value).shape or (None,))[0], int)
    }
    for node, baked in found.items():
        doubtful = baked.absorbs and not proven
        if not doubtful or not broken_promises.isdisjoint(baked.assumed):
            yield _finding(analysis, node, baked, not doubtful and not batches.isdisjoint(baked.assumed))


def _finding(analysis: Analysis, node: Node, baked: Baked, certain: bool) -> Finding:
    assumed = " and ".join(f"{name} = {size}" for name, size in baked.assumed.items())
    target = ", ".join(map(str, analysis.inputs(node)[1].items or ()))
    message = f"{node.label} has the target [{target}], which is made for {assumed}, though the inputs leave that open"
    fails = certain and not _is_chosen_by_size(analysis, analysis.wiring.scope_of[node])
    if fails:
        message += "; the model fails at other sizes"
    found = finding(BAKED_BATCH, message, node, values=node.inputs[1:], severity="error" if fails else "warning")
    remedy = f"let {node.label} follow {' and '.join(baked.assumed)}"
    return offer(found, analysis, node, FREE_BATCH if certain else KEEP_BATCH, by_rule(partial(_freed, baked)), remedy)
