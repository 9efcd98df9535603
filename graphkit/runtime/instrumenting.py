"""Probes and a limit on loops for a runtime that has neither, added to the model as patches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import onnx

from graphkit.errors import GraphkitError, LimitError
from graphkit.formats.onnx import from_proto, to_proto
from graphkit.ir import Document, GraphEdit, Node, Patch, Tensor, ValueInfo, Wiring, apply_patches
from graphkit.limits import MAX_VERIFY_LOOP_TRIPS
from graphkit.runtime.base import Feeds, Probe, Run

# From a model's inputs by name to its outputs in order.
LoadedModel: TypeAlias = Callable[[Feeds], Sequence[Any]]

_TRIP_GUARD = "graphkit trip guard"


@dataclass(frozen=True, slots=True)
class Instrumented:
    """A `Runtime.load` made of `open_session(path, optimize)`. It probes values of the main graph only.

    Whatever the runtime raises is its refusal of the model, in the words that `message` finds for it.
    A session may have `remarks`, for each run. A runtime that drops unused nodes has no use for `guards_loops`.
    """

    open_session: Callable[[Path, bool], LoadedModel]
    message: Callable[[Exception], str] = str
    guards_loops: bool = True

    def __call__(self, path: Path, probes: Sequence[Probe], optimize: bool) -> Callable[[Feeds], Run]:
        count: int | None = None
        places: dict[Probe, int] = {}
        # Parsing is slow beside most runs, and a file without the word has no Loop.
        if probes or (self.guards_loops and b"Loop" in path.read_bytes()):
            document = read_structure(path)
            exposure, places = _expose(document, probes)
            count = len(document.graph.outputs)
            path = write_variant(path, document, [exposure, *(_guard_loops(document) if self.guards_loops else ())])
        session = self.opened(path, optimize)

        def run(feeds: Feeds) -> Run:
            with self.refusals():
                outputs = list(session(feeds))
            probed = {probe: [outputs[place]] for probe, place in places.items()}
            return Run(outputs[:count], probed, remarks=getattr(session, "remarks", ()))

        return run

    def opened(self, path: Path, optimize: bool = True) -> LoadedModel:
        with self.refusals():
            return self.open_session(path, optimize)

    @contextmanager
    def refusals(self) -> Iterator[None]:
        try:
            yield
        except LimitError:
            raise
        except ImportError as error:
            raise LimitError(f"the runtime is not installed: {error}") from error
        except Exception as error:  # A runtime's errors share no narrower base.
            if _TRIP_GUARD in (message := self.message(error)):
                raise LimitError(f"a Loop makes more than {MAX_VERIFY_LOOP_TRIPS:,} trips") from error
            raise GraphkitError(message) from error


def read_structure(path: Path) -> Document:
    """External data stays a reference, so that a variant shares the file of weights."""
    return from_proto(onnx.load(path, load_external_data=False))


def write_variant(path: Path, document: Document, patches: Sequence[Patch]) -> Path:
    """Beside the original, where its external data is found."""
    if (patched := apply_patches(document, patches)) is document:
        return path
    variant = path.with_name("variant.onnx")
    variant.write_bytes(to_proto(patched).SerializeToString())
    return variant


def _expose(document: Document, probes: Sequence[Probe]) -> tuple[Patch, dict[Probe, int]]:
    """A patch that makes outputs of the probed values, and the position of each among the outputs."""
    graph = document.graph
    names = {(row, position): graph.nodes[row].outputs[position] for row, position in probes}
    outputs = [port.name for port in graph.outputs]
    extra = sorted(set(names.values()).difference(outputs))
    places = {name: place for place, name in enumerate(outputs + extra)}
    patch = GraphEdit(new_outputs=list(map(ValueInfo, extra))).on(graph)
    return patch, {probe: places[name] for probe, name in names.items()}


def _guard_loops(document: Document) -> Iterator[Patch]:
    """Makes each Loop's body fail on the first trip past the limit: it indexes one element with trip // limit."""
    if document.opsets.get("", 0) < 9:
        return
    for number, scope in enumerate(Wiring(document).scopes):
        if scope.owner is not None and scope.owner.op == "Loop" and scope.inputs:
            name = f"{_TRIP_GUARD} {number}"
            limit, index = f"{name} limit", f"{name} index"
            guard = [
                Node.of("Constant", [], [limit], value=Tensor.of([MAX_VERIFY_LOOP_TRIPS], "int64")),
                Node.of("Div", [scope.inputs[0].name, limit], [index]),
                Node.of("Gather", [limit, index], [name], name),
            ]
            yield GraphEdit(last=guard).on(scope.graph)
