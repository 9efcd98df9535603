"""Reports what is made for one size, and frees it where the graph or a run shows how."""

from collections.abc import Iterator

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.ir import Document, Node, Scope, Severity, Value
from graphkit.ir.traversal import descendants
from graphkit.messages import counted, listed
from graphkit.ops.traits import SHAPE_READERS
from graphkit.repairs.batch.layouts import Obstacle, names_in
from graphkit.repairs.batch.plans import Plan, plans
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.rewrite.runner import NOT_REPAIRED

BAKED_BATCH = code(
    "baked-batch-size", "A node has one batch size or length built in, though the model's inputs leave it open."
)
MIXED_SAMPLES = code(
    "mixed-samples", "A batch was opened or enlarged, and a sample may no longer get the result it gets alone."
)

_REQUIREMENTS = ("size-not-open", "size-requirement", "size-refused")
_CONFLICTS = ("impossible-reshape", "broadcast-mismatch", "shape-mismatch")
_REFUTED = "no reading of the graph passes"


def _free(analysis: Analysis) -> Iterator[Document | str]:
    """One group of sizes a round, as the next is planned on the graph that this leaves."""
    from graphkit.repairs.batch.trial import Inconclusive, Refuted, try_plan

    problems = []
    for readings in plans(analysis):
        for plan in filter(_is_offered, readings if _is_offered(readings[0]) else ()):
            try:
                verdict = f"checked by running: {try_plan(plan)}"
            except Refuted as refuted:
                problems.append(f"{_REFUTED} for {_names(plan)}: {refuted}")
                continue
            except Inconclusive as cause:
                if plan.obstacles:
                    problems += [f"{_first_obstacle(plan)}, and {cause}"] * bool(plan.walk.rewrites)
                    continue
                verdict = f"not checked by running, as {cause}"
            yield plan.settled()
            yield from _changes(plan, verdict)
            return
    if problems:
        raise GraphkitError(f"{problems[0]}. apply({KEEP_BATCH!r}) makes the repair unchecked")


def _force(analysis: Analysis) -> Iterator[Document | str]:
    for plan, *_ in plans(analysis):
        if plan.walk.rewrites:
            yield plan.document if any(one.proven for one in plan.obstacles.values()) else plan.settled()
            yield from _changes(plan, "not checked")
            return


FREE_BATCH = define_pass(
    "free_batch_size",
    "Lets each node that is made for one batch size or length follow the inputs, and checks that by running the model.",
    run=_free,
)
KEEP_BATCH = define_pass(
    "keep_batch_axis",
    "Lets a node that is made for one input size follow it, where that is not proven right. The results may change.",
    safe=False,
    run=_force,
)


def _is_offered(plan: Plan) -> bool:
    has_work = plan.walk.rewrites or (plan.is_batch and plan.walk.obstacles and _is_opened(plan))
    return bool(has_work) and plan.is_wanted and not plan.reason and not any(size.is_harmless for size in plan.sizes)


def _is_opened(plan: Plan) -> bool:
    return any(size.is_opened for size in plan.sizes)


def _names(plan: Plan) -> str:
    return listed(size.label for size in plan.sizes)


def _first_obstacle(plan: Plan) -> str:
    return next(f"{node.label} {obstacle}" for node, obstacle in plan.obstacles.items())


def _changes(plan: Plan, verdict: str) -> Iterator[str]:
    rewrites, main = plan.walk.rewrites, plan.walk.wiring.main
    kind = "batch" if plan.is_batch else "length" if len(plan.sizes) == 1 else "lengths"
    yield f"freed the {kind} ({_names(plan)}) in {counted(len(rewrites), 'node')}; {verdict}"
    yield from (f"let {node.label} follow {_names(plan)}" for node in rewrites)
    if not plan.is_batch:
        yield (
            f"not covered: whatever the exporting program chose by {_names(plan)}, such as a branch, a padding or a"
            " window, stays as it was. Compare with the original framework at another size"
        )
    if not plan.is_batch and plan.obstacles:
        yield f"cut each table of positions to the input, which leaves {plan.described(plan.pins)} as the most"
    for value, port in zip(main.results, plan.document.graph.outputs, strict=True):
        if (plan.walk.fact(value).rank or 0) > (plan.walk.exported_fact(value).rank or 0):
            yield f"gave the output {port.name!r} the batch axis that the export had squeezed away: it is {port.type}"


