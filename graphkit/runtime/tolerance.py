"""Whether two results or weights are the same within rounding, and by how much they differ."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from graphkit.ir import dtypes
from graphkit.runtime.rounding import NARROW

Status: TypeAlias = Literal["same", "different", "not compared"]

# For each precision: the relative tolerance, the share of a typical element allowed as absolute error, and its floor.
_ROUNDING = {
    "float64": (1e-5, 1e-6, 1e-9),  # Attributes are float32 even there.
    "float32": (1e-3, 1e-4, 1e-6),
    "float16": (1e-2, 1e-2, 1e-4),
    "bfloat16": (5e-2, 5e-2, 1e-3),
}
EMPTY, ZERO = "both are empty", "both are zero throughout"
_MASK = -1e4
_WIDE_MASK = -1e9
_LARGEST_TYPICAL = 100  # Beyond this, elements are more likely masks than numbers.
# Storing a weight as float16 moves it by less; the row that moved most then speaks for the rest.
_WEIGHT_RTOL, _WEIGHT_ATOL = 1e-3, 1.2e-7
_ROWS_AT_ONCE = 1024
# In a narrow type, a small probability is only as exact as its large logit. So the typical element counts as no less
# than this share of the largest, or of 1.
_LEAST_TYPICAL = 0.1
# Rounding noise has a tail: in the outputs of transformers, it reaches 30 to 40 times the median error.
_TAIL_LENGTH = 64
# No element's noise may pass this share of the output's root mean square, nor that of a row or column this of its own.
_MAX_ELEMENT_NOISE, _MAX_LINE_NOISE = 0.25, 0.2
_FEW = 8


@dataclass(frozen=True, slots=True)
class Closeness:
    status: Status
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    note: str = ""


@dataclass(frozen=True, slots=True)
class Tolerance:
    """What is None follows from `precision`, or from the results' dtype if that is coarser.

    `typical` is a magnitude known from other runs, for a result with too few numbers to show its own.
    `is_rounding` says whether the two models agree where nothing is rounded, if that is known.
    """

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float32"
    typical: float = 0.0
    is_rounding: bool | None = None

    @property
    def is_default_narrow(self) -> bool:
        return self.precision in NARROW and self.rtol is None and self.atol is None

    def bounds(self, want: np.ndarray, *found: str) -> tuple[float, float]:
        rtol, share, floor = max(_ROUNDING.get(name, _ROUNDING["float32"]) for name in (self.precision, *found))
        sizes = _magnitudes(want)
        typical = float(np.median(sizes)) if sizes.size else 0.0
        if self.precision in NARROW:
            least = _LEAST_TYPICAL * min(float(sizes.max(initial=0)), 1)
            typical = max(typical, least, self.typical if want.size < _FEW else 0)
        atol = max(share * min(typical, _LARGEST_TYPICAL), floor)
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol

    def pooled(self, results: list[Any]) -> "Tolerance":
        """A lone score that happens to be near zero is no more exact than on other inputs."""
        floats = [one for one in results if isinstance(one, np.ndarray) and dtypes.is_float(one.dtype.name)]
        if self.precision not in NARROW or self.typical or not floats:
            return self
        sizes = _magnitudes(np.concatenate([one.flat[:_ROWS_AT_ONCE].astype(np.float64) for one in floats]))
        return replace(self, typical=float(np.median(sizes))) if sizes.size else self


def coarsest(precisions: Container[str]) -> str:
    return next((name for name in ("bfloat16", "float16") if name in precisions), "float32")


def is_conversion(old: str | None, new: str | None) -> bool:
    """Whether these are two float types, of which at least one is narrow."""
    return old != new and dtypes.is_float(old) and dtypes.is_float(new) and not NARROW.isdisjoint((old, new))


def _magnitudes(numbers: np.ndarray) -> np.ndarray:
    sizes = numbers[np.isfinite(numbers) & (numbers != 0)]
    # The number that fills masked places says nothing of how exact the others are, however often it occurs.
    return np.asarray(np.abs(sizes[sizes != sizes.min()] if sizes.size and sizes.min().real <= _MASK else sizes))


def closeness(want: Any, got: Any, tolerance: Tolerance, *, same_dtype: bool) -> Closeness:
    """Takes arrays, sequences, maps and empty optionals."""
    if want is None and got is None:
        return Closeness("not compared", note=EMPTY)
    if isinstance(want, dict) and isinstance(got, dict):
        if want.keys() != got.keys():
            return Closeness("different", note="the maps have other keys")
        want, got = np.array(list(want.values())), np.array([got[key] for key in want])
    if isinstance(want, list) and isinstance(got, list):
        if len(want) != len(got):
            return Closeness("different", note=f"a sequence of {len(got)}, not {len(want)}")
        parts = [closeness(*pair, tolerance, same_dtype=same_dtype) for pair in zip(want, got, strict=True)]
        return combined(parts) if parts else Closeness("not compared", note=EMPTY)
    if not (isinstance(want, np.ndarray) and isinstance(got, np.ndarray)):
        return Closeness("different", note=f"{_kind(got)}, not {_kind(want)}")
    if want.shape != got.shape:
        return Closeness("different", note=f"shape {list(got.shape)}, not {list(want.shape)}")
    with np.errstate(all="ignore"):
        result = _of_arrays(want, got, tolerance)
    may_differ = (_is_text(want) and _is_text(got)) or is_conversion(want.dtype.name, got.dtype.name)
    if same_dtype and want.dtype != got.dtype and not may_differ:
        return replace(result, status="different", note=f"dtype {got.dtype.name}, not {want.dtype.name}")
    return result


def combined(parts: list[Closeness]) -> Closeness:
    """Different if any part is; else the same if any part was compared."""
    leading = min(
        parts, key=lambda part: (("different", "same", "not compared").index(part.status), part.note in (EMPTY, ZERO))
    )
    return replace(
        leading,
        max_abs_error=max((part.max_abs_error for part in parts if part.max_abs_error is not None), default=None),
        max_rel_error=max((part.max_rel_error for part in parts if part.max_rel_error is not None), default=None),
    )


def change_in_roundings(own: np.ndarray, other: np.ndarray, axes: list[int]) -> np.ndarray:
    """The largest change along the other axes, as a multiple of rounding. What `other` lacks counts as changed."""
    rest = tuple(axis for axis in range(own.ndim) if axis not in axes)
    common = [min(sizes) for sizes in zip(own.shape, other.shape, strict=True)]
    change = np.full([1 if axis in rest else size for axis, size in enumerate(own.shape)], np.inf, np.float32)
    change[tuple(slice(size) for size in common)] = 0
    rtol = 2**-8 if "bfloat16" in (own.dtype.name, other.dtype.name) else _WEIGHT_RTOL
    for start in range(0, common[0] if all(common) else 0, _ROWS_AT_ONCE):
        block = (slice(start, min(start + _ROWS_AT_ONCE, common[0])), *(slice(size) for size in common[1:]))
        first, second = own[block], other[block]
        if dtypes.is_float(own.dtype.name) and dtypes.is_float(other.dtype.name):
            first, second = first.astype(np.float64), second.astype(np.float64)
            with np.errstate(all="ignore"):
                moved = np.abs(first - second) / (_WEIGHT_ATOL + rtol * np.abs(first))
            equal = (first == second) | (np.isnan(first) & np.isnan(second))
            if is_conversion(own.dtype.name, other.dtype.name):
                equal |= _is_clamped_mask(first, second)
            moved = np.where(equal, 0, np.nan_to_num(moved, nan=1e30).clip(max=1e30))
        else:
            moved = 2.0 * (first != second)
        part = change[tuple(cut if axis in axes else slice(None) for axis, cut in enumerate(block))]
        np.maximum(part, moved.max(rest, keepdims=True), out=part)
    return change


def _is_clamped_mask(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Converters clamp the number that fills a mask."""
    low, high = np.minimum(first.real, second.real), np.maximum(first.real, second.real)
    return np.asarray(np.isfinite(low) & (low <= _WIDE_MASK) & (high <= _MASK))


