"""Running a module as an export would, and leaving it and the process as they were."""

import random
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from graphkit.blame import Place
from graphkit.ir.binding import as_array
from graphkit.pytorch.places import Locator

PYTHON_READS = frozenset({"item", "_local_scalar_dense", "is_nonzero", "equal", "allclose"})
_SMALL_BUFFER = 2**16


class Watch(TorchDispatchMode):  # type: ignore[misc]
    """Sees each ATen call that is made while it is entered, those in the branch that `torch.cond` takes too."""

    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and importing the compiler takes seconds."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, torch._ops.HigherOrderOperator) and func.name() == "cond":
            condition, if_true, if_false, operands = args
            branch = if_true if condition else if_false
            with self:
                return branch(*operands)
        return self.see(func, args, kwargs or {})

    def see(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes the call."""
        raise NotImplementedError


def call_name(func: Any) -> str:
    return str(getattr(func, "overloadpacket", func).__name__)


def tensors_in(item: Any) -> list[Any]:
    if isinstance(item, list | tuple):
        return [tensor for member in item for tensor in tensors_in(member)]
    return [item] if isinstance(item, torch.Tensor) else []


def memory_of(tensor: Any) -> int:
    """The same for tensors that are views of each other."""
    try:
        return int(tensor.untyped_storage().data_ptr()) or id(tensor)
    except (RuntimeError, NotImplementedError):  # Sparse tensors and subclasses have no storage of their own.
        return id(tensor)


def arguments_of(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[dict[str, Any], list[Any]]:
    """An ATen call's arguments by name, with the defaults; and the tensors that it writes to."""
    if not hasattr(func, "_schema"):
        return {str(place): item for place, item in enumerate(args)} | kwargs, []
    formal = func._schema.arguments
    named = {
        one.name: args[at] if at < len(args) else kwargs.get(one.name, one.default_value)
        for at, one in enumerate(formal)
    }
    written = [named[one.name] for one in formal if one.alias_info and one.alias_info.is_write]
    if named.get("training") is True or named.get("use_input_stats") is True:  # No schema declares these.
        written += [named.get("running_mean"), named.get("running_var")]
    return named, tensors_in(written)


@dataclass(slots=True)
class Effects:
    """Of one run: the memory that it `read`, the names of what it `changed`, and whether it `drew` random numbers.

    The places are the first at which it drew, ordered numbers that have no one order, and branched on its inputs.
    """

    read: set[int] = field(default_factory=set)
    changed: list[str] = field(default_factory=list)
    drew: bool = False
    drew_at: Place | None = None
    tied_at: Place | None = None
    branched_at: Place | None = None

    @property
    def is_random(self) -> bool:
        """Also by a generator that the module does not hold."""
        return self.drew or self.drew_at is not None


class Guard(Watch):
    """Copies a weight just before a call writes to it, as copying them all would double the module's memory."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.effects, self._module = Effects(), module
        self._uncopied: dict[int, list[tuple[str, Any]]] = defaultdict(list)
        self._copies: list[tuple[str, Any, Any]] = []
        self._following = WeakIdKeyDictionary()
        for name, tensor in _held_tensors(module):
            # Not every write is seen: one through NumPy, or by a custom operator that does not declare it.
            if not isinstance(tensor, torch.nn.Parameter) and tensor.numel() <= _SMALL_BUFFER:
                self._copies.append((name, tensor.data, tensor.detach().clone()))
            else:
                self._uncopied[memory_of(tensor)].append((name, tensor.data))

    def follow(self, tensors: Iterable[Any]) -> None:
        """They depend on the inputs."""
        self._following.update((tensor, True) for tensor in tensors)

    def see(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        named, written = arguments_of(func, args, kwargs)
        if isinstance(func, torch._ops.HigherOrderOperator):  # What its functions read cannot be seen.
            self.effects.read.update(self._uncopied)
        self.effects.read.update(map(memory_of, read := tensors_in(list(named.values()))))
        for tensor in written:
            self._copies += [(name, own, own.clone()) for name, own in self._uncopied.pop(memory_of(tensor), ())]
        may_draw = torch.Tag.nondeterministic_seeded in getattr(func, "tags", ())
        returned = self._drawing(func, args, kwargs, named.get("generator")) if may_draw else func(*args, **kwargs)
        if any(tensor in self._following for tensor in read):
            self.follow(tensors_in(returned))
            self._note_choice(call_name(func), named, returned)
        return returned

    def _drawing(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], generator: Any) -> Any:
        source = generator or torch.default_generator
        state, returned = source.get_state(), func(*args, **kwargs)
        if not self.effects.drew_at and not torch.equal(state, source.get_state()):
            self.effects.drew_at = self._here()
        return returned

    def _note_choice(self, name: str, arguments: dict[str, Any], returned: Any) -> None:
        if name in ("topk", "sort") and not self.effects.tied_at and _is_order_open(arguments, returned[0]):
            self.effects.tied_at = self._here()
        if name in PYTHON_READS and isinstance(returned, bool) and not self.effects.branched_at:
            frame = (place := self._here()).frame
            # Libraries check their masks in helpers, which step aside for an exporter.
            if frame and self._locator.is_in_forward() and not frame.code.startswith("assert"):
                self.effects.branched_at = place

    def _here(self) -> Place:
        return self._locator.here()[-1]

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self._module)

    def put_back(self) -> None:
        for name, tensor, saved in self._copies:
            if tensor.layout == torch.strided and not _are_equal(tensor, saved):
                self.effects.changed.append(name)
                with torch.inference_mode():
                    tensor.copy_(saved)


def _is_order_open(arguments: dict[str, Any], values: Any) -> bool:
    """Of a topk or a sort that gave these values. One that ties with the last may have been left out."""
    if arguments.get("stable") or not (values.ndim and values.numel()):
        return False
    x, values = (one.movedim(arguments["dim"], -1) for one in (arguments["self"], values))
    is_tied = (values[..., 1:] == values[..., :-1]).any() or ((x == values[..., -1:]).sum(-1) > 1).any()
    return bool(is_tied or not arguments.get("sorted", True))


@contextmanager
def evaluating(module: Any, seed: int) -> Iterator[Guard]:
    """Inside, the module is in eval mode, and takes neither compiled nor fused paths, as no exporter does."""
    with ExitStack() as stack:
        for part in module.modules():
            stack.callback(_restorer(part))
            if hasattr(part, "training"):
                part.training = False  # `eval()` can be overridden to do more, such as merging weights.
        for _, tensor in _held_tensors(module):
            stack.callback(_rebind, tensor, tensor.data, tensor.grad if tensor.is_leaf else None)
            if tensor.is_leaf and tensor.grad is not None:
                tensor.grad = None  # A forward that calls backward() would add to it.
        guard = Guard(module)
        stack.callback(guard.put_back)
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        stack.enter_context(torch.jit.optimized_execution(False))
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(_seeded(module, seed, guard))
        yield guard


@contextmanager
def _seeded(module: Any, seed: int, guard: Guard) -> Iterator[None]:
    devices = {tensor.device for tensor in module.parameters() if tensor.device.type != "cpu"}
    backends = [
        (getattr(torch, one.type), one) for one in devices if hasattr(getattr(torch, one.type, None), "get_rng_state")
    ]

    held = (item for part in module.modules() for item in vars(part).values() if isinstance(item, torch.Generator))
    generators = [torch.default_generator, *held]

    def state() -> list[Any]:
        on_devices = [backend.get_rng_state(device) for backend, device in backends]
        return [random.getstate(), np.random.get_state(), [one.get_state() for one in generators], on_devices]

    def fingerprint() -> list[Any]:
        python, numpy, own, on_devices = state()
        return [python, numpy[1].tobytes(), numpy[2:], *(as_array(one).tobytes() for one in (*own, *on_devices))]

    python, numpy, own, on_devices = state()
    try:
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for generator in generators:
            generator.manual_seed(seed)
        for backend, device in backends:
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        start = fingerprint()
        yield
        guard.effects.drew = fingerprint() != start
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        for generator, saved in zip(generators, own, strict=True):
            generator.set_state(saved)
        for (backend, device), saved in zip(backends, on_devices, strict=True):
            backend.set_rng_state(saved, device)


def _restorer(part: Any) -> Callable[[], None]:
    """For one module's attributes, and what its lists and dicts hold: its hooks, buffers and caches among them."""
    attributes = dict(vars(part))
    contents: list[tuple[Any, Any]] = [
        (item, copy(item)) for item in attributes.values() if isinstance(item, dict | list | set | deque)
    ]
    scripted = {name: getattr(part, name) for name in _scripted_attributes(part)}

    def restore() -> None:
        vars(part).clear()
        vars(part).update(attributes)
        for item, saved in contents:
            if isinstance(item, list | deque):
                item.clear()
                item.extend(saved)
            elif len(item) != len(saved) or (
                isinstance(item, dict) and any(item.get(k) is not saved[k] for k in saved)
            ):
                item.clear()
                item.update(saved)
        for name, item in scripted.items():
            setattr(part, name, item)

    return restore


def _scripted_attributes(part: Any) -> list[str]:
    """A ScriptModule keeps its attributes outside Python."""
    if not isinstance(part, torch.jit.ScriptModule):
        return []
    kind = torch._C.ConcreteModuleType.from_jit_type(part._c._type())
    return [name for name, (_, is_parameter) in kind.get_attributes().items() if not is_parameter]


def _held_tensors(module: Any) -> Iterator[tuple[str, Any]]:
    """Parameters, buffers, and tensors that are plain attributes."""
    yield from (*module.named_parameters(), *module.named_buffers())
    seen = {memory_of(parameter) for parameter in module.parameters()}
    for prefix, part in module.named_modules():
        for name, item in vars(part).items():
            own = (tensor for tensor in tensors_in(item) if memory_of(tensor) not in seen)
            yield from ((f"{prefix}.{name}".lstrip("."), tensor) for tensor in own)


def _rebind(tensor: Any, data: Any, grad: Any) -> None:
    if tensor.layout == torch.strided and (memory_of(tensor), tensor.shape) != (memory_of(data), data.shape):
        tensor.data = data
    if tensor.is_leaf and tensor.grad is not grad:
        tensor.grad = grad


def _are_equal(tensor: Any, saved: Any) -> bool:
    return bool(torch.equal(tensor, saved) or ((tensor == saved) | (tensor.isnan() & saved.isnan())).all())
