"""Opening a source as the first step of a history."""

import re
from pathlib import Path

from graphkit.errors import GraphkitError
from graphkit.formats.loading import path_of
from graphkit.formats.registry import formats
from graphkit.messages import listed
from graphkit.model import Model, analysis_of, load, recipe_of, without_caches
from graphkit.workbench.checkpoint import Checkpoint
from graphkit.workbench.history import HistoryStep, Opening
from graphkit.workbench.replay import Upload, statement
from graphkit.workbench.wording import said

_NET_SUFFIXES = (".pb", ".pbtxt", ".prototxt")
_PREDICTS = re.compile("predict|deploy", re.IGNORECASE)


def name_of(model: Model) -> str:
    return analysis_of(model).document.name or "untitled"


def opening_of_text(text: str) -> Opening:
    """What is pasted is content, even if it could be a file's name."""
    return Opening(text.encode() if path_of(text) else text)


def opening_of_files(files: list[Path]) -> Opening:
    """Finds the model among the files chosen together, and its Caffe2 init net. The rest may be external data."""
    by_size = sorted(files, key=lambda path: path.stat().st_size)
    suffixes = {suffix for format in formats() for suffix in format.suffixes}
    models = [path for path in by_size if path.suffix.lower() in suffixes] or by_size
    if onnx_files := [path for path in models if path.suffix.lower() == ".onnx"]:
        if len(onnx_files) > 1:
            raise GraphkitError("choose one model at a time, with its external data or its init net")
        return Opening(onnx_files[0], uploaded=True)
    nets = [path for path in models if path.suffix.lower() in _NET_SUFFIXES]
    if len(nets) < 2:
        return Opening((nets or models)[0], uploaded=True)
    # Nets often come both binary and as text. The init net is the largest, unless a name tells.
    predict_net = min(nets, key=lambda path: ("init" in path.name.lower(), not _PREDICTS.search(path.name)))
    others = [path for path in nets if path != predict_net and path.stem != predict_net.stem]
    init_net = max(
        others, key=lambda path: ("init" in path.name.lower(), path.suffix == ".pb", nets.index(path)), default=None
    )
    return Opening(predict_net, {"init_net": init_net} if init_net else {}, uploaded=True)


def unused_files(files: list[Path], step: HistoryStep) -> str:
    """Words for the chosen files that the opening did not read, or ""."""
    used = [source.name for source in step.sources]
    unused = [path.name for path in files if path.name not in used]
    return said(f"Opened {listed(used, limit=3)}. Not used: {listed(unused, limit=9)}.") if unused else ""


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
    recipe = recipe_of(opening.source)
    if recipe is not None and recipe.function == "load":
        return Opening(recipe.argument, {**recipe.options, **opening.options})
    return Opening(without_caches(opening.source), opening.options)


def opening_statement(opening: Opening, target: str = "model") -> str:
    source, options = opening.source, opening.options
    if opening.uploaded:
        files = {key: Upload(value) if isinstance(value, Path) else value for key, value in options.items()}
        return statement("gk.load", [Upload(source)], files, target)
    if not isinstance(source, Model):
        return statement("gk.load", [source], options, target)
    recipe = recipe_of(source)
    if recipe is None:
        receiver = "gk.inspect" if target == "model" else "compare"
        lines = [f"# `{target}` starts as the model that was passed to {receiver}."]
    else:
        lines = [statement(f"gk.{recipe.function}", [recipe.argument], recipe.options, target)]
    for option in ("inputs", "weights"):
        if options.get(option) is not None:
            lines.append(statement(f"{target}.with_{option}", [options[option]], target=target))
    return "\n".join(lines)
