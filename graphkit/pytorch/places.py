"""In which modules, and at which of the user's lines, a running module is. The Python stack tells, without hooks."""

import linecache
import sys
from collections import defaultdict
from functools import cache
from types import FrameType
from typing import Any

import torch

from graphkit.blame.recording import Place
from graphkit.ir.module_names import plain_name
from graphkit.ir.stacks import Frame, authors_frame, read_stack

_OWN_FOLDER = __file__.removesuffix("places.py")
_ENTRIES = ("forward", "_call_impl")


class Locator:
    def __init__(self, root: Any) -> None:
        linecache.checkcache()  # The user may have edited and reloaded a file.
        self._root = root
        self._names: dict[int, list[str]] = defaultdict(list)
        self._parts: dict[str, Any] = {}
        for name, part in root.named_modules(remove_duplicate=False):
            if "parametrizations" not in name.split("."):  # Those only compute their owner's weight.
                self._names[id(part)].append(plain_name(name))
                self._parts[plain_name(name)] = part
        self._users_line = cache(authors_frame)
        self._statements = cache(_statements)

    def here(self) -> tuple[Place, ...]:
        """The calls in progress, outermost first. Each has the user's line that leads on from it."""
        calls, stack = [("", self._root)], list[Frame]()
        ends: list[int] = []
        stated: tuple[Place, ...] = ()
        for frame in self._frames():
            code = frame.f_code
            part = frame.f_locals.get(code.co_varnames[0]) if code.co_name in _ENTRIES and code.co_argcount else None
            is_branch = all(isinstance(one, torch.fx.GraphModule) for one in (part, calls[-1][1]))
            if id(part) in self._names and part is not calls[-1][1] and not is_branch:
                calls.append((self._name_under(calls[-1][0], part), part))
                ends.append(len(stack))
                stated = ()
            if isinstance(part, torch.fx.GraphModule) and code.co_name == "forward":
                stated = self._stated(calls[-1][0], self._statements(part).get(frame.f_lineno)) or stated
                continue
            text = linecache.getline(code.co_filename, frame.f_lineno).strip()
            stack.append(Frame(code.co_filename, frame.f_lineno, code.co_name, text))
        places = tuple(
            Place(name, _kind(part), self._users_line(tuple(stack[:end])), isinstance(part, torch.jit.ScriptModule))
            for (name, part), end in zip(calls, [*ends, len(stack)], strict=True)
        )
        return (*(place for place in places if place.module != stated[0].module), *stated) if stated else places

    def is_in_forward(self) -> bool:
        """Whether a `forward` itself has called torch, and not a helper of it."""
        outside = [one for one in self._frames() if one.f_globals.get("__name__", "").partition(".")[0] != "torch"]
        return bool(outside) and outside[-1].f_code.co_name == "forward"

    def kinds(self) -> dict[str, str]:
        """Each submodule's class."""
        return {name: _kind(part) for name, part in self._parts.items()}

    def _frames(self) -> list[FrameType]:
        """From the call of the root inwards."""
        frames, frame = list[FrameType](), sys._getframe()
        while frame.f_back and not (
            frame.f_code.co_name == "call" and frame.f_code.co_filename.startswith(_OWN_FOLDER)
        ):
            frames += [] if frame.f_code.co_filename.startswith(_OWN_FOLDER) else [frame]
            frame = frame.f_back
        return frames[::-1]

    def _name_under(self, caller: str, part: Any) -> str:
        """A shared module has several names."""
        names = self._names[id(part)]
        return next((name for name in names if name.startswith(f"{caller}.")), names[0])

    def _stated(self, prefix: str, node: Any) -> tuple[Place, ...]:
        """A graph's node remembers the modules and the stack that it was traced in."""
        modules = list(node.meta.get("nn_module_stack", {}).values()) if node else []
        stack = read_stack(node.meta.get("stack_trace") or "") if node else ()
        line = self._users_line(stack)
        names = [plain_name(f"{prefix}.{plain_name(name)}") for name, _ in modules]
        kinds = [getattr(kind, "__name__", str(kind)).rpartition(".")[2] for _, kind in modules]
        return tuple(Place(name, kind, line) for name, kind in zip(names, kinds, strict=True))


def _kind(part: Any) -> str:
    return str(part.original_name if isinstance(part, torch.jit.ScriptModule) else type(part).__name__)


def _statements(part: Any) -> dict[int, Any]:
    """By the number of a line of generated code, the node that it computes."""
    nodes = {node.name: node for node in part.graph.nodes}
    names = (line.partition("=")[0].partition(":")[0].strip() for line in part.code.splitlines())
    return {number: nodes[name] for number, name in enumerate(names, 1) if name in nodes}
