"""What the browser may ask. It names nodes and values by id, since what it shows of a name may be escaped."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from graphkit.display.error_plot import error_plot
from graphkit.display.sections import Json
from graphkit.draw import Group
from graphkit.edits import node_reference
from graphkit.errors import GraphkitError
from graphkit.examples import example
from graphkit.ir import Node, Value
from graphkit.ir.lookup import value_reference
from graphkit.ir.placement import module_paths
from graphkit.messages import counted
from graphkit.rewrite.progress import report_progress
from graphkit.verification.result import sentence
from graphkit.workbench import exports, panels, running
from graphkit.workbench.comparing import Baseline
from graphkit.workbench.explaining import explanation
from graphkit.workbench.feeding import Feeding, input_sizes
from graphkit.workbench.history import Opening
from graphkit.workbench.opening import opening_of_files, opening_of_text, unused_files
from graphkit.workbench.paging import shortened
from graphkit.workbench.replay import Upload
from graphkit.workbench.session import Session
from graphkit.workbench.steps import Proposal
from graphkit.workbench.tabs import TABLES
from graphkit.workbench.transfer import CHUNK_BYTES, Transfers
from graphkit.workbench.typed_inputs import requested_types
from graphkit.workbench.wording import said

_MAX_SHOWN_CODE = 200_000


class Requests:
    """Each public method answers the request of its name, with JSON or bytes. types.d.ts has their types."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._transfers = Transfers()

    # Looking

    def act(self, action: Json) -> None:
        self._session.act(action)

    def search(self, query: str) -> Json:
        return self._session.stage.search(query)

    def tensor(self, item: str, index: str | None, visit: int | None = None) -> Json:
        return self._session.stage.tensor(item, index, visit)

    def table(self, name: str, **paging: Any) -> Json:
        session = self._session
        if name not in session.tables:
            session.tables[name] = TABLES[name](session)
        return session.tables[name].page(selected=session.resolve(session.stage.selected), **paging)

    def overview(self) -> Json | None:
        explorer = self._session.explorer
        return explorer.details(explorer.outline.root.id)

    def findings(self, kind: int, start: int) -> list[Json]:
        return panels.more_findings(self._session, kind, start)

    def passes(self) -> list[Json]:
        return panels.passes(self._session)

    def explain(self, item: str, axis: int | None) -> Json | None:
        """None once a step has removed the value."""
        value = self._session.resolve(item)
        return explanation(self._session.analysis, value, axis) if isinstance(value, Value) else None

    def code(self) -> Json:
        code = self._session.code
        return {"code": code[-_MAX_SHOWN_CODE:], "whole": len(code) <= _MAX_SHOWN_CODE}

    # Steps

    def apply(self, name: str | None, options: Mapping[str, str], preview: bool) -> Json | None:
        """Without a name, every safe repair."""
        typed = {option: _parsed(text) for option, text in options.items() if text.strip()}
        typed = {**self._session.feeding.options, **typed} if name in panels.fed_passes() else typed
        return (
            self._offer(preview, "Fix all", "fix")
            if name is None
            else self._offer(preview, name, "apply", name, **typed)
        )

    def to_float16(self, keep: list[str], preview: bool) -> Json | None:
        """`keep` are the nodes and groups to stay in float32."""
        names = [name for item in keep for name in self._kept_names(item)]
        options = self._session.feeding.options | ({"keep": names} if names else {})
        outcome = self._offer(preview, "to_float16", "apply", "to_float16", **options)
        if outcome and outcome.get("stepped"):
            self._session.explorer.act({"type": "color_by", "value": "dtype"})
        return outcome

    def _kept_names(self, item: str) -> list[str]:
        """A scope goes by its path. Other groups are the diagram's own, so their nodes are listed."""
        outline = self._session.explorer.outline
        if (unit := outline.resolve(item)) is None:
            raise GraphkitError("that node is no longer in the model")
        if isinstance(unit, Group) and unit.kind == "scope" and unit.path:
            nodes, paths = outline.nodes_in(unit), module_paths(outline.analysis.wiring)
            if all(f"{paths[node]}/".startswith(f"{unit.path}/") for node in nodes if node in unit.leaves):
                return [unit.path]
        return [node.name or next(filter(None, node.outputs), node.op) for node in outline.nodes_in(unit)]

    def _offer(self, preview: bool, title: str, method: str, /, *arguments: Any, **options: Any) -> Json | None:
        session = self._session
        proposal = (session.propose if preview else session.step)(method, *arguments, **options)
        if proposal is None:
            reason = sentence(said(session.refusal, 1000).removesuffix("."))
            return {"notice": reason or f"{title} found nothing that it can change."}
        if preview:
            session.show_preview(proposal)
            return None
        return _outcome(proposal)

    def end_preview(self, accept: bool) -> Json | None:
        if (proposal := self._session.preview) is None:
            return None
        if accept:
            self._session.take(proposal)
            return _outcome(proposal)
        self._session.show_preview(None)
        return None

    def lower(self) -> Json:
        return self._step("lower") | {"tab": "counterparts"}

    def set_inputs(self, types: Mapping[str, str], sizes: str = "") -> Json:
        named = {self._value(item).name: text for item, text in types.items()}
        return self._step("with_inputs", requested_types(self._session.analysis, named, sizes))

    def rename(self, item: str, name: str) -> Json:
        if isinstance(self._session.resolve(item), Node):
            return self._step("rename", self._node(item), name, kind="node")
        [old] = self._names([item])
        return self._step("rename", old, name, **({} if old == self._value(item).name else {"kind": "value"}))

    def set_attribute(self, item: str, name: str, text: str | None) -> Json:
        """Without a text, removes the attribute."""
        return self._step("set_attribute", self._node(item), name, None if text is None else _parsed(text))

    def expose(self, items: list[str]) -> Json:
        return self._step("expose", *self._names(items))

    def bypass(self, item: str) -> Json:
        return self._step("bypass", self._node(item))

    def extract(self, inputs: list[str], outputs: list[str]) -> Json:
        return self._step("extract", self._names(inputs), self._names(outputs))

    def move(self, by: int) -> None:
        """Undo and redo count from where the kernel is, so that quick presses add up."""
        self._session.move(by)

    def go_to(self, position: int) -> None:
        self._session.go_to(position)

    def _step(self, method: str, /, *arguments: Any, **options: Any) -> Json:
        return _outcome(self._session.step(method, *arguments, **options))

    def _value(self, item: str) -> Value:
        if not isinstance(value := self._session.resolve(item), Value):
            raise GraphkitError("that value is no longer in the model")
        return value

    def _names(self, items: list[str]) -> list[str]:
        return [value_reference(self._session.analysis.wiring, self._value(item)) for item in items]

    def _node(self, item: str) -> str | int:
        if not isinstance(node := self._session.resolve(item), Node):
            raise GraphkitError("that node is no longer in the model")
        return node_reference(self._session.analysis, node)

    # Comparing and running

    def show_comparison(self, shown: bool) -> None:
        self._session.show_comparison(shown)

    def baseline(self, choice: Baseline) -> None:
        self._session.compare_with(choice)

    def swap(self) -> None:
        self._session.swap()

    def feed_seeded(self, seed: int, sizes: Mapping[str, int]) -> None:
        """`sizes` go by the names that the summary shows."""
        shown = {name: shortened(name) for name in input_sizes(self._session.analysis)}
        self._feed(Feeding(None, seed, {name: sizes[text] for name, text in shown.items() if text in sizes}))

    def feed_from(self, path: str = "", ticket: str = "") -> None:
        """With neither a path nor an upload, goes back to seeded inputs."""
        self._feed(Feeding(Upload(self._transfers.files(ticket)[0]) if ticket else path.strip() or None))

    def _feed(self, feeding: Feeding) -> None:
        self._session.feeding = feeding
        self._session.revise()

    def run(self) -> Json:
        running.run(self._session, self._session.feeding, report_progress)
        return {"tab": "statistics"}

    def profile(self, optimize: bool) -> Json:
        running.profile(self._session, self._session.feeding, optimize)
        return {"tab": "time"}

    def verify(self) -> None:
        if not self._session.has_baseline and self._session.preview is None:
            raise GraphkitError("there is nothing to verify against: take a step, or use Compare, first")
        running.verify(self._session, **self._session.feeding.options)

    def blame(self) -> Json:
        running.blame(self._session)
        return {"tab": "blame"}

    def error_plot(self) -> str:
        errors = self._session.readings.errors
        return error_plot(errors) if errors else ""

    def try_in_runtime(self) -> None:
        self._session.try_in_runtime()

    # Files

    def open(self, kind: str, source: str, compare: bool, init_net: str = "") -> Json:
        """`source` is an example's name, a path, or the ticket of uploaded files or pasted text."""
        opening = self._opening(kind, source, init_net)
        if compare:
            self._session.compare_with("other", opening)
        else:
            self._session.open(opening)
        first = (self._session.before.other if compare else None) or self._session.lineage
        return {"notice": unused_files(self._transfers.files(source), first.steps[0]) if kind == "upload" else ""}

    def _opening(self, kind: str, source: str, init_net: str) -> Opening:
        if kind == "example":
            return Opening(example(source))
        if kind == "path":
            return Opening(_typed_path(source), {"init_net": _typed_path(init_net)} if init_net.strip() else {})
        files = self._transfers.files(source)
        if kind == "paste":
            text = files[0].read_text(encoding="utf-8", errors="replace")
            self._transfers.discard(source)
            return opening_of_text(text)
        return opening_of_files(files)

    def choose_graph(self, index: int) -> None:
        self._session.choose_graph(index)

    def start_upload(self) -> Json:
        return {"ticket": self._transfers.create(), "chunk": CHUNK_BYTES}

    def upload(self, ticket: str, name: str, data: bytes = b"") -> None:
        self._transfers.append(ticket, name, data)

    def save(self, path: str, replace: bool, kind: exports.Kind | None = None) -> Json:
        session = self._session
        session.require_no_preview()
        target = exports.named_for(session, path, kind)
        if not replace and (warning := exports.overwrite_warning(session, target)):
            return {"exists": True, "warning": said(warning)}
        was_source = exports.save(session, target)
        return {"notice": f"Saved {shortened(str(target))}.{' It replaces the original: see Code.' * was_source}"}

    def start_download(self, name: str, kind: exports.Kind | None = None) -> Json:
        """A model of over 2 GB comes as two files."""
        named, ticket = exports.named_for(self._session, name, kind), self._transfers.create()
        exports.export(self._session, self._transfers.file(ticket, named.name))
        files = [{"name": file.name, "size": file.stat().st_size} for file in self._transfers.files(ticket)]
        return {"ticket": ticket, "files": files}

    def download(self, ticket: str, name: str, offset: int) -> bytes:
        return self._transfers.read(ticket, name, offset)

    def end_download(self, ticket: str) -> None:
        self._transfers.discard(ticket)


def _outcome(taken: Proposal | None) -> Json:
    if taken is None:
        return {"notice": "That changed nothing."}
    errors = panels.error_count(taken.model)
    left = f"{counted(errors, 'error')} left." if errors else "No errors."
    return {"notice": f"{shortened(taken.step.label, 120)}: done. {left}", "stepped": True}


def _typed_path(text: str) -> Path:
    """A path that is copied from code or from a file manager comes in quotes."""
    path = text.strip()
    if len(path) > 1 and path[0] == path[-1] in "'\"":
        path = path[1:-1]
    if not path or re.match(r"\w{2,}://", path):
        raise GraphkitError("give the path of a file on the kernel's machine; graphkit downloads nothing")
    return Path(path)


def _parsed(text: str) -> Any:
    """What was typed into a field: a Python literal if it is one, else the text itself."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
