"""The parts that a test is given, and the smallest of them: models that bring their inputs."""

import copy
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphkit.display.explorer import Explorer
from graphkit.display.live import show_live
from graphkit.display.static_html import paragraph_html, picture_html, rows_html
from graphkit.draw import printable, value_id
from graphkit.errors import GraphkitError
from graphkit.formats.atomic import replacing
from graphkit.formats.npz import comment_of, write_arrays
from graphkit.messages import counted
from graphkit.model import Model
from graphkit.reducing.cutting import Specimen
from graphkit.reducing.stepping import type_of

_OURS = b"The inputs of a model that graphkit reduced."
_SHOWN_INPUTS = 8


class Part(Model):
    """`inputs` has an array for each input. Whatever runs the part, or a model made of it, takes them by default."""

    def __init__(self, specimen: Specimen) -> None:
        self.inputs: dict[str, Any] = copy.deepcopy(specimen.feeds)  # A test may write into them.
        self.made_up = specimen.made_up
        super().__init__(specimen.document, feeds=self.inputs)


class Reduction(Part):
    """What `reduce` gives. `made_up` names the inputs that are not values of the whole model's run.

    It is `minimal` if leaving out any one node of its main graph ends the failure. `runs` counts the parts tested.
    """

    def __init__(
        self,
        specimen: Specimen,
        *,
        nodes_before: int,
        runs: int,
        minimal: bool,
        failure: str,
        caveats: Sequence[str],
        sources: Sequence[Path],
    ) -> None:
        super().__init__(specimen)
        self.runs, self.minimal, self.failure, self.caveats = runs, minimal, failure, tuple(caveats)
        self._nodes_before, self._sources = nodes_before, sources

    @property
    def summary(self) -> str:
        nodes = [node for graph in self._document.graphs() for node in graph.nodes]
        only = f": {nodes[0].label}" if len(nodes) == 1 else ""
        return f"Reduced {counted(self._nodes_before, 'node')} to {len(nodes):,} in {counted(self.runs, 'run')}{only}."

    def save(self, path: str | os.PathLike[str], *, external_data: bool | None = None) -> None:
        """Writes the model, and its inputs beside it: `bug.onnx` and `bug.inputs.npz`. If one fails, neither is."""
        if not isinstance(path, str | os.PathLike):
            raise GraphkitError(f"save takes a path, not a {type(path).__name__}")
        path = Path(os.path.expanduser(os.fsdecode(path)))
        for source in self._sources:
            with suppress(OSError, ValueError):
                if path.samefile(source):
                    raise GraphkitError(f"{path} holds the whole model, which this part would replace; name another")
        with replacing(inputs_path(path)) as file:
            write_arrays(file, self.inputs, _OURS)
            file.flush()
            super().save(path, external_data=external_data)

    def __repr__(self) -> str:
        return "\n".join(printable(line) for line in (self.summary, self.failure, *self.caveats) if line)

    def _header(self) -> str:
        values = {value.name: value for value in self._analysis.wiring.main.inputs}
        shown = [name for name in self.inputs if name in values][:_SHOWN_INPUTS]
        rows = [
            (name, str(type_of(self.inputs[name])), "made up" if name in self.made_up else "from the run")
            for name in shown
        ]
        items = [value_id(values[name]) for name in shown]
        table = rows_html(("input", "array", "values"), rows, len(self.inputs) - len(rows), items) if rows else ""
        notes = filter(None, (self.failure, *self.caveats))
        return paragraph_html("", lead=self.summary) + "".join(map(paragraph_html, notes)) + table

    def _html(self, explorer: Explorer) -> str:
        return self._header() + picture_html(explorer.drawing.svg)

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {"text/html": self._html(Explorer(self._analysis, self._findings)), "text/plain": repr(self)}

    def _ipython_display_(self) -> None:
        from graphkit.display.widget import Viewer

        explorer = Explorer(self._analysis, self._findings)
        show_live(Viewer(explorer, header=self._header(), static=self._html), self._html(explorer), repr(self))


def inputs_path(path: str | os.PathLike[str]) -> Path:
    """Where the inputs of a reduction that is saved to `path` go. It raises if another's file is there."""
    arrays = Path(path).parent / f"{Path(path).stem}.inputs.npz"
    if os.path.lexists(arrays) and comment_of(arrays) != _OURS:
        raise GraphkitError(f"the inputs would replace {arrays}, which no reduction wrote; name another file")
    return arrays
