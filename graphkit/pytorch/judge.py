"""The torch object that the user gave, as something to call."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from graphkit.errors import GraphkitError
from graphkit.ir import dtypes
from graphkit.ir.binding import as_array
from graphkit.ir.stacks import Frame, authors_frame
from graphkit.messages import counted, listed
from graphkit.pytorch.calls import Call
from graphkit.pytorch.leaves import Leaf, leaves
from graphkit.pytorch.state import Effects, evaluating, memory_of
from graphkit.runtime.tolerance import Tolerance, closeness, coarsest


class ModuleFailed(GraphkitError):
    """The module's own code raised."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """One run. The `call` holds tensors of our own, and `returned` arrays. `random` are places among those."""

    call: Call
    returned: list[Leaf]
    random: frozenset[int]
    effects: Effects


class Judge:
    def __init__(self, given: Any, seed: int) -> None:
        self._program = given if isinstance(given, torch.export.ExportedProgram) else None
        self.module = given.module() if self._program else given
        while (inner := _wrapped(self.module)) is not None:
            self.module = inner
        self._seed, self._is_compiled = (
            seed,
            any(map(_is_compiled, (self.module if self._program else given).modules())),
        )
        self._weights = [*self.module.parameters(), *self.module.buffers()]
        if any(torch.nn.parameter.is_lazy(one) or one.is_meta for one in self._weights):
            raise GraphkitError("the module has weights without numbers: lazy ones, or ones on the meta device")
        self._device = self._weights[0].device if self._weights else None
        self._dtype = next((one.dtype for one in self._weights if one.is_floating_point()), None)

    def precision(self, outcomes: list[Outcome]) -> str:
        """Of the weights that those runs read."""
        kinds = {one.dtype for one in self._weights if any(memory_of(one) in run.effects.read for run in outcomes)}
        device = self._device.type if self._device else "cpu"
        kinds |= {torch.get_autocast_dtype(device)} if torch.is_autocast_enabled(device) else set()
        return coarsest({str(kind).removeprefix("torch.") for kind in kinds})

    @cached_property
    def signature(self) -> inspect.Signature:
        if not callable(forward := getattr(self.module, "forward", None)):
            raise GraphkitError("the module has no forward method")
        if not hasattr(forward, "schema"):
            return inspect.signature(forward)
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        formal = [
            (one.name, one.default_value if one.has_default_value() else empty) for one in forward.schema.arguments
        ]
        return inspect.Signature(
            [inspect.Parameter(name.replace(".", "_"), kind, default=value) for name, value in formal[1:]]
        )

    def run(self, call: Call) -> Outcome:
        """Tensors are first tried as they are, and then on the module's device and in its float type."""
        try:
            return self._outcome(self._copied(call, adapt=False))
        except ModuleFailed:
            given = [leaf.item for leaf in leaves((call.args, call.kwargs)) if leaf.is_tensor]
            kinds = [
                [(one.dtype, one.device) for one in (self._tensor(item, adapt) for item in given)]
                for adapt in (False, True)
            ]
            if kinds[0] == kinds[1]:
                raise
            return self._outcome(self._copied(call, adapt=True))

    def _outcome(self, call: Call) -> Outcome:
        returned, effects = self.call(self.fresh(call), torch.no_grad())
        arrays, random = as_arrays(returned), set[int]()
        if effects.is_random:
            again = as_arrays(self.call(self.fresh(call), torch.no_grad(), seed=self._seed + 1)[0])
            random = {place for place, leaf in enumerate(arrays) if not repeats([leaf], again[place : place + 1])}
        return Outcome(call, arrays, frozenset(random), effects)

    def call(
        self, call: Call, mode: AbstractContextManager[Any], watch: Any = None, seed: int | None = None
    ) -> tuple[list[Leaf], Effects]:
        """The leaves of what the module returns, and what else it did. The module may write to the call's tensors."""
        args, kwargs = self._as_exported(call) if self._program else (call.args, call.kwargs)
        with evaluating(self.module, self._seed if seed is None else seed) as guard:
            guard.follow(leaf.item for leaf in leaves((args, kwargs)) if torch.is_tensor(leaf.item))
            try:
                with mode, guard, watch or nullcontext():
                    returned = list(leaves(self.module(*args, **kwargs)))
                    return list(map(_cloned, returned)), guard.effects
            except GraphkitError:
                raise
            except Exception as error:  # The user's code may raise anything.
                raise ModuleFailed(_described(error)) from error

    def fresh(self, call: Call) -> Call:
        return self._copied(call, adapt=False)

    def caveats(self, outcomes: list[Outcome]) -> Iterator[str]:
        yield from self._mode_caveats(outcomes)
        if self._is_compiled:
            yield "the module was run without torch.compile, so the compiled code was not checked"
        if changed := dict.fromkeys(name for outcome in outcomes for name in outcome.effects.changed):
            yield f"each call changes the module's {listed(map(repr, changed), limit=3)}; one call was compared"
        read = set().union(*(outcome.effects.read for outcome in outcomes))
        owned = {
            name: set(map(memory_of, part.parameters(recurse=False))) for name, part in self.module.named_modules()
        }
        if idle := [repr(name) for name, own in owned.items() if name and own and own.isdisjoint(read)]:
            some = counted(len(idle), "module")
            yield f"not covered: {some} that these inputs did not reach ({listed(idle, limit=4)})"
        if self._device and self._device.type == "cuda" and self._dtype == torch.float32:
            yield "on CUDA, PyTorch may compute float32 in TF32, which is about 0.1% off; the CPU does not"

    def _mode_caveats(self, outcomes: list[Outcome]) -> Iterator[str]:
        if training := [name for name, part in self.module.named_modules() if _is_training(part)]:
            which = "the module" if "" in training else listed(map(repr, training), limit=4)
            verb = "is" if "" in training or len(training) == 1 else "are"
            yield (
                f"{which} {verb} in training mode, in which Dropout and BatchNorm give other results. It was run in "
                "eval mode, which an export is for, and left as it was; call .eval() before you export or compare it"
            )
        if place := next(filter(None, (outcome.effects.drew_at for outcome in outcomes if outcome.random)), None):
            yield (
                f"even in eval mode the module draws random numbers, in {place.whereabouts}, as a dropout does "
                "that is not given training=self.training, or was traced in training mode"
            )

    def _as_exported(self, call: Call) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A program takes by keyword just what it was exported with by keyword."""
        assert self._program is not None
        bound = self.signature.bind(*call.args, **call.kwargs).arguments
        keywords = self._program.call_spec.in_spec.child(1).context
        return tuple(item for name, item in bound.items() if name not in keywords), {
            name: bound[name] for name in keywords
        }

    def _copied(self, call: Call, *, adapt: bool) -> Call:
        given = (leaf.item for leaf in leaves((call.args, call.kwargs)) if leaf.is_tensor)
        copies: dict[int, Any] = {id(item): self._tensor(item, adapt) for item in given}
        copies |= {id(part): part for part in self.module.modules()}
        try:
            args, kwargs = deepcopy((call.args, dict(call.kwargs)), copies)
        except Exception as error:  # An argument's own __deepcopy__ may raise anything.
            raise GraphkitError(f"inputs= cannot be copied, and the module might change them: {error}") from error
        return replace(call, args=args, kwargs=kwargs)

    def _tensor(self, item: Any, adapt: bool) -> Any:
        tensor = item.detach().clone() if torch.is_tensor(item) else _from_numpy(item)
        # NumPy's float64 is seldom meant.
        if tensor.is_floating_point() and (adapt or (tensor is not item and item.dtype == np.float64)):
            tensor = tensor.to(self._dtype or (torch.float32 if tensor.dtype == torch.float64 else tensor.dtype))
        return tensor.to(self._device) if adapt and self._device else tensor


def _cloned(leaf: Leaf) -> Leaf:
    """A result may be a buffer, which is about to be put back."""
    return leaf._replace(item=leaf.item.clone()) if torch.is_tensor(leaf.item) else leaf


def as_arrays(found: list[Leaf]) -> list[Leaf]:
    return [leaf._replace(item=array_of(leaf.item)) if leaf.is_tensor else leaf for leaf in found]


def array_of(item: Any) -> np.ndarray:
    if torch.is_tensor(item):
        item = item.dequantize() if item.is_quantized else item.to_dense() if item.layout != torch.strided else item
        item = item.resolve_conj().resolve_neg()
    return as_array(item)


def repeats(first: list[Leaf], again: list[Leaf]) -> bool:
    pairs = ((np.asarray(one.item), np.asarray(other.item)) for one, other in zip(first, again, strict=True))
    return len(first) == len(again) and all(
        closeness(*pair, Tolerance(), same_dtype=True).status != "different" for pair in pairs
    )


def _from_numpy(array: np.ndarray) -> Any:
    name = array.dtype.name
    if dtypes.is_float(name) and array.dtype.isbuiltin != 1 and hasattr(torch, name):
        return torch.from_numpy(array.astype(np.float32)).to(getattr(torch, name))
    try:
        return torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
    except TypeError as error:
        raise GraphkitError(f"PyTorch has no tensors of {name}, which inputs= holds") from error


def _wrapped(module: Any) -> Any:
    """The module inside one that only compiles or distributes it."""
    if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return module.module
    return vars(module).get("_modules", {}).get("_orig_mod") if type(module).__name__ == "OptimizedModule" else None


def _is_training(module: Any) -> bool:
    """A traced graph, and the bare modules that hold its weights, have a flag that nothing reads."""
    is_bare = isinstance(module, torch.fx.GraphModule) or type(module) is torch.nn.Module
    is_bare = is_bare or type(module).__module__.startswith("torch.export")
    return getattr(module, "training", False) and not is_bare


def _is_compiled(module: Any) -> bool:
    return type(module).__name__ == "OptimizedModule" or vars(module).get("_compiled_call_impl") is not None


def _described(error: Exception) -> str:
    stack = [
        Frame(one.filename, one.lineno or 0, one.name, one.line or "")
        for one in traceback.extract_tb(error.__traceback__)
    ]
    frame = authors_frame([one for one in stack if not one.file.startswith(__file__.removesuffix("judge.py"))])
    message = next(reversed(str(error).strip().splitlines()), "")[:300]
    return f"{type(error).__name__}{f' at {frame.place}' if frame else ''}: {message}"
