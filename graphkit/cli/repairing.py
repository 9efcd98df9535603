"""`graphkit fix` and `graphkit simplify`: change a model, say what changed, verify it and write it."""

from argparse import Namespace
from typing import Any

import graphkit as gk
from graphkit.cli.comparing import show_verification
from graphkit.cli.options import FOUND, given_flags, load, run_options, status_of
from graphkit.cli.terminal import say, show_findings, with_flags
from graphkit.messages import counted

_SIMPLIFY, _SET_OPSET, _TO_FLOAT16 = "simplify", "set_opset", "to_float16"


def fix(arguments: Namespace) -> int:
    named = dict(arguments.passes)
    halves = _TO_FLOAT16 in named
    options = run_options(arguments, halves or not arguments.no_verify, "leave out --no-verify")
    refusal = "" if halves else f"a conversion; add --pass {_TO_FLOAT16}"
    conversion = given_flags(arguments, "keep", "float16_ports", "tolerance", refusal=refusal)
    conversion |= named.get(_TO_FLOAT16, {})
    model = fixed = load(arguments.file, arguments)
    for name, own in arguments.passes:
        if name not in (_SIMPLIFY, _TO_FLOAT16):  # These two need a sound model, so they follow the repairs.
            fixed = (fixed.lower() if name == _SET_OPSET else fixed).apply(name, **own)
    fixed = fixed.lower().fix()
    if _SIMPLIFY in named:
        fixed = fixed.apply(_SIMPLIFY, **named[_SIMPLIFY])
    if halves:
        inputs = {name: options[name] for name in ("inputs", "seed", "sizes") if name in options}
        fixed = fixed.apply(_TO_FLOAT16, **(inputs | conversion))
    _show_changes(model, fixed, arguments)
    # Any other pass that the user names may be meant to change results, and so may a tolerance of their own.
    may_differ = bool(named.keys() - {_SIMPLIFY, _SET_OPSET, _TO_FLOAT16}) or "tolerance" in conversion
    return _verify_and_write(model, fixed, arguments, options, may_differ=may_differ)


def simplify(arguments: Namespace) -> int:
    options = run_options(arguments, not arguments.no_verify, "leave out --no-verify")
    model = load(arguments.file, arguments)
    lowered = model.lower()
    simple = lowered.apply(_SIMPLIFY, **given_flags(arguments, "skip"))
    _show_changes(model, simple, arguments)
    say(f"{counted(len(lowered.nodes()), 'node')} before, {len(simple.nodes()):,} after")
    return _verify_and_write(model, simple, arguments, options)


def _show_changes(model: "gk.Model", changed: "gk.Model", arguments: Namespace) -> None:
    changes = [f"set {name!r} to {given} [--input]" for name, given in arguments.input]
    if arguments.opset is not None:
        changes.append(f"stated opset {arguments.opset} [--opset]")
    if arguments.weights is not None:
        changes.append(f"took weights from {arguments.weights} [--weights]")
    if model.format != changed.format:
        changes.append("converted to an ONNX model")
    changes += [f"{with_flags(change.message)} [{change.pass_name}]" for change in changed.changes]
    if arguments.external_data:
        changes.append("put the large weights in a second file [--external-data]")
    for change in changes:
        say(change, label="changed", tone="note")
    if not changes:
        say("nothing was changed")


def _verify_and_write(
    model: "gk.Model", changed: "gk.Model", arguments: Namespace, options: dict[str, Any], *, may_differ: bool = False
) -> int:
    left = changed.diagnose()
    say(f"left: {left.summary().lower()}")
    show_findings(left)
    result = None if arguments.no_verify else gk.verify(model, changed, **options)
    if result is None:
        say("--no-verify was given", label="not compared", tone="warning")
    else:
        show_verification(result)
        if (arguments.input or arguments.weights) and not arguments.expected:
            say("both models had what --input and --weights set, so that change is not verified", label="note")
        if result.status == "different" and not may_differ:
            say(f"{arguments.output} was not written; --no-verify writes it all the same")
            return FOUND
    changed.save(arguments.output, external_data=arguments.external_data)
    say(f"wrote {arguments.output}")
    return FOUND if result is not None and result.warning else status_of(left)
