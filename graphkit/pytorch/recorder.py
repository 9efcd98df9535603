"""Recording each ATen call of one run: what it read, what it gave, and where it was made."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from graphkit.blame.recording import PYTHON_READ, Place, RecordingWriter
from graphkit.errors import GraphkitError
from graphkit.ir.module_names import plain_name
from graphkit.pytorch.calls import Interface
from graphkit.pytorch.judge import Judge, ModuleFailed, Outcome, array_of, as_arrays, repeats
from graphkit.pytorch.operators import onnx_attributes, onnx_operator, operand_names
from graphkit.pytorch.places import Locator
from graphkit.pytorch.state import PYTHON_READS, Watch, arguments_of, call_name, memory_of, tensors_in

_COPIES = frozenset({"alias", "clone", "contiguous", "detach", "lift_fresh", "lift_fresh_copy"})
_WITH_NUMBERS = frozenset({"Add", "Sub", "Mul", "Div", "Pow", "Clip", "Where", "Greater", "Less"})


def record(
    judge: Judge, interface: Interface, outcome: Outcome, fed: Mapping[str, int], outputs: Mapping[str, int]
) -> RecordingWriter:
    """Repeats the run. `fed` and `outputs` are the export's ports, each with the place of its leaf.

    In inference mode an operator such as `linear` arrives whole, but not every module runs in it.
    """

    def attempt(mode: Any, kept: set[str] | None) -> RecordingWriter | None:
        call, writer = judge.fresh(outcome.call), RecordingWriter(kept)
        writer.recording.precision = judge.precision([outcome])
        recorder, given = _Recorder(judge.module, writer), interface.leaves(call)
        for place, leaf in enumerate(given):
            if leaf.is_tensor:
                recorder.argument(leaf.name, leaf.item, [port for port in fed if fed[port] == place])
        try:
            returned, _ = judge.call(call, mode(), recorder)
        except ModuleFailed:
            return None
        if not repeats(outcome.returned, as_arrays(returned)):
            return None
        for port, place in outputs.items():
            writer.output(port, recorder.value(returned[place].item), np.asarray(outcome.returned[place].item))
        return writer

    for mode in (torch.inference_mode, torch.no_grad):
        if (writer := attempt(mode, None)) and (
            writer := attempt(mode, writer.worth_keeping()) if writer.is_full else writer
        ):
            return writer
    raise GraphkitError("the module no longer gives the results that were verified; verify it again")


class _Recorder(Watch):
    """Each result is written out at once, before an operator can change it in place."""

    def __init__(self, module: Any, writer: RecordingWriter) -> None:
        super().__init__()
        self._writer, self._locator = writer, Locator(module)
        writer.recording.kinds = self._locator.kinds()
        named = [*module.named_parameters(), *module.named_buffers()]
        self._weights = {_view(tensor): plain_name(name) for name, tensor in reversed(named)}
        # Each live tensor's value, and how many writes in place there had been by then.
        self._values = WeakIdKeyDictionary()
        self._writes: dict[int, tuple[str, int, tuple[Place, ...]]] = {}
        self._clock = 0

    def argument(self, name: str, tensor: Any, ports: list[str]) -> None:
        self._note(tensor, self._writer.argument(name, array_of(tensor), ports))

    def value(self, item: Any) -> str:
        if not torch.is_tensor(item):
            return self._writer.weight("constant", np.asarray(item))
        if item not in self._values:
            self._note(item, self._writer.weight(self._weights.get(_view(item), "constant"), _array(item)))
        name, clock = self._values[item]
        written, when, places = self._writes.get(memory_of(item), ("", 0, ()))
        if when > clock:  # Through another view of it.
            (name,) = self._writer.step("write", "ScatterND", [name, written], [_array(item)], places)
            self._note(item, name)
        return str(name)

    def see(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        name = call_name(func)
        named, written = arguments_of(func, args, kwargs)
        op, read = onnx_operator(name), [named[one] for one in operand_names(name, list(named))]
        sources = tensors_in(read)
        operands = [self.value(tensor) for tensor in sources]
        returned = func(*args, **kwargs)
        results = tensors_in(returned) or written
        if name in PYTHON_READS:
            self._writer.step(name, PYTHON_READ, operands, [None], self._locator.here())
        elif len(results) == 1 and sources and not written and (name in _COPIES or results[0] is sources[0]):
            self._note(results[0], operands[0])
        elif results:
            numbers = [item for key, item in named.items() if type(item) in (int, float) and key != "alpha"]
            operands += [self.value(float(number)) for number in numbers] if op in _WITH_NUMBERS else []
            attributes = onnx_attributes(name, named, sources[0].ndim if sources else 0)
            places = self._locator.here()
            names = self._writer.step(name.strip("_"), op, operands, list(map(_array, results)), places, attributes)
            self._clock += bool(written)
            for tensor, value in zip(results, names, strict=True):
                self._note(tensor, value)
            self._writes |= {memory_of(tensor): (names[0], self._clock, places) for tensor in written}
        return returned

    def _note(self, tensor: Any, value: str) -> None:
        self._values[tensor] = value, self._clock


def _view(tensor: Any) -> tuple[int, tuple[int, ...], int]:
    return memory_of(tensor), tuple(tensor.shape), tensor.storage_offset() if tensor.layout == torch.strided else 0


def _array(tensor: Any) -> np.ndarray | None:
    """None for a tensor that is no plain array, such as a nested one."""
    try:
        return array_of(tensor)
    except (TypeError, RuntimeError, NotImplementedError):
        return None
