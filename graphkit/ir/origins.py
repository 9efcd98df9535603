"""Where a node came from in the program that was exported: its module, and the call stack that made it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from graphkit.ir.graph import Node
from graphkit.ir.module_names import module_name
from graphkit.ir.modules import (
    CLASS_HIERARCHY,
    MODULES,
    NAME_SCOPES,
    NAMESPACE,
    Modules,
    module_path,
    stated_modules,
)
from graphkit.ir.stacks import Frame, authors_frame, read_stack, write_stack

STACK, STACK_TRACE = "graphkit.stack", "pkg.torch.onnx.stack_trace"
_HOLD_A_STACK = (STACK, STACK_TRACE, "source", "doc")
_SAVED_MODULES = re.compile(rf"^({re.escape(MODULES)}|scope): .*", re.MULTILINE)
_FX_NODE, _FX_TARGET = "pkg.torch.onnx.fx_node", re.compile(r"target=(?:torch\.ops\.)?([^\]]+)\]")
_SHORT_LABELS = {_FX_NODE: "operator", "pkg.onnxscript.rewriter.rule_name": "rewritten by"}


@dataclass(frozen=True, slots=True)
class Origin:
    """`path` is as `module_path` gives it. `classes` go by path, "" being the model's. `stack` is outermost first."""

    path: str | None
    classes: Mapping[str, str]
    stack: tuple[Frame, ...]

    @property
    def module(self) -> str | None:
        """PyTorch's name for it, like "layers.0.mlp"."""
        return None if self.path is None else module_name(self.path)

    @property
    def frame(self) -> Frame | None:
        """The line that the model's author would look at."""
        return authors_frame(self.stack, self.classes.values())


def origin_of(node: Node) -> Origin:
    stated = stated_modules(node)
    return Origin(module_path(node), stated.classes if stated else {}, stack_of(node))


def stack_of(node: Node) -> tuple[Frame, ...]:
    if not node.details:
        return ()
    stacks = (read_stack(text) for label in _HOLD_A_STACK if (text := node.detail(label)))
    return next(filter(None, stacks), ())


def origin_details(
    modules: Iterable[tuple[str, str]] = (), stack: str | Iterable[Frame] = ""
) -> tuple[tuple[str, str], ...]:
    """What a reader adds to `Node.details` to state an origin.

    `modules` are the calls in progress, outermost first, as in torch's `nn_module_stack`: each module's full dotted
    name ("" for the model) and its class ("" if unknown). `stack` is frames, or text that `read_stack` reads later.
    """
    called = Modules.called(modules)
    stated = {
        MODULES: called.text if called else "",
        STACK: stack if isinstance(stack, str) else write_stack(stack),
    }
    return tuple((label, text) for label, text in stated.items() if text)


def other_details(node: Node) -> list[tuple[str, str]]:
    """The node's details without those that `origin_of` has read."""
    read = {NAMESPACE, NAME_SCOPES, CLASS_HIERARCHY, MODULES, STACK, STACK_TRACE, "scope"}
    kept = []
    for label, text in node.details:
        if label == "doc":
            text = "" if read_stack(text) else _SAVED_MODULES.sub("", text).strip()
        elif label == _FX_NODE and (target := _FX_TARGET.search(text[:1000])):
            text = target[1]
        if text and label not in read and not (label == "source" and read_stack(text)):
            kept.append((_SHORT_LABELS.get(label, label), text))
    return kept
