"""Which module of the exported network a node came from."""

import re

from graphkit.ir.graph import Node

_DOTTED_MODULE = re.compile(r"[A-Za-z_]\w*(\.\w+)*\.[A-Za-z_]\w*")


def module_path(node: Node) -> str | None:
    """Like "encoder/layer.0"; "" for a node that is named as top-level, and None where the names do not tell."""
    if node.details and (traced := node.detail("scope")):
        return _without_empty_levels(_traced_scope(traced))
    name = node.name or (node.outputs[0] if node.outputs else "")
    scope, slash, _ = name.rpartition("/")
    if slash:
        return _without_empty_levels(scope) if "//" in scope else scope.strip("/")
    if "." in name and len(name) < 200 and _DOTTED_MODULE.fullmatch(name):
        return re.sub(r"\.(?!\d)", "/", name.rpartition(".")[0])
    return None


def _without_empty_levels(scope: str) -> str:
    return "/".join(filter(None, scope.split("/")))


def _traced_scope(scope: str) -> str:
    """Recent TorchScript IR repeats the whole path at each level: __module.a/__module.a.b."""
    levels = scope.split("/")
    outer = ["__module", *levels]
    return "/".join(level.removeprefix(f"{above}.") for level, above in zip(levels, outer, strict=False))
