"""onnxruntime's execution providers: their names, and what each leaves to the CPU."""

from typing import Any

from graphkit.errors import GraphkitError
from graphkit.messages import listed
from graphkit.runtime.base import Untested
from graphkit.runtime.kernels import onnxruntime_module

_SUFFIX = "ExecutionProvider"
_ALIASES = {"directml": "dml", "trt": "tensorrt"}
# onnxruntime lists only some of those that its build lacks.
_OTHERS = ("CUDA", "Tensorrt", "ROCM", "MIGraphX", "CoreML", "Dml", "QNN", "Xnnpack", "WebGpu")


def installed() -> list[str]:
    return list(onnxruntime_module().get_available_providers())


def short_name(provider: str) -> str:
    return provider.lower().removesuffix(_SUFFIX.lower())


def provider_named(name: str) -> str | None:
    """The full name, whether or not it is installed; None for what is no provider's name."""
    known = [*installed(), *onnxruntime_module().get_all_providers(), *(other + _SUFFIX for other in _OTHERS)]
    short = _ALIASES.get(short_name(name), short_name(name))
    unheard_of = name if name.lower().endswith(_SUFFIX.lower()) else None
    return next((provider for provider in known if short_name(provider) == short), unheard_of)


def require(provider: str) -> None:
    if provider not in installed():
        raise GraphkitError(f"{provider} is not available: this onnxruntime has {listed(installed(), limit=20)}")


def left_to_the_cpu(session: Any, provider: str) -> str:
    """Words for the nodes that the provider did not take; "" if it took all."""
    if not hasattr(session, "get_provider_graph_assignment_info"):
        return f"this release of onnxruntime does not tell which nodes {provider} leaves to the CPU provider"
    parts = session.get_provider_graph_assignment_info()
    left = [node for part in parts if part.ep_name != provider for node in part.get_nodes()]
    if not left:
        return ""
    if all(part.ep_name != provider for part in parts):
        return Untested(f"{provider} takes none of the nodes, so all ran on the CPU provider")
    labels = listed((f"{node.op_type} {node.name!r}" if node.name else node.op_type for node in left), limit=4)
    return f"{provider} leaves {len(left):,} of the nodes to the CPU provider: {labels}"
