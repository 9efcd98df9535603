"""A live PyTorch module as the judge of its export. Importing this package imports no torch; `verdict` does."""

import sys
from typing import Any

from graphkit.errors import GraphkitError


def judge_and_export(first: Any, second: Any, *, has_expected: bool) -> tuple[Any, Any] | None:
    """The two in that order, if PyTorch can run either. Of two such, one that is no graph itself is the judge."""
    ranks = _rank(first), _rank(second)
    if min(ranks) == _EAGER:
        raise GraphkitError("both are PyTorch modules; export one, with torch.onnx.export or torch.export.export")
    if has_expected and _EAGER in ranks:
        raise GraphkitError("the module gives the outputs to match, so leave out expected=")
    if has_expected or max(ranks) == _OTHER:
        return None
    return (first, second) if ranks[0] >= ranks[1] else (second, first)


_OTHER, _GRAPH, _EAGER = range(3)


def _rank(item: Any) -> int:
    """Whoever holds a torch object has imported torch."""
    torch = sys.modules.get("torch")
    if not (torch and hasattr(torch, "nn")):
        return _OTHER
    if isinstance(item, torch.jit.ScriptModule | torch.fx.GraphModule | torch.export.ExportedProgram):
        return _GRAPH
    return _EAGER if isinstance(item, torch.nn.Module) else _OTHER
