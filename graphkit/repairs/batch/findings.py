"""Finds what is made for one batch size, and offers a safe repair only where it has shown the repair right."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from graphkit.formats.onnx.reader import read_type
from graphkit.infer import analyze, with_input_types
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Expr, Namespace, Node, Patch, Scope, Shape, Value, ValueInfo, apply_patches
from graphkit.ir.built_in import built_in_shapes
from graphkit.ir.traversal import descendants
from graphkit.ops.traits import SHAPE_READERS
from graphkit.repairs.batch.operators import Obstacle
from graphkit.repairs.batch.samples import BatchDim
from graphkit.repairs.batch.targets import Baked, at, names_in
from graphkit.repairs.batch.walk import BatchWalk, Repair
from graphkit.repairs.batch.widening import JOINING, narrow_operands
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.conversion import rewritten
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.rewrite.rewriter import Refusal

BAKED_BATCH = code("baked-batch-size", "A node has one batch size built in, though the model's inputs leave it open.")
MIXED_SAMPLES = code(
    "mixed-samples", "A batch of 1 was opened or enlarged, and a sample may no longer get the result it gets alone."
)

FREE_BATCH = define_pass(
    "free_batch_size",
    "Lets each node that is made for one batch size follow the batch, where that provably keeps the samples apart.",
)
KEEP_BATCH = define_pass(
    "keep_batch_axis",
    "Lets a node that is made for one input size follow it, where that is not proven right. The results may change.",
    safe=False,
)

_SEQUENCE_NAME = re.compile(r"seq|len|time|step|frame|token|^[tls]$", re.IGNORECASE)


@document_check
def baked_batch_sizes(analysis: Analysis) -> Iterator[Finding]:
    if not any(origin.node is None for origin in analysis.origins.values()):
        return
    guessed, opened = BatchWalk(analysis).repairs, _opened(analysis)
    reported: set[Node] = set()
    for batch in _batches(analysis, guessed, opened):
        for node, found in _examine(analysis, batch, batch.name in opened):
            if node not in reported:
                reported.add(node)
                yield found
    main = analysis.wiring.main
    broken_promises = {
        str(port.type.shape[0])
        for port, value in zip(main.graph.outputs, main.results, strict=True)
        if port.type.shape and isinstance((analysis.fact(value).shape or (None,))[0], int)
    }
    for node, repair in guessed.items():
        if node not in reported and not (repair.absorbs and broken_promises.isdisjoint(repair.assumed)):
            yield _finding(analysis, node, repair, KEEP_BATCH, fails=False)


@document_check
def enlarged_batch(analysis: Analysis) -> Iterator[Finding]:
    """A batch of 1 that the user set to a larger number. Only a warning: that axis may have been a length."""
    types, ports = {}, analysis.document.graph.inputs
    for port in (port for port in ports if not any(built_in_shapes(port))):  # Folded sizes have their own check.
        old, new = _stored_shape(port), port.type.shape or ()
        if len(old) == len(new) > 1 and old[0] == 1 and isinstance(new[0], int) and new[0] > 1:
            types[port.name] = ("batch", *new[1:])
    if types and (found := next(iter(baked_batch_sizes(analyze(with_input_types(analysis.document, types)))), None)):
        message = f"{found.nodes[0]!r} is made for a first axis of 1 in {next(iter(types))!r}. If that is a batch, a "
        message += "sample may not get its own result: open the batch and fix() before setting its size"
        yield Finding(MIXED_SAMPLES, "warning", message, found.nodes, found.values, uids=found.uids)


def _stored_shape(port: ValueInfo) -> Shape:
    return () if port.proto is None else read_type(port.proto.type).shape or ()


def _opened(analysis: Analysis) -> dict[str, int]:
    """The batch axes that the file fixes and the user has opened, with the file's size."""
    main, opened = analysis.wiring.main, {}
    for port, value in zip(main.graph.inputs, main.inputs, strict=True):
        stored, shape = _stored_shape(port), analysis.fact(value).shape or ()
        if len(stored) != len(shape):
            continue
        for axis, (old, new) in enumerate(zip(stored, shape, strict=True)):
            leads = axis == 0 and len(shape) > 1 and not _SEQUENCE_NAME.search(str(new))
            if (leads or "batch" in str(new).lower()) and isinstance(old, int) and old > 0 and isinstance(new, Expr):
                opened[str(new)] = old
    return opened


