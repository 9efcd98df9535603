"""Trying a model in onnxruntime, to catch the refusals that no check explains."""

import re
from collections.abc import Sequence
from dataclasses import replace

from graphkit import infer
from graphkit.convert import convert
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Node, Patch, Severity, Value, Wiring, apply_patches, dtypes
from graphkit.passes.finding import Finding, finding
from graphkit.passes.registry import code
from graphkit.runtime.loops import endless_loop
from graphkit.runtime.running import DEFAULT_TIMEOUT, StagedModel, staged
from graphkit.runtime.runs import Failure, Feeds
from graphkit.runtime.seeding import Seeder

REFUSED = code("runtime-refusal", "onnxruntime refuses to load or run the model, and no other finding says why.")
OPTIMISER = code("runtime-optimisation", "onnxruntime fails on the model only with its graph optimisations on.")
NOT_TRIED = code("runtime-not-tried", "The trial in onnxruntime could not be finished.")

# An input that no model has makes the run fail at once, after the load.
_LOAD_ONLY: list[list[Feeds]] = [[{"\0": None}]]
_MARKER = re.compile(r"<node (\d+)>")
_QUOTED = re.compile(r"""(?=\(([^()]+)\)|'([^']+)'|"([^"]+)")""")


def try_in_runtime(
    analysis: Analysis, findings: Sequence[Finding], *, timeout: float = DEFAULT_TIMEOUT
) -> list[Finding]:
    """The findings to add to `findings`: none if the model runs, or if an error among them explains why not."""
    if analysis.document.dialect != "onnx":
        return _try_lowered(analysis, findings, timeout)
    rounds, obstacle = _seeded(analysis)
    with staged(_marked(analysis.wiring)) as model:
        failure = _failure(model, rounds or _LOAD_ONLY, timeout, optimize=True)
        if failure is not None and (failure.stage == "limit" or (obstacle and failure.stage == "run")):
            cause = obstacle or failure.message
            return [finding(NOT_TRIED, f"the model was not run to its end in onnxruntime: {cause}", severity="note")]
        if failure is None:
            return []
        plain = _failure(model, rounds or _LOAD_ONLY, timeout, optimize=False)
    optimiser_only = plain is None or (bool(obstacle) and plain.stage == "run")
    failure = failure if plain is None or optimiser_only or plain.stage == "limit" else plain
    nodes = list(analysis.wiring.nodes())
    node = _culprit(analysis.wiring, nodes, failure.message)
    if not optimiser_only and _is_explained(analysis.wiring, node, findings):
        return []
    return [_refusal(analysis, nodes, node, failure, optimiser_only)]


def _try_lowered(analysis: Analysis, findings: Sequence[Finding], timeout: float) -> list[Finding]:
    try:
        converted = convert(analysis)
    except GraphkitError:
        return [finding(NOT_TRIED, "the graph cannot be lowered to ONNX, so it was not tried", severity="note")]
    if any(found.severity == "error" for found in findings):
        return []
    writers = {name: value.producer for value, name in converted.counterparts.items() if value.producer}
    lowered = infer.analyze(converted.document)
    moved = []
    for found in try_in_runtime(lowered, (), timeout=timeout):
        # A node that the lowering added belongs to the first original value that it leads to.
        trail = [value for value in lowered.wiring.values() if value.name in found.values]
        for value in trail:
            if value.name not in writers and value.readers and len(trail) < len(lowered.facts):
                trail += filter(None, lowered.wiring.writes[value.readers[0]])
        nodes = [writers[value.name] for value in trail if value.name in writers][:1]
        moved.append(finding(found.code, f"after lowering, {found.message}", *nodes, severity=found.severity))
    return moved


def _seeded(analysis: Analysis) -> tuple[list[list[Feeds]], str]:
    """Trials, or why the model can only be loaded."""
    try:
        rounds = list(Seeder(analysis, {}, {}, {}).rounds(0))
    except GraphkitError as error:
        return [], str(error)
    endless = endless_loop(analysis, rounds[0][0])
    # Most models run on the first inputs, and one run is enough.
    return [] if endless else [rounds[0][:1], *rounds], endless


