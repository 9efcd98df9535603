"""The widget: a session, the browser's requests, and the same steps as Python calls."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import traitlets

from graphkit.display import RunView, VerificationView, assets, progress_bar
from graphkit.display.channel import answer
from graphkit.display.lifetime import CollectableWidget
from graphkit.display.live import is_shown, show_live, update_static
from graphkit.draw import value_id
from graphkit.errors import GraphkitError
from graphkit.ir import Node, Value
from graphkit.ir.lookup import value_finder, value_reference
from graphkit.messages import counted
from graphkit.model import Model, analysis_of
from graphkit.tables import profile_table
from graphkit.workbench import exports, panels, running
from graphkit.workbench.background import Background
from graphkit.workbench.history import Opening
from graphkit.workbench.requests import Requests
from graphkit.workbench.session import Session
from graphkit.workbench.snapshot import snapshot_html
from graphkit.workbench.staleness import StaleGuard
from graphkit.workbench.wording import reworded

if TYPE_CHECKING:
    import pandas as pd

_STATIC = Path(__file__).with_name("static")
_STYLES = "parts frame side drawer files"
_IDLE_SECONDS = 0.5


class Workbench(CollectableWidget):
    """A model to look at, repair, edit and compare. Each method does what the matching click does."""

    _esm = assets.script(_STATIC / "workbench.js")
    _css = assets.styles(*(_STATIC / f"{name}.css" for name in _STYLES.split()))
    _summary = traitlets.Dict().tag(sync=True)
    _picture = traitlets.Dict(None, allow_none=True).tag(sync=True)
    _markups = traitlets.Dict().tag(sync=True)
    _selection = traitlets.Dict(None, allow_none=True).tag(sync=True)

    def __init__(self, source: Any = None, **load_options: Any) -> None:
        self._session = Session()
        self._requests = Requests(self._session)
        self._guard = StaleGuard(self._session)
        # JupyterLab may hand a click to a second thread of the kernel while a cell runs.
        self._lock = threading.RLock()
        self._background, self._fetching = Background(), Background()
        self._pending: set[str] = set()
        self._idle: threading.Timer | None = None
        self._summarised: tuple[int, bool] | None = None
        if source is not None:
            self._session.open(Opening(source, load_options))
        elif load_options:
            raise GraphkitError(f"{next(iter(load_options))}= needs a source to apply to")
        super().__init__(**self._state())
        self.on_msg(self._receive)

    @property
    def model(self) -> Model:
        """The model after the steps so far."""
        return self._session.model

    @property
    def code(self) -> str:
        """Python that replays those steps and leaves the result in `model`."""
        return self._session.code

    @property
    def selection(self) -> str | None:
        """The name of the selected node, value or group. Setting it unfolds the diagram to that place."""
        details = self._session.stage.details() if self._session.is_open else None
        if details is None:
            return None
        unit = self._session.resolve(details["id"])
        if isinstance(unit, Value):
            return value_reference(self._session.analysis.wiring, unit)
        return unit.handle if isinstance(unit, Node) else str(details["name"])

    @selection.setter
    def selection(self, name: str | None) -> None:
        with self._changing() as session:
            item = session.explorer.outline.find(name) if isinstance(name, str) else None
            if item is None and name is not None:
                with suppress(GraphkitError):
                    item = value_id(value_finder(session.analysis.wiring)(name)[-1])
            if item is None and name is not None:
                raise GraphkitError(f"the model has no node, value or scope called {name!r}")
            session.act({"type": "reveal" if item else "select", "id": item})

    def apply(self, name: str, /, **options: Any) -> None:
        """Applies one pass."""
        self._step("apply", name, **options)

    def fix(self) -> None:
        """Applies every safe repair, as one step."""
        self._step("fix")

    def lower(self) -> None:
        """Converts a PyTorch or Caffe2 graph to ONNX."""
        self._step("lower")

    def set_inputs(self, types: Mapping[str, Any]) -> None:
        """As `Model.with_inputs`."""
        self._step("with_inputs", types)

    def set_weights(self, arrays: Mapping[str, Any], *, retype: bool = False) -> None:
        """As `Model.with_weights`."""
        self._step("with_weights", arrays, **({"retype": retype} if retype else {}))

    def rename(self, old: str | int, new: str, kind: Literal["value", "node"] | None = None) -> None:
        self._step("rename", old, new, **({"kind": kind} if kind else {}))

    def set_attribute(self, node: str | int, name: str, value: Any) -> None:
        self._step("set_attribute", node, name, value)

    def expose(self, *values: str) -> None:
        self._step("expose", *values)

    def bypass(self, node: str | int) -> None:
        self._step("bypass", node)

    def extract(self, inputs: Iterable[str], outputs: Iterable[str]) -> None:
        self._step("extract", *([names] if isinstance(names, str) else list(names) for names in (inputs, outputs)))

    def undo(self) -> None:
        """Cancels a preview, or else goes one step back, if there is one."""
        with self._changing():
            self._requests.move(-1)

    def redo(self) -> None:
        with self._changing():
            self._requests.move(1)

    def compare(self, other: Any, **load_options: Any) -> None:
        """Shows another model, or any source, as "before" beside the current one."""
        with self._changing() as session:
            session.compare_with("other", Opening(other, load_options))

    def swap(self) -> None:
        """Goes on with the compared model, and makes the current one "before"."""
        with self._changing() as session:
            session.swap()

    def verify(self, **options: Any) -> VerificationView:
        """Runs "before" and the current model as `gk.verify` does, and marks where they diverge."""
        with self._changing() as session:
            options |= session.feeding_of(options.get("inputs"), 0, options.get("sizes")).options
            return VerificationView(running.verify(session, **options), analysis_of(session.before_after.after))

    def run(
        self, inputs: Any = None, seed: int = 0, sizes: Mapping[str, int] | None = None, *, runtime: str = "onnxruntime"
    ) -> RunView:
        """As `Model.run`. The diagram and the inspector show the result, and the Run panel keeps the inputs."""
        with self._changing() as session, progress_bar("Running") as progress:
            return RunView(running.run(session, session.feeding_of(inputs, seed, sizes), progress, runtime))

    def profile(
        self,
        inputs: Any = None,
        seed: int = 0,
        sizes: Mapping[str, int] | None = None,
        *,
        optimize: bool = False,
        runtime: str = "onnxruntime",
    ) -> "pd.DataFrame":
        """As `Model.profile`, and colours the diagram by time."""
        with self._changing() as session:
            found = running.profile(session, session.feeding_of(inputs, seed, sizes), optimize, runtime)
            return profile_table(found, "node")

    def blame(self) -> "pd.DataFrame":
        """As `blame()` of the last verification. The diagram and the Blame tab show the worst layers."""
        with self._changing() as session:
            return running.blame(session).blame()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model, or by the suffix the diagram (.svg, .dot), a report (.html) or the code (.py)."""
        with self._changing() as session:
            exports.save(session, Path(os.path.expanduser(path)))

    def __repr__(self) -> str:
        session = self._session
        if not session.is_open:
            return "<Workbench: no model>"
        errors = panels.error_count(session.model)
        taken = len(session.history.since_opening()) - 1
        counts = f"{counted(errors, 'error')}, {counted(taken, 'step')}"
        preview = f"; {session.preview.step.label} is previewed, not applied" if session.preview else ""
        return f"<Workbench on {repr(session.model)[1:-1]}; {counts}{preview}>"

    def _ipython_display_(self) -> None:
        with self._lock:
            show_live(self, snapshot_html(self._session), repr(self))

    def _state(self) -> dict[str, Any]:
        session = self._session
        picture, markups = panels.picture(session)
        state = {"_picture": picture, "_markups": markups, "_selection": panels.selection(session)}
        if self._summarised != (session.revision, session.comparing):
            state["_summary"] = panels.summary(session)
            self._summarised = (session.revision, session.comparing)
        return state

    @contextmanager
    def _changing(self) -> Iterator[Session]:
        with self._lock, self._publishing():
            yield self._session
        self._tidy()

    @contextmanager
    def _publishing(self) -> Iterator[None]:
        """Also what changed before a failure. It precedes the reply, so a notebook saved when idle is up to date."""
        session = self._session
        before = session.revision, session.looks
        try:
            yield
        finally:
            if (session.revision, session.looks) != before:
                self._publish()
                self._refresh_snapshots()

    def _step(self, method: str, /, *arguments: Any, **options: Any) -> None:
        with self._changing() as session:
            session.step(method, *arguments, **options)

    def _tidy(self) -> None:
        with self._lock:
            self._session.collect_garbage()

    def _tidy_when_idle(self) -> None:
        """On a large model, the requests that follow a click should not wait for what nobody sees."""
        if self._idle is not None:
            self._idle.cancel()
        self._idle = threading.Timer(_IDLE_SECONDS, self._tidy)
        self._idle.daemon = True
        self._idle.start()

    def _publish(self) -> None:
        with self.hold_sync():
            for name, value in self._state().items():
                setattr(self, name, value)

    def _refresh_snapshots(self) -> None:
        if is_shown(self) and self._session.preview is None:
            update_static(self, snapshot_html(self._session), repr(self))

    def _handle(self, seen: int | None, name: str, /, **arguments: Any) -> Any:
        if (refusal := self._guard.refusal(name, arguments, seen)) is not None:
            return refusal
        with self._publishing():
            return getattr(self._requests, name)(**arguments)

    def _receive(self, _widget: object, request: dict[str, Any], buffers: list[memoryview]) -> None:
        """While a long request runs, later ones wait behind it: waiting here would keep "stop" out."""
        self._pending.add(request["id"])
        reply = partial(self._reply, request, buffers)
        work = partial(self._answer, reply, request.get("seen"))
        if request["name"] == "pending":
            reply(lambda _: list(self._pending))
        elif request["name"] == "stop":
            reply(self._stop)
        elif request["name"] == "tensor":
            # It may run the model again, and it changes nothing, so no click waits for it.
            fetch = partial(reply, lambda _, **asked: self._requests.tensor(**asked))
            self._fetching.start(fetch, lambda fraction: None)
        elif request.get("stoppable"):
            self._background.start(work, lambda fraction: self.send({"id": request["id"], "progress": fraction}))
        elif self._background.is_busy:
            self._background.start(work)
        else:
            work()

    def _stop(self, _name: str) -> None:
        self._background.stop()
        self._fetching.stop()

    def _reply(self, request: dict[str, Any], buffers: list[memoryview], handle: Callable[..., Any]) -> None:
        try:
            answer(self, request, buffers, handle, reworded)
        finally:
            self._pending.discard(request["id"])

    def _answer(self, reply: Callable[[Callable[..., Any]], None], seen: int | None) -> None:
        with self._lock:
            reply(partial(self._handle, seen))
            if self._session.has_garbage:
                self._tidy_when_idle()


def inspect(source: Any = None, **load_options: Any) -> Workbench:
    """The workbench, on a Model or whatever `gk.load` takes. With no source, it offers upload, paste and examples."""
    return Workbench(source, **load_options)
