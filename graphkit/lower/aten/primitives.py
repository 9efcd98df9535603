"""Constants, module attributes, conversions, and questions about a tensor or a value."""

import ast
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from graphkit.formats.jit.printed_types import TORCH_DTYPES, tuple_members
from graphkit.ir import Node, Tensor, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, Size, Wire, is_number, is_sequence, is_tensor
from graphkit.lower.aten.complex_numbers import PART_DTYPES, Complex
from graphkit.lower.aten.operands import Ignored, Opaque, dtype_of, ignore, size, tensor
from graphkit.lower.aten.promotion import promote_types
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state
from graphkit.ops.aten import SCALAR_TYPE_CODES, base_name

# An exported model runs on plain dense tensors, with PyTorch's default settings.
_ANSWERS: dict[str, Any] = {
    "prim::device": "cpu",
    "prim::layout": 0,
    "prim::is_cpu": True,
    "is_grad_enabled": True,
    **dict.fromkeys(("prim::is_cuda", "prim::is_nested", "prim::is_sparse", "prim::is_quantized"), False),
    **dict.fromkeys(("prim::is_mkldnn", "prim::is_meta", "prim::is_mps", "is_autocast_enabled"), False),
    "is_autocast_cpu_enabled": False,
    **dict.fromkeys(("prim::None", "prim::Undefined", "prim::AutogradZero", "prim::Print", "warn"), None),
    **dict.fromkeys(
        ("set_grad_enabled", "prim::AddStatValue", "prim::Drop", "prim::NoneGenerator", "manual_seed"), None
    ),
}


@aten("prim::Constant", result=Sharing.AS_RETURNED, attributes=("name",))
def constant_(b: Builder, node: Node, omitted: Any = None, value: Any = None, string: Any = None) -> tuple[Any]:
    info = b.declared_output()
    if omitted is not None or string is not None:
        return (omitted or string,)
    if isinstance(value, Tensor):
        wire = b.const(value)
        if value.shape == () and value.dtype in ("int64", "float64"):
            state(b).traced_numbers.add(wire.name)
        return (wire,)
    if value is None and node.attributes:
        return (Opaque(info.name, info.spelling),)
    if isinstance(value, str) and info.spelling.rstrip("?") not in ("str", "string", "Device"):
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            if not re.search(r"(?<![\d.])\d{19}", value):  # Or it might not fit in an int64.
                return (ast.literal_eval(value),)
        return (Opaque(info.name, info.spelling),)
    return ([bool(item) for item in value] if info.spelling == "bool[]" and value else value,)


@aten(*_ANSWERS, attributes=("warn_id",))
def fixed_answer(b: Builder, node: Node, *operands: Ignored) -> tuple[Any]:
    return (_ANSWERS[node.op if node.domain == "aten" else f"prim::{node.op}"],)


@aten("prim::requires_grad")
def requires_grad(b: Builder, node: Node, x: Wire) -> bool:
    """True of a module's weights. That steers nn's attention layers away from their nested-tensor paths."""
    return x.name in b.initializers


@aten("prim::GetAttr", result=Sharing.AS_RETURNED, attributes=("name",))
def get_attribute(b: Builder, node: Node, owner: Any, held: Any = None) -> tuple[Any]:
    """The reader made each module tensor a graph input, and that input this node's second operand."""
    info = b.declared_output()
    if held is None and "opaque" not in info.type.container and not _is_grad_mode(owner):
        raise CannotLower(f"{node.attr('name')!r} belongs to an object that is chosen or made at run time")
    return (Opaque(info.name, info.spelling) if held is None else held,)


@aten("prim::CreateObject")
def create_object(b: Builder, node: Node) -> Opaque:
    return Opaque(node.handle, b.declared_output().spelling)


@aten("prim::SetAttr", "prim::Enter", "prim::Exit", attributes=("name",))
def grad_mode(b: Builder, node: Node, owner: Any, value: Ignored = None) -> tuple[None]:
    if not _is_grad_mode(owner):
        raise CannotLower("it changes an object, and an ONNX model keeps no state")
    return (None,)


