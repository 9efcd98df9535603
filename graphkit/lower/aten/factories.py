"""Operators that make a tensor: fills, ranges, literals and random numbers."""

import math
from dataclasses import replace
from typing import Any

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, CannotLower, Malformed, Size, Wire, is_tensor
from graphkit.lower.aten.operands import Ignored, Opaque, constant, dtype_of, ignore, members, size, sizes, tensor
from graphkit.lower.aten.primitives import to
from graphkit.lower.aten.promotion import default_float
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import report_once, state
from graphkit.ops.aten import SCALAR_TYPE_CODES, base_name

# `empty` promises no values, so zeros will do.
_FILLS = {"zeros": 0, "empty": 0, "ones": 1}
_KINDS = (*_FILLS, "full", "rand", "randn")


def _split_options(b: Builder, operands: tuple[Any, ...], most: int) -> tuple[tuple[Any, ...], str | None]:
    """The leading operands, at most `most`, and the dtype among the options: dtype, layout, device, pin_memory."""
    ignore(*operands[most:])
    count = 3 if b.wiring.document.braces else 4
    if len(operands) <= count - 1 or (len(operands) <= most and len(operands) <= count):
        leading, dtype = operands, None
    else:
        leading, dtype = operands[:-count], dtype_of(operands[-count])
    if not all(operand is None or isinstance(operand, Opaque) for operand in leading[most:]):  # Names or a generator.
        raise Malformed("graphkit knows no form of it with these options")
    return leading[:most], dtype


def _shape(b: Builder, shape: Any) -> Wire:
    return b.ints(shape if isinstance(shape, Wire) else sizes(b, shape))


def _natural_dtype(b: Builder, *numbers: Any) -> str:
    """What Python numbers become when no dtype is given."""
    kinds = {tensor(b, number).dtype for number in numbers}
    return "bool" if kinds == {"bool"} else "int64" if kinds and kinds <= {"bool", "int64"} else default_float(b)


def filled(b: Builder, shape: Wire, value: Any, dtype: str) -> Wire:
    if isinstance(value, Wire):
        return b.op("Expand", tensor(b, value, dtype), shape)
    return b.full(shape, constant(value, "its fill value"), dtype)


def _random(b: Builder, op: str, shape: Wire, dtype: str, **attributes: float) -> Wire:
    drawn = "float64" if dtype == "float64" else "float32"
    return b.cast(b.op(op, b.full(shape, 0, drawn), **attributes), dtype)


def _made(b: Builder, kind: str, shape: Wire, value: Any, dtype: str) -> Wire:
    if kind.startswith("rand"):
        return _random(b, "RandomUniformLike" if kind == "rand" else "RandomNormalLike", shape, dtype)
    return filled(b, shape, _FILLS.get(kind, value), dtype)


@aten(*_KINDS)
def make(b: Builder, node: Node, size: Any, *options: Any, fill_value: Any = None, dtype: Any = None) -> Wire:
    kind = base_name(node.op)
    if kind == "full" and fill_value is None:
        fill_value, options = next(iter(options), None), options[1:]
    if kind == "empty" and len(options) > 4:  # It alone ends with a memory format.
        options = options[:-1]
    chosen = dtype_of(dtype) or _split_options(b, options, 0)[1]
    era, printed = state(b), b.declared_output().type.dtype
    by_value = kind == "full" and not era.before_1_2 and not dtypes.is_float(printed)
    natural = _natural_dtype(b, fill_value) if by_value else default_float(b)
    if not (chosen or printed or dtypes.is_float(natural)) and (era.before_1_9 or era.is_undated):
        reason = f"it gives {natural}, as since PyTorch 1.7; if 1.5 or earlier printed it, it gave float32"
        report_once(b, "ambiguous-dtype", reason, "warning" if era.before_1_9 else "note")
    return _made(b, kind, _shape(b, size), fill_value, chosen or natural)


@aten(*[f"{kind}_like" for kind in _KINDS], *[f"new_{kind}" for kind in (*_FILLS, "full")])
def make_like(b: Builder, node: Node, x: Wire, *options: Any, fill_value: Any = None, dtype: Any = None) -> Wire:
    kind, rest = node.op.removesuffix("_like").removeprefix("new_"), list(options)
    if len(rest) < node.op.startswith("new_") + (kind == "full" and fill_value is None):
        raise Malformed("an argument is missing")
    shape = _shape(b, rest.pop(0)) if node.op.startswith("new_") else b.op("Shape", x)
    if kind == "full" and fill_value is None:
        fill_value = rest.pop(0)
    ignore(*rest)
    # A single option is the memory format.
    return _made(b, kind, shape, fill_value, dtype_of(rest[0] if len(rest) > 1 else dtype) or x.dtype)