@document_check
def baked_sizes(analysis: Analysis) -> Iterator[Finding]:
    reported: set[tuple[int, ...]] = set()
    for plan, *_ in plans(analysis):
        found = [one for one in _findings(analysis, plan) if one.uids not in reported]
        reported.update(one.uids for one in found)
        for place, one in enumerate(found):
            codes = (*_REQUIREMENTS, *_CONFLICTS * (one.severity == "error"))
            # What the same sizes are said to need further on is only a consequence.
            yield one.superseding(*codes, at=() if place or not plan.walk.rewrites else _demanding(analysis, plan))


def _demanding(analysis: Analysis, plan: Plan) -> Iterator[Node]:
    names = {size.name for size in plan.sizes}
    for demand in analysis.demands:
        if any(relation == "==" and names & names_in((left, right)) for left, relation, right in demand.cases):
            yield demand.node


def _findings(analysis: Analysis, plan: Plan) -> Iterator[Finding]:
    walk = plan.walk
    if not (plan.is_batch or walk.rewrites or walk.obstacles or walk.guesses or plan.mixing) or not plan.is_wanted:
        return
    is_batch_of_one = plan.is_batch and plan.sizes[0].exported == 1
    if plan.reason and not is_batch_of_one and analysis.conflicts and all(size.number for size in plan.sizes):
        return  # A what-if number that cannot work has its conflicts.
    for node, rewrite in walk.rewrites.items():
        yield _baked(analysis, plan, node, rewrite.fault)
    if _is_opened(plan):
        yield from _in_the_way(analysis, plan)
    elif plan.reason and not walk.rewrites:
        reshapes = (size.witnesses[0] for size in plan.sizes if size.witnesses[0].op == "Reshape")
        yield from (_baked(analysis, plan, node, "has that size in its target") for node in reshapes)


def _in_the_way(analysis: Analysis, plan: Plan) -> Iterator[Finding]:
    """Only for sizes that the user has opened: a file's author may have meant a node to combine samples."""
    if plan.mixing:
        yield _mixed(plan, *plan.mixing, "warning")
    for node, obstacle in plan.obstacles.items() if plan.is_batch else ():
        yield _mixed(plan, node, obstacle, _severity(analysis, node, obstacle.proven or _was_refuted(analysis)))
    for node, guess in () if plan.walk.rewrites else plan.walk.guesses.items():
        message = f"the model is made for {plan.described(plan.pins)}, and {node.label} {guess}"
        yield finding(BAKED_BATCH, message, node, severity="warning")


def _baked(analysis: Analysis, plan: Plan, node: Node, fault: str) -> Finding:
    severity = _severity(analysis, node, _is_error(plan))
    message = f"{node.label} is made for {plan.described(plan.pins)}"
    message += ", though the inputs leave that open" * all(size.number is None for size in plan.sizes) + f": it {fault}"
    if plan.reason:
        message += f". No repair is proven right: {plan.reason}"
    values = [name for name in node.inputs if repr(name) in fault] or node.inputs[1:]
    found = finding(BAKED_BATCH, message, node, values=values, severity=severity)
    if not plan.walk.rewrites:
        return found
    return found.fixed_by(
        FREE_BATCH if _is_offered(plan) else KEEP_BATCH, remedy=f"let {node.label} follow {_names(plan)}"
    )


def _is_error(plan: Plan) -> bool:
    """A file may name a size that it never meant to vary, unless that leads an input or shows in an output."""
    sizes = [size for size in plan.sizes if size.is_unintended and not size.is_harmless]
    return any(size.is_opened or plan.open.is_promised(size) or plan.open.leads(size) for size in sizes)


def _mixed(plan: Plan, node: Node, obstacle: Obstacle, severity: Severity) -> Finding:
    message = f"the model is made for {plan.described(plan.pins)}, and {node.label} {obstacle}"
    if node in plan.failures:
        return finding(BAKED_BATCH, message, node, severity=severity)
    message += f", so in another batch a sample {'does' if obstacle.proven else 'may'} not get its own result"
    if obstacle.proven and not any(size.is_named_batch for size in plan.sizes):
        message += ". If that axis is no batch, name it as a length, such as 'length'"
    found = finding(MIXED_SAMPLES, message, node, severity=severity)
    return found.fixed_by(FREE_BATCH, remedy="check by running") if _is_offered(plan) else found


def _was_refuted(analysis: Analysis) -> bool:
    return any(remark.code == NOT_REPAIRED and _REFUTED in remark.message for remark in analysis.document.remarks)


def _severity(analysis: Analysis, node: Node, is_error: bool) -> Severity:
    return "error" if is_error and not _is_chosen_by_size(analysis, analysis.wiring.scope_of[node]) else "warning"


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