def _is_grad_mode(owner: Any) -> bool:
    return isinstance(owner, Opaque) and ".grad_mode." in owner.spelling


@aten(
    *("prim::unchecked_cast", "prim::unchecked_unwrap_optional", "_unwrap_optional", "prim::profile", "wait"),
    *("prim::profile_ivalue", "prim::data", "prim::type", "detach", "alias", "lift_fresh"),
    *("resolve_conj", "resolve_neg", "cpu", "positive", "prim::Guard"),
    result=Sharing.AS_RETURNED,
    attributes=("profiled_*", "seen_none"),
)
def unchanged(b: Builder, node: Node, x: Any = None) -> Any:
    spelling = b.declared_output().spelling
    if x is None and node.op.lstrip("_").startswith("un") and not re.search(r"^$|None|\?$", spelling):
        raise Malformed(f"it takes None for a {spelling}")
    return (x,) if isinstance(x, tuple) else x


@aten("device", "requires_grad", result=Sharing.AS_RETURNED)
def unchanged_by_option(b: Builder, node: Node, x: Any, option: Ignored = None) -> Any:
    return x


@aten("prim::TypeCheck", "prim::RequiresGradCheck", result=Sharing.AS_RETURNED, attributes=("types",))
def type_check(b: Builder, node: Node, *operands: Any) -> tuple[Any, ...]:
    """Both branches that follow compute the same; the first is the one that the IR holds."""
    return (*operands, True)


@aten("prim::ReplaceIfUndef", result=Sharing.AS_RETURNED)
def replace_if_undefined(b: Builder, node: Node, x: Any, otherwise: Any) -> Any:
    return otherwise if x is None else x


@aten("__is__", "__isnot__")
def is_(b: Builder, node: Node, left: Any, right: Any) -> bool:
    same = b.mutations.origin(left) is b.mutations.origin(right)
    if not same and isinstance(left, Wire) and isinstance(right, Wire) and state(b).aliases.are_linked(b, left, right):
        raise CannotLower("whether the two tensors are the same object is known only at run time")
    return same == (node.op == "__is__")


@aten("prim::isinstance")
def is_instance(b: Builder, node: Node, x: Any, types: str) -> bool:
    if isinstance(x, Opaque):
        raise CannotLower(f"the type of {x.name!r} is known only at run time")
    return any(_has_type(x, spelling) for spelling in tuple_members(f"({types[1:-1]})"))


def _has_type(x: Any, spelling: str) -> bool:
    if spelling.endswith("?"):
        return x is None or _has_type(x, spelling[:-1])
    if spelling.endswith("[]") or spelling == "list":
        listed = isinstance(x, list) and (spelling == "list" or all(_has_type(item, spelling[:-2]) for item in x))
        return listed or (is_sequence(x) and spelling in ("list", "Tensor[]"))
    if isinstance(x, tuple):
        parts = tuple_members(spelling)
        return spelling == "tuple" or (len(parts) == len(x) and all(map(_has_type, x, parts)))
    if isinstance(x, Wire):
        return spelling == ("Tensor" if is_tensor(x) else x.scalar and x.dtype.removesuffix("64"))
    return spelling == type(x).__name__


@aten(
    *("Int", "Float", "Bool", "item", "IntImplicit", "FloatImplicit", "ScalarImplicit", "is_nonzero"),
    *("prim::Int", "prim::Float", "prim::Bool", "prim::TensorToNum", "prim::TensorToBool", "_local_scalar_dense"),
    *("prim::ImplicitTensorToNum", "prim::IntToFloat", "prim::FloatToInt"),
)
def to_number(b: Builder, node: Node, x: Any) -> Any:
    """The builder casts the result to the number type that is printed for it."""
    if isinstance(x, str):
        try:
            return float(x)
        except ValueError as error:
            raise Malformed(f"{x[:40]!r} is not a number") from error
    wire = tensor(b, x)
    if node.op in ("Bool", "TensorToBool", "is_nonzero"):
        wire = b.cast(wire, "bool")
    elif wire.fact.dtype not in ("bool", None) and b.declared_output().type.dtype is None:
        wire = b.cast(wire, "float64" if dtypes.is_float(wire.dtype) else "int64")
    return x if isinstance(x, int | float) else replace(wire, scalar=True)


