"""Writing the model, its picture, a report or the code to a file."""

import os
from pathlib import Path
from typing import Literal, TypeAlias

import onnx

from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.errors import GraphkitError
from graphkit.formats import ONNX_FORMAT, writer_for
from graphkit.formats.atomic import target_of, write_atomically
from graphkit.model import analysis_of, load
from graphkit.workbench.report import session_report
from graphkit.workbench.session import Session
from graphkit.workbench.sources import sources_of

Kind: TypeAlias = Literal["model", "report", "picture", "dot", "code"]

_SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "model": (".onnx", ".pb"),
    "report": (".html", ".htm"),
    "picture": (".svg",),
    "dot": (".dot", ".gv"),
    "code": (".py",),
}


def kind_of(path: Path) -> Kind:
    """Any suffix that is not listed means the model."""
    return next((kind for kind, suffixes in _SUFFIXES.items() if path.suffix.lower() in suffixes), "model")


def named_for(session: Session, name: str, kind: Kind | None) -> Path:
    """A name gets its kind's suffix unless it has one, so that no file holds something else than its name says."""
    path = Path(os.path.expanduser(name.strip()))
    if path.name in ("", "..") or name.strip().endswith(("/", os.sep)):
        raise GraphkitError(f"{name!r} is no name for a file")
    suffix = path.suffix.lower()
    if kind is None or suffix in _SUFFIXES[kind] or (kind == "model" and _holds_models(session, path)):
        return path
    return path.with_name(path.name.removesuffix(".") + _SUFFIXES[kind][0])


def _holds_models(session: Session, path: Path) -> bool:
    is_encoding = onnx.serialization.registry.get_format_from_file_extension(path.suffix.lower()) is not None
    return is_encoding or writer_for(path, session.analysis.document.dialect) is not ONNX_FORMAT


def overwrite_warning(session: Session, path: Path) -> str:
    """What writing to the path would replace, or ""."""
    if not target_of(path).exists():
        return ""
    opened = [("This", session.history.since_opening()[0])]
    opened += [("The compared", session.before.other.steps[0])] if session.before.other else []
    for whose, step in opened:
        if any(source.is_at(path) and not source.change for source in step.sources):
            return f"{whose} model was opened from {path.name}. Replacing it loses the original, which the code needs."
    return f"{path.name} exists."


def export(session: Session, path: Path) -> None:
    """The suffix decides what is written."""
    session.require_no_preview()
    match kind_of(path):
        case "picture":
            text = _shown(session).drawing.svg
        case "dot":
            text = _shown(session).drawing.dot
        case "report":
            text = session_report(session)
        case "code":
            text = session.code
        case "model":
            session.model.save(path)
            return
    write_atomically(path, text.encode())


def save(session: Session, path: Path) -> bool:
    """Exports to a file that stays, and says whether that was the model's source. The code then starts from it."""
    steps = session.history.since_opening()
    replaces_source = any(source.is_at(path) for source in steps[0].sources)
    export(session, path)
    # A graph of another dialect is converted on the way, and a text encoding need not come back the same.
    if replaces_source and kind_of(path) == "model" and steps[-1].result.is_onnx and path.suffix in _SUFFIXES["model"]:
        steps[-1].saved.append(sources_of(path, None, analysis_of(load(path)).document))
    session.revise()
    return replaces_source


def _shown(session: Session) -> Explorer:
    stage = session.stage
    if isinstance(stage, ComparisonExplorer):
        return stage.overlaid if stage.mode == "overlay" else stage.after
    return stage
