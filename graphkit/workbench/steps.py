"""Working out a step: a call of one of Model's methods, with its label in the history and its code."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from graphkit.messages import listed
from graphkit.model import Model, analysis_of, findings_of
from graphkit.workbench.checkpoint import Checkpoint
from graphkit.workbench.comparing import Lineage
from graphkit.workbench.history import HistoryStep, Opening
from graphkit.workbench.opening import opened, opening_statement
from graphkit.workbench.replay import statement
from graphkit.workbench.results import RunReport
from graphkit.workbench.sources import sources_of


@dataclass(slots=True)
class Proposal:
    """A step that has been worked out and not yet taken. `model` still has its caches."""

    model: Model
    step: HistoryStep
    verified: RunReport | None = None

    def is_call(self, method: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> bool:
        """Code with a comment stands for an argument that it could not write out, and so says too little."""
        code = self.step.statement
        return not code.startswith("#") and code == statement(f"model.{method}", arguments, options)


def first_step(opening: Opening, target: str = "model") -> tuple[Model, HistoryStep]:
    model, step = opened(opening)
    findings_of(model)
    assert step.opening is not None
    source, init_net = step.opening.source, step.opening.options.get("init_net")
    sources = sources_of(source, init_net, analysis_of(model).document, uploaded=opening.uploaded)
    return model, replace(step, statement=opening_statement(opening, target), target=target, sources=sources)


def proposal_of(lineage: Lineage, method: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Proposal | str:
    """Calls a method of the model, and records that very call as code. If it changed nothing, its reason or ""."""
    model = lineage.model
    result: Model = getattr(model, method)(*arguments, **options)
    changes = tuple(change.message for change in result.changes[len(model.changes) :])
    if analysis_of(result).document is analysis_of(model).document:
        return " ".join(changes)
    findings_of(result)
    label, code = _LABELS[method](*arguments, **options), statement(f"model.{method}", arguments, options)
    return Proposal(result, HistoryStep(label, Checkpoint(result, lineage.steps[-1].result), code, changes))


def _pass(name: str, /, **options: Any) -> str:
    settings = ", ".join(f"{option}={_setting(value)}" for option, value in options.items())
    return f"{name} ({settings})" if settings else name


def _setting(value: Any) -> str:
    """Arrays would fill the list."""
    return text if "array(" not in (text := repr(value)) and "\n" not in text else "…"


def _node(reference: str | int) -> str:
    return reference if isinstance(reference, str) else f"node {reference}"


def _names(names: Iterable[str]) -> str:
    return listed(map(str, names), limit=3)


def _new_inputs(types: Mapping[str, Any]) -> str:
    sizes = [f"{name} to {size}" for name, size in types.items() if isinstance(size, int)]
    typed = [name for name, given in types.items() if not isinstance(given, int)]
    return f"Set {listed([f'the type of {_names(typed)}'] * bool(typed) + sizes, limit=4)}"


# Each takes the arguments of its method.
_LABELS: dict[str, Callable[..., str]] = {
    "apply": _pass,
    "fix": lambda: "Fix all",
    "lower": lambda: "Convert to ONNX",
    "with_inputs": _new_inputs,
    "with_weights": lambda arrays, retype=False: f"Set the numbers of {_names(arrays)}",
    "rename": lambda old, new, kind=None: f"Rename {_node(old)} to {new}",
    "set_attribute": lambda node, name, value: f"{'Remove' if value is None else 'Set'} {name} of {_node(node)}",
    "expose": lambda *values: f"Expose {_names(values)}",
    "bypass": lambda node: f"Bypass {_node(node)}",
    "extract": lambda inputs, outputs: f"Extract {_names(outputs)}",
}
