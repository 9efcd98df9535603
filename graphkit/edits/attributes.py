"""Setting or removing one attribute of a node."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import onnx

from graphkit.edits.declarations import with_declarations_updated
from graphkit.edits.lookup import find_node, require_text
from graphkit.errors import GraphkitError
from graphkit.formats.onnx import read_attribute
from graphkit.infer.analysis import Analysis
from graphkit.ir import Attribute, Document, Node, Patch, Tensor, apply_patches, dtypes
from graphkit.ir.lookup import not_found
from graphkit.ops.schema import onnx_signature
from graphkit.ops.versions import newest_opset

_DTYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype", "stash_type")
_WANTED = {"int": "an integer", "float": "a number", "string": "a text", "tensor": "an array"}


def set_attribute(analysis: Analysis, node: str | int, name: str, value: Any) -> Document:
    """The value takes the kind that the operator's schema asks for; None removes the attribute."""
    target = find_node(analysis, node)
    present = target.attribute(require_text(name, "the attribute's name"))
    if value is None and present is None:
        raise not_found(f"attribute of {target.label} called", name, (old.name for old in target.attributes))
    attribute = None
    if value is not None:
        kinds = _schema_kinds(analysis, target)
        if kinds is not None and name not in kinds and present is None:
            raise not_found(f"attribute of {target.op}, at this model's opset, called", name, kinds)
        kind = (kinds or {}).get(name) or (present.kind if present else "undefined")
        try:
            attribute = _attribute(name, kind, value, present)
        except (TypeError, ValueError, OverflowError, KeyError, NotImplementedError) as error:
            raise GraphkitError(f"cannot set {name!r} of {target.label}: {error}") from error
    edited = apply_patches(analysis.document, [Patch.replace(target, target.with_attrs(**{name: attribute}))])
    return with_declarations_updated(analysis, edited)


def _schema_kinds(analysis: Analysis, node: Node) -> Mapping[str, str] | None:
    """Each attribute that the operator takes, with its kind; None where nothing describes the operator."""
    if function := analysis.wiring.callee(node):
        # An attribute without a default has its kind only where the body refers to it.
        nodes = (inner for graph in function.body.walk() for inner in graph.nodes)
        used = {attribute.ref: attribute.kind for inner in nodes for attribute in inner.attributes}
        return {attribute.name: used.get(attribute.name, attribute.kind) for attribute in function.attributes}
    defined = onnx_signature(node.domain, node.op, analysis.wiring.opset(node) or newest_opset())
    return defined.attributes if defined and analysis.document.is_onnx else None


def _attribute(name: str, kind: str, value: Any, present: Attribute | None) -> Attribute:
    if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto | onnx.GraphProto | onnx.TypeProto):
        attribute = read_attribute(onnx.helper.make_attribute(name, value))
        if kind not in ("undefined", attribute.kind):
            raise TypeError(f"it is of the kind {kind}, not {attribute.kind}")
        return attribute
    if kind == "undefined":
        attribute = Attribute.of(name, value)
        kind, value = attribute.kind, attribute.value
    if kind == "tensor":
        return Attribute(name, kind, _tensor(value, present.value if present else None))
    if name in _DTYPE_ATTRIBUTES and kind == "int" and not isinstance(value, Real):
        value = _dtype_code(value)
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if not kind.endswith("s"):
        return Attribute(name, kind, _item(kind, value))
    items = value if isinstance(value, list | tuple | range) else [value]
    return Attribute(name, kind, tuple(_item(kind.removesuffix("s"), item) for item in items))


def _dtype_code(value: Any) -> int:
    name = value if isinstance(value, str) else np.dtype(value).name
    if name not in dtypes.ALL:
        raise not_found("dtype", name, sorted(dtypes.ALL))
    return dtypes.to_onnx(name)


def _tensor(value: Any, present: Any) -> Tensor:
    """Plain Python numbers take the dtype of the tensor that they replace, if they fit it."""
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    if not isinstance(value, np.ndarray | np.generic) and array.dtype.kind in "biuf":
        dtype = present.dtype if isinstance(present, Tensor) else None
        if dtype and (dtypes.is_float(dtype) or np.array_equal(array.astype(dtypes.to_numpy(dtype)), array)):
            return Tensor.of(array, dtype)
        return Tensor.of(array, "float32" if array.dtype.kind == "f" else None)
    return Tensor.of(array)


def _item(kind: str, value: Any) -> Any:
    if kind == "int" and (isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())):
        return int(np.int64(int(value)))
    if kind == "float" and isinstance(value, Real):
        return float(value)
    if kind == "string" and isinstance(value, str | bytes):
        raw = value if isinstance(value, bytes) else value.encode("utf-8", "surrogateescape")
        return raw.decode("utf-8", "surrogateescape")
    if kind == "tensor":
        return _tensor(value, None)
    raise TypeError(f"it takes {_WANTED.get(kind, f'an onnx {kind} message')}, not {value!r}")
