"""Constant grids and masks that the file has no room for in their own dtype."""

import numpy as np

from graphkit.ir import Node, dtypes
from graphkit.ops.traits import REARRANGING
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site

_STEPS = (*sorted(REARRANGING - {"Identity"}), "Concat", "Cast", "Where", "Trilu", "Add", "Sub", "Mul", "Div")
_NARROW = ("uint8", "int8", "int16", "float16", "int32")


@rule(*_STEPS, order=-2)
def fold_into_cast(node: Node, site: Site) -> str | None:
    """Replaces several nodes that compute a constant too large to store by a Cast of the same numbers, where a
    narrower dtype holds them exactly."""
    # That is where `fold_constants` leaves what it could not store.
    tensor = site.recall(site.value(node.outputs[0]))
    if tensor is None or not any(site.private_source(name, *_STEPS) for name in node.inputs):
        return None
    array = tensor.numpy()
    for dtype in (dtype for dtype in _NARROW if np.dtype(dtype).itemsize < array.itemsize):
        with np.errstate(all="ignore"):
            narrow = array.astype(dtype)
            is_exact = narrow.astype(array.dtype).tobytes() == array.tobytes()
        if is_exact and np.array_equal(narrow, array):  # The bytes keep a -0.0, and the numbers a sign.
            return site.op("Cast", site.add_constant(narrow, role="narrow"), to=dtypes.to_onnx(tensor.dtype))
    return None
