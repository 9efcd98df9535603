"""Making and taking apart complex tensors, and Fourier transforms."""

from typing import Any

from graphkit.ir import Fact, Node
from graphkit.lower import CannotLower, Malformed, Size, Wire
from graphkit.lower.aten.builder import AtenBuilder
from graphkit.lower.aten.complex_numbers import Complex, polar
from graphkit.lower.aten.operands import Ints, Sizes, one_of, size, sizes, tensor
from graphkit.lower.aten.promotion import as_floats
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.views import sliced, swapped, windows

# The power of the number of points by which a forward transform divides.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _complex(b: AtenBuilder, x: Any) -> Complex:
    if isinstance(x, Complex):
        return x
    if tensor(b, x).dtype.startswith("complex"):
        raise CannotLower("ONNX runtimes take no complex input; pass view_as_real of it, or bind it as a weight")
    (real,) = as_floats(b, x)
    return Complex(real, b.full(b.op("Shape", real), 0, real.dtype))


@aten("complex", "polar")
def make_complex(b: AtenBuilder, node: Node, first: Wire, second: Wire) -> Complex:
    return (
        polar(b.apply, first, second) if node.op == "polar" else Complex(*b.apply("broadcast_tensors", [first, second]))
    )


@aten("view_as_complex", result=Sharing.AS_RETURNED)
def view_as_complex(b: AtenBuilder, node: Node, x: Wire) -> Complex:
    return Complex(b.apply("select", x, -1, 0), b.apply("select", x, -1, 1))


@aten("view_as_real", "real", "imag", "conj", "_conj", "angle", result=Sharing.AS_RETURNED, takes_complex=True)
def part_of(b: AtenBuilder, node: Node, x: Any) -> Any:
    parts = _complex(b, x)
    if node.op == "angle":
        return b.apply("atan2", parts.imag, parts.real)
    if node.op == "view_as_real":
        b.aliases.may_share(b, joined := b.apply("stack", [parts.real, parts.imag], -1), [parts.real, parts.imag])
        return joined
    if parts is not x:
        return x
    return Complex(parts.real, b.op("Neg", parts.imag)) if "conj" in node.op else getattr(parts, node.op)


def _transform(b: AtenBuilder, x: Complex, axes: Ints, power: float, inverse: bool = False) -> Complex:
    """Divided by that power of the number of points. The inverse is the transform with the two parts swapped."""
    parts = (x.imag, x.real) if inverse else (x.real, x.imag)
    # DFT needs an axis before those that it transforms.
    signal = b.op("Concat", *[b.op("Unsqueeze", part, [0, -1]) for part in parts], axis=-1)
    fact, signal = Fact("float64", signal.shape), b.cast(signal, "float64")  # In float32 onnxruntime keeps few digits.
    for axis in axes:
        signal = b.refine(b.op("DFT", signal, None, b.const(b.axis(x.real, axis) + 1)), fact)
    if power:
        count = tensor(b, b.product([b.size(x.real, axis) for axis in axes]), "float64")
        signal = b.op("Div", signal, b.op("Pow", count, b.const(power, "float64")))
    signal = b.op("Squeeze", b.cast(signal, x.real.dtype), [0])
    return Complex(*[b.op("Gather", signal, place, axis=-1) for place in ((1, 0) if inverse else (0, 1))])


def _resized(b: AtenBuilder, x: Complex, axis: int, length: Size) -> Complex:
    """Cut, or filled with zeros."""
    lengths = b.sizes(x.real)
    more, lengths[axis] = b.op("Sub", length, lengths[axis]), length
    return Complex(*[b.reshape(b.op("Pad", part, [0, more], None, [axis]), lengths) for part in (x.real, x.imag)])


def _half_length(b: AtenBuilder, length: Size) -> Size:
    return size(b, b.op("Add", b.op("Div", length, 2), 1))


def _one_side(b: AtenBuilder, x: Complex, axis: int) -> Complex:
    return _resized(b, x, b.axis(x.real, axis), _half_length(b, b.size(x.real, axis)))


