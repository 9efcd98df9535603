"""Reading a stored weight, and putting other numbers in its place."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from graphkit.diff.contents import Contents
from graphkit.errors import GraphkitError, check_flag
from graphkit.ir import Attribute, Document, Fact, GraphEdit, Node, Patch, Tensor, Value, ValueInfo, Wiring, dtypes
from graphkit.ir.binding import as_array, as_identifier, bind_weights, input_keys
from graphkit.ir.editor import apply_patches
from graphkit.ir.lookup import not_found, value_finder
from graphkit.ir.ordering import grouped
from graphkit.ir.traversal import behind_identities
from graphkit.messages import did_you_mean, listed

# torch.export's names for a parameter, a buffer and a constant start so.
_PREFIXES = ("p_", "b_", "c_")


class _Weights:
    """Finds a weight by what a user calls it."""

    def __init__(self, document: Document) -> None:
        self.wiring = wiring = Wiring(document)
        self._find = value_finder(wiring)
        values = list(wiring.values())
        self._known = {name for value in values for name in (value.name, f"{value.scope.path}/{value.name}")}
        self.names = {value.name for value in values if self.tensor(value)}
        self._constants = grouped((node for node in wiring.nodes() if node.constant), lambda node: node.name)

    def tensor(self, value: Value) -> Tensor | None:
        """Exporters store equal weights once, and give the others their names with an Identity."""
        if value.producer is None or value.producer.op != "Identity":
            return value.constant
        return behind_identities(self.wiring, value).constant

    def spelled(self, key: object) -> str | None:
        """The name of the value that the key means: itself, a Constant's output, or that of a state_dict's entry."""
        if not isinstance(key, str):
            return None
        if key in self._known or ("#" in key and key.rpartition("#")[0] in self._known):
            return key
        if key and len(nodes := self._constants.get(key, [])) == 1 and (written := self.wiring.first_output(nodes[0])):
            return f"{written.scope.path}/{written.name}"
        derived = [name for prefix in _PREFIXES if (name := prefix + as_identifier(key)) in self.names]
        return derived[0] if len(derived) == 1 else None

    def find(self, key: object) -> Value:
        if (name := self.spelled(key)) is None:
            raise not_found("weight", key, self.names)
        versions = self._find(name)
        if found := next((value for value in reversed(versions) if self.tensor(value)), None):
            return found
        if producer := versions[-1].producer:
            raise GraphkitError(f"{key!r} is no stored weight: {producer.label} computes it")
        kind = "an input" if versions[-1].origin == "input" else "not defined"
        raise GraphkitError(f"{key!r} is no stored weight: it is {kind}{did_you_mean(name, self.names)}")


def weight(document: Document, name: str) -> np.ndarray:
    weights = _Weights(document)
    tensor = weights.tensor(weights.find(name))
    assert tensor is not None
    return np.array(tensor.numpy())


def with_weights(document: Document, arrays: Mapping[str, Any], *, retype: bool = False) -> tuple[Document, bool]:
    """Binds the inputs that `arrays` names; if it names none, replaces the stored weights that it names.

    The flag says whether a stored weight was replaced, on which declared types may have rested. Where no number
    changes, the document is the one given.
    """
    check_flag("retype", retype)
    if not isinstance(arrays, Mapping):
        raise GraphkitError("weights must be a dict of arrays, keyed by the names of inputs or weights")
    keys = {port.name: key for port, key in input_keys(document.graph.inputs, arrays)}
    weights, taken = _Weights(document), set(keys.values())
    if arrays and not keys:
        new, contents = _replacements(weights, arrays, retype), Contents()
        if all(_holds(weights.tensor(value), tensor, contents) for value, tensor in new.items()):
            return document, False
        return _replaced(document, new, weights), True
    bound = {name: arrays[key] for name, key in keys.items()}
    defaults = (value for value in weights.wiring.main.inputs if value.name in bound and _is_fixed(value))
    new = {value: _tensor(value, weights, bound[value.name], retype) for value in defaults}
    bound |= {value.name: tensor.numpy() for value, tensor in new.items()}
    retyped = {value: tensor for value, tensor in new.items() if _type(tensor) != _type(value.tensor)}
    document = bind_weights(_replaced(document, retyped, weights), bound)
    if kept := [repr(key) for key, item in arrays.items() if key not in taken and _differs(weights, key, item)]:
        _warn(
            f"stored weights stay as they are where inputs are bound, though other numbers were given for "
            f"{listed(kept, limit=3)}; to replace weights, give them without any input"
        )
    return document, bool(retyped)


def _warn(message: str) -> None:
    """At the line of the user's that called, through however many of ours."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("graphkit."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def _is_fixed(value: Value) -> bool:
    """Whether an input takes only arrays of its default's type; else its declaration is the judge."""
    return value.tensor is not None and value.scope.graph.inputs[value.position].type == _type(value.tensor)


def _holds(old: Tensor | None, new: Tensor, contents: Contents) -> bool:
    return old is not None and not old.problem() and contents.same_tensor(old, new)