@aten("fill", "zero")
def fill(b: Builder, node: Node, x: Wire, value: Any = 0) -> Wire:
    return filled(b, b.op("Shape", x), value, x.dtype)


@aten("copy")
def copy(b: Builder, node: Node, x: Any, source: Wire | None = None, non_blocking: Ignored = None) -> Any:
    if source is None:
        return dict(x) if isinstance(x, dict) else members(b, x)
    x = tensor(b, x)
    if (source.fact.rank or 0) > x.rank:  # Assignment drops leading axes of size 1.
        source = b.op("Squeeze", source, list(range(source.rank - x.rank)))
    return filled(b, b.op("Shape", x), source, x.dtype)


@aten("_dim_arange")
def dim_arange(b: Builder, node: Node, like: Wire, dim: Size) -> Wire:
    return b.op("Range", 0, b.op("Gather", b.op("Shape", like), dim), 1)


@aten("arange")
def arange(b: Builder, node: Node, *operands: Any) -> Wire:
    """For an integer dtype PyTorch truncates the start and the step, and for int64 the end as well."""
    given, dtype = _split_options(b, operands, 3)
    if not given:
        raise Malformed("its argument 'end' is missing")
    bounds = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    if not all(math.isfinite(bound) for bound in bounds if isinstance(bound, float)):
        raise Malformed("its bounds are not finite")
    whole = dtype == "int64" or not any(dtypes.is_float(tensor(b, bound).dtype) for bound in bounds)
    steps = b.op("Range", *[tensor(b, bound, "int64" if whole else "float64") for bound in bounds])
    if dtypes.is_integer(dtype) and not whole:
        start, step = (tensor(b, bound, "int64") for bound in bounds[::2])
        steps = b.op("Add", start, b.op("Mul", b.op("Range", 0, b.size(steps, 0), 1), step))
    return b.cast(steps, dtype or ("int64" if whole else default_float(b)))


@aten("linspace")
def linspace(
    b: Builder,
    node: Node,
    start: Any,
    end: Any,
    steps: Size = 100,
    dtype: Any = None,
    layout: Ignored = None,
    device: Ignored = None,
    pin_memory: Ignored = None,
) -> Wire:
    """As in PyTorch, the second half counts back from the end, and an integer dtype truncates both ends first."""
    chosen = dtype_of(dtype) or default_float(b)
    first, last = (b.cast(tensor(b, x, chosen if dtypes.is_integer(chosen) else None), "float64") for x in (start, end))
    intervals = b.cast(b.op("Max", b.op("Sub", steps, 1), 1), "float64")
    step, places = b.op("Div", b.op("Sub", last, first), intervals), b.op("Range", 0, steps, 1)
    rising = b.op("Add", first, b.op("Mul", step, b.cast(places, "float64")))
    falling = b.op("Sub", last, b.op("Mul", step, b.op("Sub", intervals, b.cast(places, "float64"))))
    is_early = b.op("Less", places, b.op("Max", b.op("Div", steps, 2), 1))
    return b.cast(b.op("Where", is_early, rising, falling), chosen)


@aten("logspace")
def logspace(
    b: Builder, node: Node, start: Any, end: Any, steps: Size, base: float = 10.0, dtype: Any = None, *placement: Any
) -> Wire:
    ignore(*placement)
    exponents = linspace(b, node, start, end, steps, SCALAR_TYPE_CODES["float64"])
    if not dtypes.is_float(chosen := dtype_of(dtype) or default_float(b)):
        raise CannotLower(f"it truncates powers to {chosen}, which their last bit decides")
    return b.cast(b.op("Pow", b.const(base, "float64"), exponents), chosen)


@aten("eye")
def eye(b: Builder, node: Node, *operands: Any) -> Wire:
    lengths, dtype = _split_options(b, operands, 2)
    if not lengths:
        raise Malformed("its argument 'n' is missing")
    shape = [size(b, lengths[0]), size(b, lengths[-1])]
    return b.cast(b.op("EyeLike", b.full(shape, 0, "float32")), dtype or default_float(b))


@aten("tensor", "as_tensor", "scalar_tensor", result=Sharing.AS_RETURNED)
def literal(b: Builder, node: Node, data: Any, dtype: Any = None, *placement: Any) -> Any:
    ignore(*placement)

    def leaves(item: Any) -> list[Any]:
        return [leaf for part in item for leaf in leaves(part)] if isinstance(item, list) else [item]

    def stacked(item: Any, element: str) -> Wire:
        if not any(isinstance(leaf, Wire) for leaf in leaves(item)):
            return b.const(item, element)
        if isinstance(item, Wire):
            return b.cast(item, element)
        return b.op("Concat", *[b.op("Unsqueeze", stacked(part, element), [0]) for part in item], axis=0)

    if node.op == "as_tensor" and is_tensor(data) and not b.declared_input(0).spelling.endswith("[]"):
        return to(b, node, data, next(iter(placement), None) or "cpu", dtype)
    natural = default_float(b) if node.op == "scalar_tensor" else _natural_dtype(b, *leaves(data))
    return replace(stacked(data, dtype_of(dtype) or natural), scalar=False)