@aten("prim::NumToTensor", "prim::BoolToTensor")
def to_tensor(b: Builder, node: Node, x: Any) -> Wire:
    return replace(tensor(b, x, b.declared_output().type.dtype), scalar=False)


@aten("size", "prim::shape", "sym_size", "_shape_as_tensor")
def size_(b: Builder, node: Node, x: Wire, dim: Size | None = None) -> Any:
    if dim is not None:
        return size(b, b.size(x, dim) if isinstance(dim, int) else b.op("Gather", b.op("Shape", x), dim))
    if x.fact.shape is None or node.op == "_shape_as_tensor" or not b.declared_output().spelling.endswith("[]"):
        return b.op("Shape", x)
    return [size(b, length) for length in b.sizes(x)]


@aten("dim")
def dim_(b: Builder, node: Node, x: Wire) -> Size:
    return b.op("Size", b.op("Shape", x)) if x.fact.shape is None else x.rank


@aten("numel", "sym_numel")
def numel(b: Builder, node: Node, x: Wire) -> Size:
    return size(b, b.op("Size", x))


@aten("prim::dtype")
def dtype_(b: Builder, node: Node, x: Wire) -> int:
    if x.dtype not in SCALAR_TYPE_CODES:
        raise CannotLower(f"graphkit does not know PyTorch's number for {x.dtype}")
    return SCALAR_TYPE_CODES[x.dtype]


@aten("promote_types")
def promote_types_(b: Builder, node: Node, first: int, second: int) -> int:
    return SCALAR_TYPE_CODES[promote_types(*[dtype_of(code) or "" for code in (first, second)])]


@aten("is_floating_point", "is_complex")
def is_kind(b: Builder, node: Node, x: Wire) -> bool:
    return dtypes.is_float(x.dtype) if node.op == "is_floating_point" else x.dtype.startswith("complex")


@aten("to", "_to_copy", "type_as", result=Sharing.AS_RETURNED)
def to(b: Builder, node: Node, x: Wire, *options: Any, dtype: Any = None, non_blocking: Ignored = None) -> Any:
    """The forms begin with a tensor, a dtype, a device and then a dtype, or neither."""
    padded: list[Any] = [*options, None, None]
    first, second = padded[:2]
    ignore(*options[1:])
    if is_tensor(first):
        target = first.dtype
    else:
        after_device = isinstance(first, str | list | Opaque) or (first is None and len(options) == 4)
        code = second if after_device else first if options else dtype
        target = (dtype_of(code) if is_number(code) and not isinstance(code, bool) else None) or x.dtype
    if target in PART_DTYPES and x.dtype not in PART_DTYPES:
        real = b.cast(x, PART_DTYPES[target])
        return Complex(replace(real), b.full(b.op("Shape", x), 0, real.dtype))
    if target != x.dtype or base_name(node.op) == "_to_copy":
        return replace(b.cast(x, target))
    has_memory_format = len(options) > 3 and type(options[-1]) is int
    asks_for_copy = any(option is True or (isinstance(option, str) and option != "cpu") for option in options)
    return state(b).aliases.perhaps_copy(b, x, x) if has_memory_format or asks_for_copy else x


_CASTS = ("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double")


@aten(*[f"_cast_{name}" for name in _CASTS], result=Sharing.AS_RETURNED)
def cast(b: Builder, node: Node, x: Wire, non_blocking: Ignored = None) -> Wire:
    return b.cast(x, TORCH_DTYPES[base_name(node.op).removeprefix("_cast_")])


@aten("clone", "lift_fresh_copy")
def clone(b: Builder, node: Node, x: Wire, memory_format: Ignored = None) -> Wire:
    return x


@aten("contiguous", "cuda", result=Sharing.VIEW_OR_COPY)
def contiguous(b: Builder, node: Node, x: Wire, memory_format: Ignored = None) -> Wire:
    return x
