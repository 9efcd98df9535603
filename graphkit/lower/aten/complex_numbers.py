"""Complex tensors, which ONNX runtimes lack, as pairs of real ones. They cannot be a model's inputs or outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from graphkit.ir import Fact
from graphkit.lower import CannotLower, Wire
from graphkit.ops.aten import SCALAR_TYPE_CODES, SCALAR_TYPES

PART_DTYPES = {"complex64": "float32", "complex128": "float64"}
# They treat the two parts alike, as every view does.
_PARTWISE = {
    *("alias", "clone", "contiguous", "detach", "flatten", "flip", "gather", "index", "index_select", "neg"),
    *("lift_fresh_copy", "repeat", "reshape", "resolve_conj", "roll", "tile", "sum", "mean"),
}
_OF_THE_SHAPE = ("size", "sym_size", "numel", "sym_numel", "dim")
_ONLY_REAL = "graphkit converts it only for real tensors"

# Runs the ATen operator of that name on real operands.
Apply: TypeAlias = Callable[..., Any]


@dataclass(frozen=True, slots=True, eq=False)
class Complex:
    real: Wire
    imag: Wire

    @property
    def fact(self) -> Fact:
        return Fact("complex128" if self.real.fact.dtype == "float64" else "complex64", self.real.fact.shape)


def holds_complex(operand: Any) -> bool:
    return any(map(holds_complex, operand)) if isinstance(operand, list) else isinstance(operand, Complex | complex)


def on_parts(apply: Apply, op: str, is_view: bool, operands: list[Any]) -> Any:
    """What an operator for real tensors gives for complex ones."""
    x, *options = operands
    counts, function = _ARITHMETIC.get(op, ((), None))
    if function and len(operands) in counts and all(isinstance(item, _VALUES) for item in operands):
        return function(apply, *operands)
    if holds_complex(options):
        raise CannotLower(_ONLY_REAL)
    if isinstance(x, Complex):
        return _of_one(apply, op, is_view, x, options)
    if op not in ("cat", "stack") or not isinstance(x, list) or not all(isinstance(item, Wire | Complex) for item in x):
        raise CannotLower(_ONLY_REAL)
    parts = zip(*[_parts(apply, item) for item in x], strict=True)
    return Complex(*[apply(op, list(part), *options) for part in parts])


def _of_one(apply: Apply, op: str, is_view: bool, x: Complex, options: list[Any]) -> Any:
    if op in _OF_THE_SHAPE:
        return apply(op, x.real, *options)
    if op == "_assert_tensor_metadata":
        return None
    if op in ("to", "_to_copy"):
        return _converted(apply, x, options)
    if not (is_view or op in _PARTWISE) or (op in ("sum", "mean") and options[-1:] != [None]):
        raise CannotLower(_ONLY_REAL)
    real, imag = (apply(op, part, *options) for part in (x.real, x.imag))
    return list(map(Complex, real, imag)) if isinstance(real, list) else Complex(real, imag)


def _parts(apply: Apply, x: Any) -> tuple[Any, Any]:
    if isinstance(x, Wire):
        return x, 0 if x.scalar else apply("zeros_like", x)
    return x.real, x.imag


def _converted(apply: Apply, x: Complex, options: list[Any]) -> Complex:
    code = next((item for item in options[:2] if type(item) is int and item), SCALAR_TYPE_CODES[x.fact.dtype or ""])
    if (dtype := PART_DTYPES.get(SCALAR_TYPES.get(code, ""))) is None or any(
        isinstance(item, Wire) for item in options
    ):
        raise CannotLower("it casts a complex tensor to a real one; take .real")
    return Complex(*[apply("to", part, SCALAR_TYPE_CODES[dtype]) for part in (x.real, x.imag)])


def _sum(op: str) -> Callable[..., Complex]:
    def total(apply: Apply, x: Any, y: Any, alpha: Any = 1) -> Complex:
        y = y if alpha == 1 else apply("mul", y, alpha)
        return Complex(*[apply(op, *pair) for pair in zip(_parts(apply, x), _parts(apply, y), strict=True)])

    return total


def _product(op: str) -> Callable[[Apply, Any, Any], Complex]:
    def product(apply: Apply, x: Any, y: Any) -> Complex:
        if not holds_complex(x) or not holds_complex(y):
            pairs = [(x, part) for part in (y.real, y.imag)] if holds_complex(y) else [(x.real, y), (x.imag, y)]
            return Complex(*[apply(op, *pair) for pair in pairs])
        real = apply("sub", apply(op, x.real, y.real), apply(op, x.imag, y.imag))
        return Complex(real, apply("add", apply(op, x.real, y.imag), apply(op, x.imag, y.real)))

    return product


def _quotient(apply: Apply, x: Any, y: Any) -> Complex:
    if not holds_complex(y):
        return Complex(apply("div", x.real, y), apply("div", x.imag, y))
    length = apply("hypot", y.real, y.imag)
    unit = Complex(apply("div", y.real, length), apply("neg", apply("div", y.imag, length)))
    return _quotient(apply, _product("mul")(apply, x, unit), length)


def polar(apply: Apply, length: Wire, angle: Wire) -> Complex:
    return Complex(*[apply("mul", length, apply(op, angle)) for op in ("cos", "sin")])


_VALUES = (Wire, Complex, complex, int, float)
# With the numbers of operands that each takes.
_ARITHMETIC: dict[str, tuple[tuple[int, ...], Callable[..., Any] | None]] = {
    **{op: ((2, 3), _sum(op)) for op in ("add", "sub")},
    **{op: ((2,), _product(op)) for op in ("mul", "matmul", "mm", "bmm")},
    "div": ((2,), _quotient),
    "abs": ((1,), lambda apply, x: apply("hypot", x.real, x.imag)),
    "exp": ((1,), lambda apply, x: polar(apply, apply("exp", x.real), x.imag)),
}
