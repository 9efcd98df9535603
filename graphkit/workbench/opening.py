"""Opening a source as the first step of a history."""

from pathlib import Path

from graphkit.model import Model, analysis_of, load, origin_of, without_caches
from graphkit.workbench.checkpoint import Checkpoint
from graphkit.workbench.history import HistoryStep, Opening
from graphkit.workbench.replay import Upload, statement


def name_of(model: Model) -> str:
    return analysis_of(model).document.name or "untitled"


def opened(opening: Opening) -> tuple[Model, HistoryStep]:
    model = load(opening.source, **opening.options)
    label = f"Open {name_of(model)}"
    if opening.options.get("graph"):
        label += f", graph {opening.options['graph'] + 1}"
    return model, HistoryStep(label, Checkpoint(model), opening_statement(opening), opening=_reopenable(opening))


def _reopenable(opening: Opening) -> Opening:
    """A Model is replaced by what it was loaded from, where that is known, and is never kept with its caches."""
    if not isinstance(opening.source, Model):
        return opening
    origin = origin_of(opening.source)
    if origin is not None and origin[0] == "load":
        return Opening(origin[1], {**origin[2], **opening.options})
    return Opening(without_caches(opening.source), opening.options)


def opening_statement(opening: Opening, target: str = "model") -> str:
    source, options = opening.source, opening.options
    if opening.uploaded:
        files = {key: Upload(value) if isinstance(value, Path) else value for key, value in options.items()}
        return statement("gk.load", [Upload(source)], files, target)
    if not isinstance(source, Model):
        return statement("gk.load", [source], options, target)
    origin = origin_of(source)
    if origin is None:
        receiver = "gk.inspect" if target == "model" else "compare"
        lines = [f"# `{target}` starts as the model that was passed to {receiver}."]
    else:
        lines = [statement(f"gk.{origin[0]}", [origin[1]], origin[2], target)]
    for option in ("inputs", "weights"):
        if options.get(option) is not None:
            lines.append(statement(f"{target}.with_{option}", [options[option]], target=target))
    return "\n".join(lines)
