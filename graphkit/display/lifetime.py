"""How long a widget lives: while Python refers to it or an output shows it.

ipywidgets keeps every widget until it is closed, and with it a model. A browser does not say when an output is gone,
but the kernel sees the two usual causes: the cell runs again, or `clear_output` is called.
"""

import gc
import weakref
from dataclasses import dataclass
from functools import cache
from typing import Any

import anywidget
import ipywidgets
import traitlets
from ipywidgets.widgets.widget import _instances

_kept_for_good: set[Any] = set()


class CollectableWidget(anywidget.AnyWidget):
    """A widget that ipywidgets and the comm refer to only weakly. It closes when it is collected."""

    _static = traitlets.Dict().tag(sync=True)  # Set by live.py once the static form changes.

    def __init__(self, **traits: Any) -> None:
        super().__init__(**traits)
        _instances[self.model_id] = weakref.proxy(self)
        handler = weakref.WeakMethod(self._handle_msg)
        self.comm.on_msg(lambda message: (handle := handler()) and handle(message))
        weakref.finalize(self, self.layout.close).atexit = False

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """Whoever asks shows the widget where we cannot follow it."""
        _kept_for_good.add(self)
        return super()._repr_mimebundle_(**options)

    def close(self) -> None:
        _kept_for_good.discard(self)
        super().close()


@dataclass(eq=False)
class _Shown:
    widget: Any
    place: object
    is_expiring: bool = False


class Screen:
    """The widgets that a kernel's outputs show."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._shown: list[_Shown] = []
        self._results: dict[object, int] = {}
        self._has_garbage = False
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def keep(self, widget: Any) -> None:
        """Call when the widget has just been displayed."""
        publisher = self._shell.display_pub
        if not hasattr(publisher, "unregister_hook") or not hasattr(self._shell, "get_parent"):
            _kept_for_good.add(widget)
            return
        publisher.unregister_hook(self._on_output)
        publisher.register_hook(self._on_output)  # Each thread has its own hooks.
        self._shown.append(_Shown(widget, self._place()))

    def _place(self) -> object:
        """Where output now goes: the Output widgets that capture it, else the cell, else the request."""
        request = self._shell.get_parent()
        request_id = request.get("header", {}).get("msg_id")
        outputs = {key: one for key, one in list(_instances.items()) if issubclass(type(one), ipywidgets.Output)}
        capturing = frozenset(key for key, output in outputs.items() if output.msg_id == request_id)
        return capturing or request.get("metadata", {}).get("cellId") or request_id

    def _on_output(self, message: dict[str, Any]) -> dict[str, Any]:
        kind = message["msg_type"]
        if kind == "clear_output":
            self._expire(self._place())
        # With wait=True, the old output stays until the next one comes.
        is_due = kind == "display_data" or (kind == "clear_output" and not message["content"]["wait"])
        if is_due and any(shown.is_expiring for shown in self._shown):
            self._release(self._place())
            self._collect()
        return message

    def _expire(self, place: object) -> None:
        for shown in self._shown:
            shown.is_expiring |= shown.place == place

    def _release(self, place: object) -> None:
        for shown in [shown for shown in self._shown if shown.is_expiring and shown.place == place]:
            self._shown.remove(shown)
            self._has_garbage = True

    def _collect(self) -> None:
        """A widget and an analysis are full of cycles, and the collector does not know how much they weigh."""
        if self._has_garbage:
            self._has_garbage = False
            gc.collect()

    def _before_cell(self, info: Any) -> None:
        if info.cell_id is None:
            return
        self._expire(info.cell_id)
        self._release(info.cell_id)
        # IPython keeps each cell's last value, here under a number that the notebook no longer shows.
        if (number := self._results.pop(info.cell_id, None)) is not None:
            self._shell.history_manager.output_hist.pop(number, None)
            for names in (self._shell.user_ns, self._shell.user_ns_hidden):
                names.pop(f"_{number}", None)

    def _after_cell(self, result: Any) -> None:
        if result is not None and type(result.result).__module__.partition(".")[0] == "graphkit":
            cell = result.info.cell_id
            if result.execution_count is not None and any(shown.place == cell for shown in self._shown):
                self._results[cell] = result.execution_count
        self._collect()


screen_of = cache(Screen)