def _of_arrays(want: np.ndarray, got: np.ndarray, tolerance: Tolerance) -> Closeness:
    if not want.size:
        return Closeness("not compared", note=EMPTY)
    if _is_text(want) or _is_text(got):
        return _counted(np.asarray(want.astype(object) != got.astype(object)))
    wide = np.complex128 if "c" in (want.dtype.kind, got.dtype.kind) else np.float64
    first, second = want.astype(wide).reshape(-1), got.astype(wide).reshape(-1)
    missing = np.isnan(first) & np.isnan(second)
    if missing.all():
        return Closeness("not compared", note="both are NaN throughout")
    if not np.isfinite(first).any() and (missing | (first == second)).all():
        return Closeness("not compared", note="neither has a finite number")
    equal = missing | (first == second)
    if tolerance.is_default_narrow:
        equal |= _is_clamped_mask(first, second)
    errors = np.where(equal, 0, np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf))
    scale = float(np.abs(first[np.isfinite(first)]).max(initial=0))
    if got.dtype.name == "bool" or dtypes.is_integer(got.dtype.name):
        result = _counted(_wrong_integers(want, got, errors, tolerance))
    else:
        found = want.dtype.name, got.dtype.name
        result = _of_floats(first.reshape(want.shape or 1), errors.reshape(want.shape or 1), scale, tolerance, found)
    if result.status == "not compared":
        return result
    largest = float(errors.max())
    relative = largest / scale if scale else 0.0 if largest == 0 else np.inf
    return replace(result, max_abs_error=largest, max_rel_error=relative)


