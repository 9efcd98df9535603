"""Where each node of a document came from, as tables and messages give it."""

from dataclasses import replace

from graphkit.ir.graph import Node
from graphkit.ir.modules import module_path, path_in_name
from graphkit.ir.origins import Origin, origin_of
from graphkit.ir.placement import module_paths
from graphkit.ir.wiring import Wiring

_LONGEST_NAME = 200


def placed_origin(wiring: Wiring, node: Node) -> Origin:
    """The node's own stack, and the module that it is shown in."""
    return replace(origin_of(node), path=module_paths(wiring).get(node))


def whereabouts(wiring: Wiring, node: Node) -> str:
    """Like "in layers.3.mlp at model.py:88"; "" if the node's name tells all that is known."""
    origin = placed_origin(wiring, node)
    frame, module = origin.frame, origin.module
    if frame is None and origin.path == path_in_name(node):
        return ""
    parts = [module and f"in {module[-_LONGEST_NAME:]}", f"at {frame.place[-_LONGEST_NAME:]}" if frame else ""]
    return " ".join(filter(None, parts))


def is_placed_by_others(wiring: Wiring, node: Node) -> bool:
    """Whether the node's module was deduced, where the node itself states another or none."""
    stated = module_path(node)
    return module_paths(wiring).get(node) != stated and "/slice(" not in (stated or "")  # That is only renumbered.