def _marked(wiring: Wiring) -> Document:
    """Nodes are named by their row, so that a message can be traced; equal names stay equal, as that is a fault."""
    markers: dict[object, str] = {}
    patches = [
        Patch.replace(
            node, replace(node, name=markers.setdefault((wiring.scope_of[node], node.name or row), f"<node {row}>"))
        )
        for row, node in enumerate(wiring.nodes())
    ]
    return apply_patches(wiring.document, patches)


def _failure(model: StagedModel, rounds: list[list[Feeds]], timeout: float, *, optimize: bool) -> Failure | None:
    """None if the model runs on any of the inputs."""
    first = None
    for trials in rounds:
        failures = [
            run
            for run in model.run("onnxruntime", trials, timeout=timeout, optimize=optimize)
            if isinstance(run, Failure)
        ]
        if len(failures) < len(trials):
            return None
        first = first or failures[0]
        if failures[0].stage != "run":
            break
    return first


def _culprit(wiring: Wiring, nodes: list[Node], message: str) -> Node | None:
    """The innermost node that the message names; else the one behind a value, or the only one of an operator, in it."""
    if rows := [int(row) for row in _MARKER.findall(message) if int(row) < len(nodes)]:
        return nodes[rows[-1]]
    words = ["".join(groups) for groups in _QUOTED.findall(message)]
    values = {value.name: value for value in wiring.values()}
    for value in (values[word] for word in words if word in values):
        if node := value.producer or next(iter(value.readers), None):
            return node
    mentioned = set(re.findall(r"\w+", message))
    candidates = [node for node in nodes if node.op in mentioned]
    return candidates[0] if len(candidates) == 1 else None


def _upstream(wiring: Wiring, starts: list[Value], *, through_shapes: bool) -> list[Value]:
    reached, seen = list(starts), set(starts)
    for value in reached:
        node = value.producer or value.scope.owner
        if node is not None and (through_shapes or node.op not in ("Shape", "Size")):
            operands = [operand for operand in dict.fromkeys(wiring.needs(node)) if operand not in seen]
            seen.update(operands)
            reached += operands
    return reached


def _is_explained(wiring: Wiring, node: Node | None, findings: Sequence[Finding]) -> bool:
    """An error explains a refusal at its own node and at all that follow from it; one about the whole model, any."""
    errors = [found for found in findings if found.severity == "error"]
    if node is None or not errors or any(not found.uids for found in errors):
        return bool(errors)
    involved = [
        node,
        *(value.producer or value.scope.owner for value in _upstream(wiring, wiring.needs(node), through_shapes=True)),
    ]
    involved += [inner for _, body in node.subgraphs() for graph in body.walk() for inner in graph.nodes]
    involved.append(wiring.scope_of[node].owner)
    uids = {other.uid for other in involved if other}
    in_function = wiring.scope_of[node].function is not None or any(
        f.name == node.op for f in wiring.document.functions
    )
    return in_function or any(
        uids.intersection(found.uids) or set(node.outputs) & set(found.values) for found in errors
    )


def _refusal(
    analysis: Analysis, nodes: list[Node], node: Node | None, failure: Failure, optimiser_only: bool
) -> Finding:
    said = _MARKER.sub(
        lambda match: nodes[int(match[1])].handle if int(match[1]) < len(nodes) else match[0], failure.message
    )
    action = {"load": "refuses to load the model", "run": "fails on seeded inputs"}.get(failure.stage, "fails")
    message = f"onnxruntime {action}{f' at {node.label}' if node else ''}"
    severity: Severity = "error"
    if optimiser_only:
        message += ", but only with its graph optimisations on (ORT_DISABLE_ALL avoids it)"
    elif node is not None and failure.stage == "run" and (name := _steering_input(analysis, node)):
        message, severity = f"{message}, perhaps because of the numbers made up for {name!r}", "warning"
    located = [node] if node else []
    return finding(OPTIMISER if optimiser_only else REFUSED, f"{message}: {said}", *located, severity=severity)


def _steering_input(analysis: Analysis, node: Node) -> str | None:
    """An integer input whose numbers reach an integer operand of the node, as an index or a size."""
    wiring = analysis.wiring
    operands = [value for value in wiring.reads[node] if value and dtypes.is_integer(analysis.fact(value).dtype)]
    sources = _upstream(wiring, operands, through_shapes=False)
    fed = {value for value in wiring.main.inputs if value.tensor is None}
    return next(
        (value.name for value in sources if value in fed and dtypes.is_integer(analysis.fact(value).dtype)), None
    )