def _wrong_integers(want: np.ndarray, got: np.ndarray, errors: np.ndarray, tolerance: Tolerance) -> np.ndarray:
    """Exact unless a tolerance is given, also where the numbers to match come as floats."""
    if want.dtype.kind in "iu" and got.dtype.kind in "iu" and not (tolerance.atol or tolerance.rtol):
        return np.asarray(want != got)  # float64 cannot tell large integers apart.
    allowed = (tolerance.atol or 0) + float(tolerance.rtol or 0) * np.abs(want.reshape(-1) * 1.0)
    return np.asarray(np.isinf(errors) | (errors > allowed))


def _of_floats(
    want: np.ndarray, errors: np.ndarray, scale: float, tolerance: Tolerance, found: tuple[str, str]
) -> Closeness:
    if not (scale or errors.any()):
        return Closeness("same", note="" if np.isinf(want).any() else ZERO)
    rtol, atol = tolerance.bounds(want, *found)
    excess = np.where(np.isinf(errors), np.inf, errors - rtol * np.abs(want))
    wrong = excess > atol
    if tolerance.is_default_narrow:
        if wrong.any() and np.isfinite(errors).all() and tolerance.is_rounding is not False:
            wrong &= excess > _noise_limit(want, errors, rtol, atol, is_rounding=bool(tolerance.is_rounding))
        if atol > _FEW * rtol:
            wrong |= _scores(want) & (excess > rtol)
    # Such a result may be rounding noise or a small signal; under the default floor any other would match it.
    if tolerance.atol is None and 0 < scale <= atol and not wrong.any() and errors.max() > rtol * scale:
        return Closeness("not compared", note=f"all numbers are below the tolerance of {atol:g}; pass atol=")
    return _counted(wrong)


def _noise_limit(want: np.ndarray, errors: np.ndarray, rtol: float, atol: float, *, is_rounding: bool) -> Any:
    """How far each element may be off if the errors look like noise, and are small as a whole; else 0.

    A fault in a few elements leaves the median error low, and one in many lifts the norm: neither gains anything.
    Where only rounding is left to blame, the norm may be twice as large, and one row noisier than the rest.
    """
    least = want[np.isfinite(want)].real.min(initial=0)
    counts = np.isfinite(want) & ~((least <= _MASK) & (want.real <= least * (1 - rtol)))
    sizes, errors = np.where(counts, np.abs(want), 0), np.where(counts, errors, 0)
    norm = float(np.linalg.norm(sizes))
    if not norm or np.linalg.norm(errors) > (1 + is_rounding) * rtol * norm:
        return 0.0
    noise = np.median(errors[sizes > 0])
    is_spoiled = np.zeros(want.shape, bool)
    for axis in (axis for axis, length in enumerate(want.shape) if length >= _FEW):
        off, own = (np.sqrt(np.mean(part * part, axis, keepdims=True)) for part in (errors, sizes))
        is_spoiled |= off > np.maximum(_MAX_LINE_NOISE * own, atol)
        if is_rounding:
            noise = np.maximum(noise, np.median(errors, axis, keepdims=True))
    limit = np.minimum(_TAIL_LENGTH * noise, _MAX_ELEMENT_NOISE * norm / np.sqrt(np.count_nonzero(counts)))
    return np.where(is_spoiled, 0, limit)


def _scores(want: np.ndarray) -> np.ndarray:
    """The channels that lie between 0 and 1. Beside a detector's coordinates, its scores are no small numbers."""
    inside, found = (want.real > 0) & (want.real <= 1), np.zeros(want.shape, bool)
    for axis in (axis for axis, length in enumerate(want.shape) if want.size >= _FEW * length):
        found |= inside.all(tuple(other for other in range(want.ndim) if other != axis), keepdims=True)
    return found


def _counted(wrong: np.ndarray) -> Closeness:
    if count := np.count_nonzero(wrong):
        return Closeness("different", note=f"{count:,} of {wrong.size:,} elements differ")
    return Closeness("same")


def _is_text(array: np.ndarray) -> bool:
    return array.dtype.kind in "OUST"


def _kind(result: Any) -> str:
    return {list: "a sequence", dict: "a map", type(None): "nothing"}.get(type(result), "a tensor")