def _to_real(b: AtenBuilder, x: Complex, axes: Ints, power: float, length: Size) -> Wire:
    """Of the last axis, `x` holds one side. The other is its mirror image, conjugated."""
    axis = b.axis(x.real, axes[-1])
    x = _resized(b, _transform(b, x, axes[:-1], power, True), axis, _half_length(b, length))
    places = b.op("Range", 0, length, 1)
    sources = b.op("Min", places, b.op("Sub", length, places))
    signs = b.op("Where", b.op("Equal", sources, places), b.const(1, x.real.dtype), -1)
    real, imag = (b.op("Gather", part, sources, axis=axis) for part in (x.real, x.imag))
    imag = b.op("Mul", imag, b.op("Reshape", signs, [-1] + [1] * (x.real.rank - axis - 1)))
    return _transform(b, Complex(real, imag), [axis], power, True).real


@aten("_fft_r2c", "_fft_c2c", "_fft_c2r", takes_complex=True)
def fft_kernel(b: AtenBuilder, node: Node, x: Any, dim: Ints, normalization: int, option: Any) -> Any:
    """`option` is whether to keep one side, whether to go forwards, or the length of the result."""
    one_of(normalization, (0, 1, 2), "normalization")
    if not dim:
        raise Malformed("it names no axis")
    if node.op == "_fft_c2r":
        return _to_real(b, _complex(b, x), dim, normalization / 2, size(b, option))
    spectrum = _transform(b, _complex(b, x), dim, normalization / 2, inverse=node.op == "_fft_c2c" and not option)
    return _one_side(b, spectrum, dim[-1]) if node.op == "_fft_r2c" and option else spectrum


@aten(*[f"fft_{kind}fft{axes}" for kind in ("", "i", "r", "ir") for axes in ("", "2", "n")], takes_complex=True)
def fft(b: AtenBuilder, node: Node, x: Any, lengths: Any, dim: Ints | None, norm: str | None) -> Any:
    one_of(norm, _POWERS, "normalization")
    kind, signal = node.op[4:].partition("fft")[0], _complex(b, x)
    given: Sizes = [] if lengths is None else sizes(b, lengths)
    axes = [b.axis(signal.real, axis) for axis in dim or range(-(len(given) or signal.real.rank), 0)]
    if not axes or len(given) not in (0, len(axes)):
        raise Malformed(f"it has {len(given)} lengths for {len(axes)} axes")
    wanted = {axis: length for axis, length in zip(axes, given, strict=False) if length != -1}
    last = wanted.pop(axes[-1], None) if kind == "ir" else None
    for axis, length in wanted.items():
        signal = _resized(b, signal, axis, length)
    power = 1 - _POWERS[norm] if kind.startswith("i") else _POWERS[norm]
    if kind == "ir":
        last = last or size(b, b.op("Mul", b.op("Sub", b.size(signal.real, axes[-1]), 1), 2))
        return _to_real(b, signal, axes, power, last)
    spectrum = _transform(b, signal, axes, power, inverse=kind == "i")
    return _one_side(b, spectrum, axes[-1]) if kind == "r" else spectrum


@aten("fft_fftshift", "fft_ifftshift", takes_complex=True)
def fft_shift(b: AtenBuilder, node: Node, x: Any, dim: Ints | None = None) -> Any:
    real = x.real if isinstance(x, Complex) else tensor(b, x)
    axes = list(range(real.rank)) if dim is None else dim
    shifts = [size(b, b.op("Div", b.size(real, axis), 2 if node.op == "fft_fftshift" else -2)) for axis in axes]
    return b.apply("roll", x, shifts, axes)


@aten("stft")
def stft(
    b: AtenBuilder,
    node: Node,
    x: Wire,
    n_fft: int,
    hop_length: int | None,
    win_length: int | None,
    window: Wire | None,
    normalized: bool,
    onesided: bool | None,
    return_complex: bool | None,
    align_to_window: bool | None = None,
) -> Any:
    """`torch.stft` has padded the signal already."""
    if align_to_window:
        raise CannotLower("it aligns its frames to the window")
    taper = window or b.full([win_length or n_fft], 1, x.dtype)
    margin = n_fft - (win_length or n_fft)
    frames = windows(b, x, x.rank - 1, n_fft, hop_length or n_fft // 4)
    frames = b.op("Mul", frames, b.op("Pad", taper, [margin // 2, margin - margin // 2]) if margin else taper)
    spectrum = _transform(b, _complex(b, frames), [-1], normalized / 2)
    end = n_fft if onesided is False else n_fft // 2 + 1
    parts = [swapped(b, sliced(b, part, -1, 0, end)) for part in (spectrum.real, spectrum.imag)]
    return Complex(*parts) if return_complex else b.apply("stack", parts, -1)