def _batches(analysis: Analysis, guessed: Mapping[Node, Repair], opened: Mapping[str, int]) -> Iterator[BatchDim]:
    """The sizes that may count samples, and that something is made for."""
    main = analysis.wiring.main
    shapes = [analysis.fact(value).shape or () for value in main.inputs]
    symbols = {str(size): size for shape in shapes for size in shape if isinstance(size, Expr)}
    leading = [str(shape[0]) for shape in shapes if len(shape) > 1 and isinstance(shape[0], Expr)]
    promised = names_in(tuple(size for port in main.graph.outputs for size in port.type.shape or ()))
    made_for = {**_made_for(analysis, guessed, leading), **opened}
    for name in dict.fromkeys((*opened, *leading, *sorted(promised))):
        if name in made_for and name in symbols:
            aliases = dict.fromkeys(leading, symbols[name]) if name in leading else {}
            yield BatchDim(symbols[name], made_for[name], aliases)


def _made_for(analysis: Analysis, guessed: Mapping[Node, Repair], leading: list[str]) -> dict[str, int]:
    """For each open size, the number that a Reshape or a joined operand takes it to be."""
    made_for: dict[str, int] = {}
    for repair in sorted(guessed.values(), key=lambda repair: repair.absorbs):
        made_for = {**repair.assumed, **made_for}
    joins = [node for node in analysis.wiring.nodes() if node.op in JOINING]
    for name in set(leading) - made_for.keys():
        if any(narrow_operands(node, analysis.inputs(node), name) for node in joins):
            made_for[name] = 1
    return made_for


def _better_walk(eager: BatchWalk, batch: BatchDim, is_opened: bool) -> tuple[BatchWalk, dict[Node, Obstacle]]:
    """With its failures. A model that runs at other sizes is changed only if its author never allowed them."""
    walk = BatchWalk(eager.analysis, batch)
    failures = _failures(walk, batch)
    if eager.repairs != walk.repairs:
        fewer = _failures(eager, batch)
        if fewer.keys() < failures.keys() or (is_opened and len(eager.obstacles) < len(walk.obstacles)):
            return eager, fewer
    return walk, failures


def _examine(analysis: Analysis, batch: BatchDim, is_opened: bool) -> Iterator[tuple[Node, Finding]]:
    eager = BatchWalk(analysis, batch, eager=True)
    if not (is_opened or eager.repairs):
        return
    walk, failures = _better_walk(eager, batch, is_opened)
    obstacles = walk.obstacles | failures
    # A model made for several entries already shows whether it combines them, and a repair does not change that.
    blocking = [node for node in obstacles if node in walk.downstream and batch.size == 1]
    reason = ""
    if blocking or walk.unproven:
        reasons = (f"{node.label} {obstacles[node]}" for node in (*blocking, *obstacles))
        reason = next(reasons, "no axis holds the batch")
    for node, repair in walk.repairs.items():
        found = _finding(analysis, node, repair, KEEP_BATCH if reason else FREE_BATCH, fails=not repair.absorbs or None)
        yield node, replace(found, message=f"{found.message}. No repair is proven right: {reason}") if reason else found
    for node, obstacle in obstacles.items() if is_opened else ():
        if node in failures or batch.size == 1:
            yield node, _obstacle_finding(analysis, node, obstacle, batch, node in failures)


