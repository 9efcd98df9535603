"""The checks that torch.export leaves in a program. ONNX cannot raise, so each is decided now or left out."""

from typing import Any

from graphkit.ir import Fact, Node
from graphkit.lower import Builder, Wire, condition
from graphkit.lower.aten.control import raise_exception
from graphkit.lower.aten.operands import Ignored, dtype_of
from graphkit.lower.aten.rules import aten
from graphkit.lower.aten.state import report_once

_LEFT_OUT = "ONNX cannot raise an exception, so the check is left out"


@aten("_assert_scalar", "_assert_async", "torch::_assert", "torch::_check")
def assert_true(b: Builder, node: Node, test: Any, message: Any = "") -> tuple[None]:
    known = condition(b, test).numbers
    if known is None:
        report_once(b, "dropped-check", _LEFT_OUT, "note")
    elif not known[0]:
        raise_exception(b, node, message)
    return (None,)


@aten("sym_constrain_range", "sym_constrain_range_for_size")
def constrain_range(b: Builder, node: Node, size: Ignored, min: Any = None, max: Any = None) -> tuple[None]:
    if min is not None or max is not None:
        report_once(b, "dropped-check", _LEFT_OUT, "note")
    return (None,)


@aten("_assert_tensor_metadata")
def assert_metadata(
    b: Builder,
    node: Node,
    x: Wire,
    size: Any = None,
    stride: Ignored = None,
    dtype: Any = None,
    device: Ignored = None,
    layout: Ignored = None,
) -> tuple[None]:
    """Export puts one before each cast, to say what it saw."""
    shape = tuple(item if isinstance(item, int) else None for item in size) if isinstance(size, list) else None
    wanted, found = Fact(dtype_of(dtype), shape), x.fact
    is_static = found.shape is not None and all(isinstance(length, int) for length in found.shape)
    fits = not is_static or wanted.admits(tuple(length for length in found.shape or () if isinstance(length, int)))
    if not fits or len({wanted.dtype, found.dtype} - {None}) > 1:
        raise_exception(b, node, f"the tensor has to be {wanted}, and is {found}")
    return (None,)
