"""Whether two results are the same within rounding, and by how much they differ."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from graphkit.ir import dtypes

Status: TypeAlias = Literal["same", "different", "not compared"]

# For each precision: the relative tolerance, the share of a typical element allowed as absolute error, and its floor.
_ROUNDING = {"float32": (1e-3, 1e-4, 1e-6), "float16": (1e-2, 1e-2, 1e-4), "bfloat16": (5e-2, 5e-2, 1e-3)}
EMPTY = "both are empty"
_LARGEST_TYPICAL = 100  # Beyond this, elements are more likely masks than numbers.


@dataclass(frozen=True, slots=True)
class Closeness:
    status: Status
    max_abs_error: float | None = None
    max_rel_error: float | None = None
    note: str = ""


@dataclass(frozen=True, slots=True)
class Tolerance:
    """What is None follows from `precision`, or from the results' dtype if that is coarser."""

    rtol: float | None = None
    atol: float | None = None
    precision: str = "float32"

    def bounds(self, want: np.ndarray, *found: str) -> tuple[float, float]:
        rtol, share, floor = max(_ROUNDING.get(name, _ROUNDING["float32"]) for name in (self.precision, *found))
        sizes = np.abs(want[np.isfinite(want) & (want != 0)])
        typical = min(float(np.median(sizes)), _LARGEST_TYPICAL) if sizes.size else 0.0
        return rtol if self.rtol is None else self.rtol, max(share * typical, floor) if self.atol is None else self.atol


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
    if same_dtype and want.dtype != got.dtype and not (_is_text(want) and _is_text(got)):
        return replace(result, status="different", note=f"dtype {got.dtype.name}, not {want.dtype.name}")
    return result


def combined(parts: list[Closeness]) -> Closeness:
    """Different if any part is; else the same if any part was compared."""
    leading = min(
        parts, key=lambda part: (("different", "same", "not compared").index(part.status), part.note == EMPTY)
    )
    return replace(
        leading,
        max_abs_error=max((part.max_abs_error for part in parts if part.max_abs_error is not None), default=None),
        max_rel_error=max((part.max_rel_error for part in parts if part.max_rel_error is not None), default=None),
    )


def _of_arrays(want: np.ndarray, got: np.ndarray, tolerance: Tolerance) -> Closeness:
    if not want.size:
        return Closeness("not compared", note=EMPTY)
    if _is_text(want) or _is_text(got):
        return _verdict(np.asarray(want.astype(object) != got.astype(object)))
    wide = np.complex128 if "c" in (want.dtype.kind, got.dtype.kind) else np.float64
    first, second = want.astype(wide).reshape(-1), got.astype(wide).reshape(-1)
    missing = np.isnan(first) & np.isnan(second)
    if missing.all():
        return Closeness("not compared", note="both are NaN throughout")
    if not np.isfinite(first).any() and (missing | (first == second)).all():
        return Closeness("not compared", note="neither has a finite number")
    errors = np.where(missing | (first == second), 0, np.nan_to_num(np.abs(first - second), nan=np.inf, posinf=np.inf))
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    if all(array.dtype.name == "bool" or dtypes.is_integer(array.dtype.name) for array in (want, got)):
        # float64 cannot tell large integers apart.
        exact = want.dtype.kind in "iu" and got.dtype.kind in "iu" and not (tolerance.atol or tolerance.rtol)
        wrong = (
            np.asarray(want != got) if exact else errors > (tolerance.atol or 0) + (tolerance.rtol or 0) * np.abs(first)
        )
    else:
        rtol, atol = tolerance.bounds(first, want.dtype.name, got.dtype.name)
        wrong = np.isinf(errors) | (errors > atol + rtol * np.abs(first))
        # Such a result may be rounding noise or a small signal; under the default floor any other would match it.
        if tolerance.atol is None and 0 < scale <= atol and not wrong.any() and errors.max() > rtol * scale:
            return Closeness("not compared", note=f"all numbers are below the tolerance of {atol:g}; pass atol=")
    largest = float(errors.max())
    relative = largest / float(scale) if scale else 0.0 if largest == 0 else np.inf
    return replace(_verdict(wrong), max_abs_error=largest, max_rel_error=relative)


def _verdict(wrong: np.ndarray) -> Closeness:
    if count := np.count_nonzero(wrong):
        return Closeness("different", note=f"{count:,} of {wrong.size:,} elements differ")
    return Closeness("same")


def _is_text(array: np.ndarray) -> bool:
    return array.dtype.kind in "OUST"


def _kind(result: Any) -> str:
    return {list: "a sequence", dict: "a map", type(None): "nothing"}.get(type(result), "a tensor")
