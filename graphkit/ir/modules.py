"""Which module of the exported network a node says that it came from. `placement` fills in for those that do not."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from graphkit.ir.graph import Node
from graphkit.ir.module_names import (
    class_in_level,
    enclosing_paths,
    module_name,
    path_of,
    plain_name,
    without_called_slices,
)

MODULES = "graphkit.modules"  # The label of the detail in which readers and passes state a node's modules.
NAMESPACE, NAME_SCOPES, CLASS_HIERARCHY = "namespace", "pkg.torch.onnx.name_scopes", "pkg.torch.onnx.class_hierarchy"

_DOTTED_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)*\.[A-Za-z_]\w*")
_IN_DOC = re.compile(rf"^({re.escape(MODULES)}|{NAMESPACE}|scope): (.*)", re.MULTILINE)
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")
_ENDS_WITH_OPERATOR = re.compile(r": (aten\.|prims\.|<built-in )[^/:]*$")
_NO_MODULE = "_empty_nn_module_stack_from_metadata_hook"  # On what torch's own passes add.
_LONGEST_STATEMENT = 8000


class Modules(NamedTuple):
    """A node's innermost module, and the classes of those around it by their paths, where they are known."""

    path: str
    classes: Mapping[str, str]

    @classmethod
    def called(cls, stack: Iterable[tuple[str, str]]) -> "Modules | None":
        """From the calls in progress, outermost first: each module's full dotted name, and its class."""
        stated = {plain_name(name): kind for name, kind in stack}
        classes = dict(zip(without_called_slices(stated), stated.values(), strict=True))
        if not classes or _NO_MODULE in classes:
            return None
        path = path_of(next(reversed(classes), ""), classes)
        around = ((outer, classes.get(module_name(outer))) for outer in enclosing_paths(path))
        return cls(path, {outer: kind for outer, kind in around if kind})

    @property
    def text(self) -> str:
        """Like ": Net/fc: torch.nn.Linear", or "/fc" without classes."""
        if not self.classes:
            return f"/{self.path}"
        levels = ((outer.rpartition("/")[2], self.classes.get(outer, "")) for outer in enclosing_paths(self.path))
        return "/".join(f"{level}: {kind}" for level, kind in levels)


def module_path(node: Node) -> str | None:
    """Like "encoder/layer.0"; "" for a node at the top level, and None where the node does not tell."""
    if node.details and (stated := stated_modules(node)):
        return stated.path
    return path_in_name(node)


def path_in_name(node: Node) -> str | None:
    """What the node's name says, or its first output's if it has none."""
    name = node.name or (node.outputs[0] if node.outputs else "")
    scope, slash, _ = name.rpartition("/")
    if slash:
        return _without_empty_levels(scope) if "//" in scope else scope.strip("/")
    if "." in name and len(name) < 200 and _DOTTED_MODULE.fullmatch(name):
        return re.sub(r"\.(?!\d)", "/", name.rpartition(".")[0])
    return None


def stated_modules(node: Node) -> Modules | None:
    """What the node's details say, whatever its name does."""
    details = dict(node.details)
    if "doc" in details:
        details = dict(_IN_DOC.findall(details["doc"])) | details
    if text := details.get(MODULES):
        return _from_levels(text[:_LONGEST_STATEMENT])
    # The default exporter ends each list with the node itself. What is left is the same for a whole module.
    if (text := details.get(NAMESPACE, "")).startswith(": "):
        return _from_namespace(text.rpartition("/")[0][:_LONGEST_STATEMENT])
    if names := details.get(NAME_SCOPES):
        lists = (names, details.get(CLASS_HIERARCHY, ""))
        return _from_lists(*(items.rpartition(", ")[0][:_LONGEST_STATEMENT] for items in lists))
    if _ENDS_WITH_OPERATOR.search(text):
        return _from_namespace(text.rpartition("/")[0][:_LONGEST_STATEMENT])
    if text:  # Other exporters end it with the module.
        return _from_levels(text[:_LONGEST_STATEMENT])
    return _from_trace(text[:_LONGEST_STATEMENT]) if (text := details.get("scope", "")) else None


def _levels(text: str) -> list[tuple[str, str]]:
    return [(name, kind.strip()) for name, _, kind in (f"{level} ".partition(": ") for level in text.split("/"))]


def _nested(levels: Iterable[tuple[str, str]]) -> Modules:
    """From each level's own name and class. The root has no name."""
    path = ""
    classes: dict[str, str] = {}
    for name, kind in levels:
        path = "/".join(filter(None, (path, name.strip())))
        classes[path] = kind or classes.get(path, "")
    return Modules(path, {outer: kind for outer, kind in classes.items() if kind})


@lru_cache(4096)
def _from_levels(text: str) -> Modules:
    return _nested(_levels(text))


@lru_cache(4096)
def _from_namespace(text: str) -> Modules | None:
    return Modules.called(_levels(text)) if text else None


@lru_cache(4096)
def _from_lists(names_text: str, classes_text: str) -> Modules | None:
    names, classes = (["".join(item) for item in _QUOTED.findall(text)] for text in (names_text, classes_text))
    return Modules.called(zip(names, classes if len(classes) == len(names) else [""] * len(names), strict=True))


@lru_cache(4096)
def _from_trace(scope: str) -> Modules | None:
    """TorchScript has written `Net/Linear[fc]`, `__module.a/__module.a.b` and, when exporting, `Net::/Linear::fc`."""
    levels = scope.split("/")
    if all(level.startswith("__module") for level in levels):
        return Modules.called((level, "") for level in levels)
    if "::" in levels[0]:
        return _nested((name, kind) for kind, _, name in (level.rpartition("::") for level in levels))
    return _nested((level, class_in_level(level)) for level in levels)


def _without_empty_levels(scope: str) -> str:
    return "/".join(filter(None, scope.split("/")))
