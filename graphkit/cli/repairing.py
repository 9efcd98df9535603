"""`graphkit fix` and `graphkit simplify`: change a model, say what changed, verify it and write it."""

from argparse import Namespace
from typing import TYPE_CHECKING, Any

import graphkit as gk
from graphkit.cli.comparing import show_verification
from graphkit.cli.options import (
    FOUND,
    given_flags,
    given_weights,
    load_without_weights,
    refuse_to_replace_a_source,
    run_options,
    status_of,
)
from graphkit.cli.terminal import say, show_findings, with_flags

if TYPE_CHECKING:
    from graphkit.display import VerificationView

_SIMPLIFY, _SET_OPSET, _TO_FLOAT16 = "simplify", "set_opset", "to_float16"


def fix(arguments: Namespace) -> int:
    named = dict(arguments.passes)
    halves = _TO_FLOAT16 in named
    options = run_options(arguments, halves or not arguments.no_verify, "leave out --no-verify")
    refusal = "" if halves else f"a conversion; add --pass {_TO_FLOAT16}"
    conversion = given_flags(arguments, "keep", "float16_ports", "tolerance", refusal=refusal)
    conversion |= named.get(_TO_FLOAT16, {})
    model, settings = _load(arguments)
    fixed = model
    for name, own in arguments.passes:
        if name not in (_SIMPLIFY, _TO_FLOAT16):  # These two need a sound model, so they follow the repairs.
            fixed = _applied(fixed.lower() if name == _SET_OPSET else fixed, name, own)
    fixed = fixed.lower().fix()
    if _SIMPLIFY in named:
        fixed = _applied(fixed, _SIMPLIFY, named[_SIMPLIFY])
    if halves:
        inputs = {name: options[name] for name in ("inputs", "seed", "sizes") if name in options}
        fixed = _applied(fixed, _TO_FLOAT16, inputs | conversion)
    _show_changes(model, fixed, settings, arguments)
    # Any other pass that the user names may be meant to change results, and so may a tolerance of their own.
    may_differ = bool(named.keys() - {_SIMPLIFY, _SET_OPSET, _TO_FLOAT16}) or "tolerance" in conversion
    return _verify_and_write(model, fixed, settings, arguments, options, may_differ=may_differ)


def simplify(arguments: Namespace) -> int:
    options = run_options(arguments, not arguments.no_verify, "leave out --no-verify")
    model, settings = _load(arguments)
    simple = _applied(model.lower(), _SIMPLIFY, given_flags(arguments, "skip"))
    _show_changes(model, simple, settings, arguments)
    return _verify_and_write(model, simple, settings, arguments, options)


def _load(arguments: Namespace) -> tuple["gk.Model", list[str]]:
    """With words for what --input and --weights changed as it was read."""
    refuse_to_replace_a_source(arguments, arguments.output, may_be_the_model=True)
    model = stored = load_without_weights(arguments.file, arguments)
    settings = [f"set {name!r} to {given} [--input]" for name, given in arguments.input]
    if (arrays := given_weights(arguments)) and (model := stored.with_weights(arrays)) is not stored:
        settings.append(f"took weights from {arguments.weights} [--weights]")
    return model, settings


def _applied(model: "gk.Model", name: str, options: dict[str, Any]) -> "gk.Model":
    """A pass that leaves the model as it is may say why, and that is no change."""
    from graphkit.model import document_of

    if document_of(result := model.apply(name, **options)) is not document_of(model):
        return result
    for reason in result.changes[len(model.changes) :]:
        say(f"{with_flags(reason.message)} [{name}]", label="note")
    return model


def _show_changes(model: "gk.Model", changed: "gk.Model", settings: list[str], arguments: Namespace) -> None:
    changes = list(settings)
    if arguments.opset is not None:
        changes.append(f"stated opset {arguments.opset} [--opset]")
    if model.format != changed.format:
        changes.append("converted to an ONNX model")
    changes += [f"{with_flags(change.message)} [{change.pass_name}]" for change in changed.changes]
    if arguments.external_data:
        changes.append("put any large weights in a second file [--external-data]")
    for change in changes:
        say(change, label="changed", tone="note")
    if not changes:
        say("nothing was changed")


def _verified(model: "gk.Model", changed: "gk.Model", options: dict[str, Any]) -> "VerificationView":
    """A model whose float16 was mended is meant to differ from the original, and to match that in float32."""
    from graphkit.model import document_of

    result = gk.verify(model, changed, **options)
    is_converted = any(change.pass_name == _TO_FLOAT16 for change in changed.changes)
    if not (is_converted and result.status == "different" and document_of(model).is_onnx) or "expected" in options:
        return result
    if document_of(widened := model.apply("to_float32")) is document_of(model):
        return result
    say("the outputs differ from the original's own float16, so the first model below is that in float32", label="note")
    return gk.verify(widened, changed, **options)


def _verify_and_write(
    model: "gk.Model",
    changed: "gk.Model",
    settings: list[str],
    arguments: Namespace,
    options: dict[str, Any],
    *,
    may_differ: bool = False,
) -> int:
    left = changed.diagnose()
    say(f"left: {left.summary().lower()}")
    show_findings(left)
    result = None if arguments.no_verify else _verified(model, changed, options)
    if result is None:
        say("--no-verify was given", label="not compared", tone="warning")
    else:
        show_verification(result)
        if settings and not arguments.expected:
            say("both models had what --input and --weights set, so that change is not verified", label="note")
        if result.status == "different" and not may_differ:
            say(f"{arguments.output} was not written; --no-verify writes it all the same")
            return FOUND
    changed.save(arguments.output, external_data=arguments.external_data)
    say(f"wrote {arguments.output}")
    return FOUND if result is not None and result.warning else status_of(left)