def _failures(walk: BatchWalk, batch: BatchDim) -> dict[Node, Obstacle]:
    """The nodes that provably fail at a larger batch and not at the model's own, once the repairs are made."""
    analysis = walk.analysis
    document, names = analysis.document, Namespace.of(analysis.document)
    patches = []
    for node, repair in walk.repairs.items():
        with suppress(Refusal):  # The finding says why the node cannot be rewritten.
            patches.append(Patch.replace(node, *rewritten(analysis, node, repair.rewrite, names=names)))
    repaired = apply_patches(document, patches)

    def conflicts(size: int) -> set[int]:
        inputs = tuple(
            replace(port, type=replace(port.type, shape=shape and tuple(at(dim, {batch.name: size}) for dim in shape)))
            for port, value in zip(document.graph.inputs, analysis.wiring.main.inputs, strict=True)
            for shape in [analysis.fact(value).shape]
        )
        sized = analyze(replace(repaired, graph=replace(repaired.graph, inputs=inputs)))
        return {conflict.node.uid for conflict in sized.conflicts if conflict.node}

    failing = conflicts(batch.size + 1)
    failing -= conflicts(batch.size) if failing else set()
    reason = f"fails at {batch.name} = {batch.size + 1}"
    return {node: Obstacle(reason) for node in analysis.wiring.nodes() if node.uid in failing}


@per_analysis
def _may_follow_sizes(analysis: Analysis) -> set[Value]:
    """What is computed from a Shape or a Size, or comes into or out of a subgraph or a function."""
    wiring = analysis.wiring
    sources: list[Value | None] = [value for scope in wiring.scopes[1:] for value in scope.inputs]
    for node in wiring.nodes():
        if node.op in SHAPE_READERS or node in wiring.children or wiring.callee(node):
            sources += wiring.writes[node]
    return set(descendants(wiring, sources, deep=True))


def _is_chosen_by_size(analysis: Analysis, scope: Scope) -> bool:
    """A branch may be taken only at the size that it was made for."""
    choices = (one.owner for one in scope.outwards() if one.owner and one.owner.op == "If")
    return any(not _may_follow_sizes(analysis).isdisjoint(analysis.wiring.reads[node]) for node in choices)


def _finding(analysis: Analysis, node: Node, repair: Repair, fix: str, *, fails: bool | None) -> Finding:
    """`fails` is None where the node itself runs at other sizes, and what follows it goes wrong."""
    assumed = " and ".join(f"{name} = {size}" for name, size in repair.assumed.items())
    if isinstance(repair, Baked):
        operands = node.inputs[1:]
        subject = f"has the target [{', '.join(map(str, analysis.inputs(node)[1].items or ()))}]"
    else:
        operands = tuple(node.inputs[position] for position in repair.positions)
        subject = f"reads {operands[0]!r}"
    message = f"{node.label} {subject}, which is made for {assumed}, though the inputs leave that open"
    is_error = fails is not False and not _is_chosen_by_size(analysis, analysis.wiring.scope_of[node])
    if is_error:
        message += f"; the model {'fails' if fails else 'goes wrong'} at other sizes"
    found = finding(BAKED_BATCH, message, node, values=operands, severity="error" if is_error else "warning")
    remedy = f"let {node.label} follow {' and '.join(repair.assumed)}"
    return offer(found, analysis, node, fix, repair.rewrite, remedy)


def _obstacle_finding(analysis: Analysis, node: Node, obstacle: Obstacle, batch: BatchDim, fails: bool) -> Finding:
    message = f"the model is made for {batch.name} = {batch.size}, and {node.label} {obstacle}"
    if not fails:
        message += f", so in a larger batch a sample {'does' if obstacle.proven else 'may'} not get its own result"
    is_error = obstacle.proven and not _is_chosen_by_size(analysis, analysis.wiring.scope_of[node])
    return finding(BAKED_BATCH if fails else MIXED_SAMPLES, message, node, severity="error" if is_error else "warning")