def _differs(weights: _Weights, key: object, item: Any) -> bool:
    """Whether the key means a stored weight with other numbers. An export may have folded others into it."""
    try:
        value = weights.find(key) if weights.spelled(key) else None
    except GraphkitError:
        return False
    with suppress(GraphkitError):
        return value is not None and not _holds(weights.tensor(value), _tensor(value, weights, item, False), Contents())
    return True


def _replacements(weights: _Weights, arrays: Mapping[Any, Any], retype: bool) -> dict[Value, Tensor]:
    """A state_dict has entries that the graph lacks, so those get only a warning."""
    new: dict[Value, Tensor] = {}
    unknown = []
    for key, item in arrays.items():
        if weights.spelled(key) is None:
            unknown.append(key)
        elif (value := weights.find(key)) in new:
            raise GraphkitError(f"two keys mean the weight {value.name!r}; one is {key!r}")
        else:
            new[value] = _tensor(value, weights, item, retype)
    if not new:
        inputs = [port.name for port in weights.wiring.main.graph.inputs]
        raise not_found("input or weight", unknown[0], {*weights.names, *inputs}, inputs)
    if unknown:
        advice = did_you_mean(str(unknown[0]), weights.names.difference(value.name for value in new))
        _warn(f"not every array was used: the model has no weight {listed(map(repr, unknown), 'or')}{advice}")
    return new


def _tensor(value: Value, weights: _Weights, item: Any, retype: bool) -> Tensor:
    old = weights.tensor(value)
    assert old is not None
    try:
        array = as_array(item)
        array = array.astype(object if array.dtype.kind in "UST" else array.dtype.newbyteorder("="), copy=False)
        is_literal = not hasattr(item, "dtype")
        if old.dtype is not None and (is_literal or not retype):
            converted = _converted(array, old.dtype, is_literal=is_literal)
            array = array if converted is None else converted
        new = Tensor.of(array, name=old.name if old is value.constant else "")
    except (TypeError, ValueError, RuntimeError, OverflowError, KeyError) as error:
        raise GraphkitError(f"the weight {value.name!r} is not an array: {error}") from error
    if not retype and (new.shape != old.shape or old.dtype not in (None, new.dtype)):
        cure = "convert it with astype() if its numbers may change" if new.shape == old.shape else "reshape it"
        raise GraphkitError(
            f"the weight {value.name!r} is {Fact(old.dtype, old.shape)}, which cannot hold the "
            f"{Fact(new.dtype, new.shape)} given; {cure}, or pass retype=True to change the weight's type"
        )
    if isinstance(old.proto, TensorProto) and isinstance(new.proto, TensorProto):
        new.proto.MergeFrom(
            TensorProto(doc_string=old.proto.doc_string or None, metadata_props=old.proto.metadata_props)
        )
    return new


def _converted(array: np.ndarray, dtype: str, *, is_literal: bool) -> np.ndarray | None:
    """None if a number would change. Python's floats have no width to keep, and round to float32 as literals do."""
    if array.dtype.name == dtype:
        return array
    if "object" in (dtype, array.dtype.name):
        return None
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of an imaginary part that is lost, which the way back shows.
        converted = array.astype(dtypes.to_numpy(dtype))
        # Each catches what the other cannot: the way back a rounded large integer, the wide type a wrapped sign.
        wide = np.complex128 if "c" in (array.dtype.kind, converted.dtype.kind) else np.float64
        before, after = array.astype(wide), converted.astype(wide)
        if is_literal and array.dtype == np.float64 and dtype == "float32":
            return converted if np.allclose(before, after, rtol=1e-6, atol=0, equal_nan=True) else None
        is_exact = ((before == after) & (converted.astype(array.dtype) == array)) | (np.isnan(before) & np.isnan(after))
    return converted if is_exact.all() else None


def _replaced(document: Document, new: Mapping[Value, Tensor], weights: _Weights) -> Document:
    patches = []
    for value, tensor in new.items():
        if value.producer is not None:
            patches.append(Patch.replace(value.producer, _constant(value.producer, tensor)))
        elif value.tensor is not None:
            patches.append(GraphEdit(initializers={value.tensor: tensor}).on(value.scope.graph))
    for scope, values in grouped(new, lambda value: value.scope).items():
        changed = (one for one in values if _type(weights.tensor(one)) != _type(new[one]))
        if types := {value.name: _type(new[value]) for value in changed}:
            redeclare: Callable[..., ValueInfo] = partial(_redeclared, types)
            patches.append(GraphEdit.redeclaring(scope.graph, redeclare).on(scope.graph))
    if not patches:
        return document
    names = {value.name for value in new}
    remarks = tuple(remark for remark in document.remarks if not remark.values or set(remark.values) - names)
    return replace(apply_patches(document, patches), remarks=remarks)


def _type(tensor: Tensor | None) -> Fact:
    return Fact(tensor.dtype, tensor.shape) if tensor else Fact()


def _redeclared(types: Mapping[str, Fact], _role: str, info: ValueInfo) -> ValueInfo:
    return replace(info, type=types[info.name], spelling="") if info.name in types else info


def _constant(node: Node, tensor: Tensor) -> Node:
    """In any form that it had, or in an Identity's place."""
    return replace(node, op="Constant", inputs=(), attributes=(Attribute.of("value", tensor),))