@aten("randint")
def randint(b: Builder, node: Node, *operands: Any) -> Wire:
    place = next((place for place, operand in enumerate(operands) if isinstance(operand, list)), 0)
    if place not in (1, 2):
        raise CannotLower("it needs its bounds, and then a shape of known length")
    low, high = (tensor(b, bound, "float64") for bound in (0, *operands[:place])[-2:])
    unit = _random(b, "RandomUniformLike", _shape(b, operands[place]), "float64")
    drawn = b.op("Floor", b.op("Add", low, b.op("Mul", unit, b.op("Sub", high, low))))
    return b.cast(drawn, _split_options(b, operands[place + 1 :], 0)[1] or "int64")


@aten("uniform")
def uniform(b: Builder, node: Node, x: Wire, low: float = 0.0, high: float = 1.0, generator: Ignored = None) -> Wire:
    return _random(b, "RandomUniformLike", b.op("Shape", x), x.dtype, low=low, high=high)


@aten("normal")
def normal(b: Builder, node: Node, x: Wire, mean: float = 0.0, std: float = 1.0, generator: Ignored = None) -> Wire:
    if node.op == "normal":
        raise CannotLower("only its in-place form can be lowered; write it with randn_like")
    return _random(b, "RandomNormalLike", b.op("Shape", x), x.dtype, mean=mean, scale=std)


@aten("bernoulli")
def bernoulli(b: Builder, node: Node, x: Wire, p: Any = None, generator: Ignored = None) -> Wire:
    chance = tensor(b, x if p is None or isinstance(p, Opaque) else p, "float32")
    return b.cast(b.op("Less", _random(b, "RandomUniformLike", b.op("Shape", x), "float32"), chance), x.dtype)


@aten("empty_strided", "empty_permuted")
def empty_in_layout(b: Builder, node: Node, size: Any, arrangement: Ignored, *options: Any) -> Wire:
    return b.full(_shape(b, size), 0, _split_options(b, options, 0)[1] or default_float(b))


@aten("randperm")
def randperm(b: Builder, node: Node, n: Size, *options: Any) -> Wire:
    order = b.ops("TopK", 2, _random(b, "RandomUniformLike", b.ints([n]), "float64"), [n])[1]
    return b.cast(order, _split_options(b, options, 0)[1] or "int64")


@aten("hann_window", "hamming_window")
def window(b: Builder, node: Node, length: Size, *options: Any) -> Wire:
    given, dtype = _split_options(b, options, 3)
    defaults = (True, 0.5, 0.5) if node.op == "hann_window" else (True, 0.54, 0.46)
    settings: list[Any] = [*map(constant, given), *defaults[len(given) :]]
    periodic, level, swing = settings
    period = b.cast(b.op("Sub", length, int(not periodic)), "float64")
    angles = b.op("Mul", b.cast(b.op("Range", 0, length, 1), "float64"), b.op("Div", 2 * math.pi, period))
    values = b.op("Sub", level, b.op("Mul", b.op("Cos", angles), swing))
    return b.cast(b.op("Where", b.op("Equal", length, 1), 1, values), dtype or default_float(b))


@aten("tril_indices", "triu_indices")
def triangle_indices(b: Builder, node: Node, rows: Size, columns: Size, offset: Size, *options: Any) -> Wire:
    kept = b.op("Trilu", b.full([rows, columns], 1, "bool"), tensor(b, offset), upper=int(node.op == "triu_indices"))
    return b.cast(b.op("NonZero", kept), _split_options(b, options, 0)[1] or "int64")


@aten("multinomial")
def multinomial(
    b: Builder, node: Node, x: Wire, num_samples: Size, replacement: bool = False, generator: Ignored = None
) -> Wire:
    """The largest of the weights, each divided by an exponential draw."""
    weights = b.cast(x, "float64")
    if replacement:
        weights = b.op("Expand", b.op("Unsqueeze", weights, [-2]), [num_samples, 1])
    waits = b.op("Neg", b.op("Log", _random(b, "RandomUniformLike", b.op("Shape", weights), "float64")))
    drawn = b.ops("TopK", 2, b.op("Div", weights, waits), [1 if replacement else num_samples])[1]
    return b.op("Squeeze", drawn, [-1]) if replacement else drawn
