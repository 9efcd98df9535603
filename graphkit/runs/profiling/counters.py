"""A profile on a runtime without onnxruntime's profiler: from its own counters, or else only the time of a run."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from graphkit.errors import GraphkitError, LimitError
from graphkit.ir import Node, Wiring
from graphkit.ir.traversal import descendants
from graphkit.messages import listed
from graphkit.ops.traits import is_shape_result
from graphkit.runs.profiling.profiles import WHOLE_RUN, Profile
from graphkit.runs.profiling.recording import PLAIN_BUDGET, PROFILED_BUDGET, timed
from graphkit.runs.profiling.tagging import NODE_TAG, VALUE_TAG
from graphkit.runtime.base import Failure, Feeds, LayerTime, Runtime

_PRODUCTS = frozenset(
    {"Conv", "ConvTranspose", "ConvInteger", "Gemm", "MatMul", "MatMulInteger", "Einsum", "LSTM", "GRU"}
)


@dataclass(frozen=True, slots=True)
class Counted:
    """`layers` is None for a runtime that counts nothing."""

    run_seconds: float
    repeats: int
    layers: list[LayerTime] | None
    remarks: tuple[str, ...]


def count(runtime: Runtime, path: Path, feeds: Feeds, optimize: bool) -> Counted | Failure:
    """In the worker process."""
    run = None
    try:
        run = runtime.load(path, (), optimize)
        remarks = run(feeds).remarks  # It warms up, too.
        plain = timed(partial(run, feeds), PLAIN_BUDGET)
        if runtime.open_counted is None:
            return Counted(median(plain), len(plain), None, remarks)
        session = runtime.open_counted(path)
        repeats = len(timed(partial(session, feeds), PROFILED_BUDGET))
        return Counted(median(plain), repeats, session.layer_times(), remarks)
    except LimitError:
        raise
    except GraphkitError as error:
        return Failure("load" if run is None else "run", str(error))


def enter_counted(
    result: Profile, found: Counted, paths: Mapping[str, tuple[Node, ...]], tagged: Wiring, runtime: str
) -> None:
    """`paths` lead from a node's tag to the user's node."""
    result.seconds = dict.fromkeys(result.analysis.wiring.nodes(), math.nan if found.layers is None else 0.0)
    if found.layers is None:
        result.unattributed[WHOLE_RUN] = found.run_seconds
        result.notes = dict.fromkeys(result.seconds, "not measured")
        result.caveats = (f"{runtime} tells neither the time nor the memory of a node, so only whole runs were timed",)
        return
    result.average = "mean"
    kinds: dict[Node, dict[str, None]] = defaultdict(dict)
    for layer, copies in zip(found.layers, _layers_nodes(found.layers, tagged), strict=True):
        own = list(dict.fromkeys(path for copy in copies if (path := paths.get(copy.name))))
        heavy = {paths[copy.name] for copy in copies if copy.op in _PRODUCTS and paths.get(copy.name)} or set(own)
        if not own and layer.seconds:
            result.unattributed[layer.kind] = result.unattributed.get(layer.kind, 0.0) + layer.seconds
        for path in own:
            share = (path in heavy) / len(heavy)
            result.paths[path] = result.paths.get(path, 0.0) + share * layer.seconds
            result.seconds[path[-1]] += share * layer.seconds
            kinds[path[-1]][layer.kind] = None
            if others := listed((repr(other[-1].handle) for other in own if other != path), limit=4):
                result.notes.setdefault(path[-1], f"{share:.0%} of one {layer.kind}, shared with {others}")
    result.kernels = {node: " + ".join(own) for node, own in kinds.items()}
    _explain_the_rest(result, runtime)


def _layers_nodes(layers: Sequence[LayerTime], tagged: Wiring) -> list[dict[Node, None]]:
    """A fused layer may bear only the name of its last node, so it also claims the unnamed ones that feed it."""
    by_tag = {tag: node for node in tagged.nodes() for tag in (node.name, *node.outputs)}
    tags = ([*NODE_TAG.findall(layer.sources), *VALUE_TAG.findall(layer.sources)] for layer in layers)
    found = [dict.fromkeys(by_tag[tag] for tag in own if tag in by_tag) for own in tags]
    claimed = {node for nodes in found for node in nodes}
    data = descendants(tagged, tagged.main.inputs, stop=is_shape_result)
    for layer, nodes in zip(layers, found, strict=True):
        for node in (pending := list(nodes) if layer.seconds else []):
            for value in filter(None, tagged.reads[node]):
                source = value.producer if value in data and not is_shape_result(value) else None
                if source and source not in claimed:
                    claimed.add(source)
                    nodes[source] = None
                    pending.append(source)
    return found


def _explain_the_rest(result: Profile, runtime: str) -> None:
    caveats = [f"{runtime} gives each layer's mean time, to a microsecond, and neither memory nor counts of calls"]
    if result.notes:
        caveats.append("a fused layer's time goes to its products, or else evenly to its nodes, which is an estimate")
    wiring, entered = result.analysis.wiring, {node for path in result.paths for node in path[:-1]}
    for node in result.seconds.keys() - result.kernels.keys():
        if node in entered:
            result.notes[node] = "its time is on the nodes inside it"
        elif wiring.scope_of[node].owner:
            result.seconds[node], result.notes[node] = math.nan, "not measured: its time is on the node around it"
        else:
            result.notes[node] = "no layer bears its name: folded, removed or fused"
    result.caveats = tuple(caveats)
