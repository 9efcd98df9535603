"""Emits ONNX nodes, and knows the type of each value that it has emitted."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from graphkit.errors import LimitError
from graphkit.ir import UNKNOWN, Conflict, Expr, Fact, Namespace, Node, Tensor, dtypes
from graphkit.ir.dims import fresh_symbol
from graphkit.limits import MAX_TRACKED_ELEMENTS
from graphkit.lower.opset import data_outputs, data_variable, formal_inputs
from graphkit.lower.refusals import CannotLower, Malformed, ShapeFault
from graphkit.lower.wires import Size, Wire

END = 2**63 - 1
_NUMBER_DTYPES = {bool: "bool", int: "int64", float: "float64"}

# Given an ONNX node and the facts of what it reads: its outputs' facts, and what is wrong with it.
Oracle: TypeAlias = Callable[[Node, Mapping[str, Fact]], tuple[Sequence[Fact], Sequence[str]]]


@dataclass(slots=True)
class OnnxBlock:
    """The nodes of one ONNX graph under construction."""

    nodes: list[Node] = field(default_factory=list)
    constants: dict[tuple[str, tuple[int, ...], bytes], str] = field(default_factory=dict)


class Emitter:
    """An operand is a Wire, or whatever else a dialect's rules hand each other, such as a number or a list."""

    def __init__(self, oracle: Oracle, names: Namespace, budget: int) -> None:
        self.block = OnnxBlock()
        self.names = names
        self.facts: dict[str, Fact] = {}
        self.problems: list[Conflict] = []
        self._oracle = oracle
        self._stem = "value"
        self._stems: dict[str, str] = {}
        self._emitted = 0
        self._budget = budget

    def op(self, op: str, /, *inputs: Any, **attributes: Any) -> Wire:
        """Emits one node. An input is a Wire, None, an array, a list of sizes or a number.

        A number takes the dtype of the operands that it must agree with. Attributes given as None are left out.
        """
        return self.ops(op, 1, *inputs, **attributes)[0]

    def ops(self, op: str, count: int, /, *inputs: Any, **attributes: Any) -> list[Wire]:
        """Emits one node with `count` outputs."""
        self._spend(count)
        wires = [None if item is None else self._operand(op, inputs, place) for place, item in enumerate(inputs)]
        holds_data = [formal.variable == data_variable(op) for formal in formal_inputs(op, len(wires))]
        found = {wire.fact.dtype for wire, is_data in zip(wires, holds_data, strict=False) if wire and is_data}
        dtype = found.pop() if len(found) == 1 else None
        if dtype is None or (carrier := self._carrier(op, dtype, attributes)) == dtype:
            return self._emit(op, count, wires, attributes)
        # A mask of bools stays one, but all floats move together.
        moves = [is_data or dtypes.is_float(dtype) for is_data in holds_data]
        wires = [
            self._carried(wire, carrier) if wire and moved and wire.fact.dtype == dtype else wire
            for wire, moved in zip(wires, moves, strict=False)
        ]
        uncast = self._emit(op, count, wires, attributes, f"{self._stem}_uncast")
        results = zip(uncast, data_outputs(op) * count, strict=False)
        return [self.cast(wire, dtype) if is_data else wire for wire, is_data in results]

    def _carried(self, x: Wire, carrier: str) -> Wire:
        """Named as `fix()` names such a cast, since replay code may refer to either."""
        hint = f"{self._stems.get(x.name, x.name)}_{carrier}"
        return self._emit("Cast", 1, [x], {"to": dtypes.to_onnx(carrier)}, hint)[0]

    def _emit(
        self, op: str, count: int, inputs: list[Wire | None], attributes: dict[str, Any], hint: str = ""
    ) -> list[Wire]:
        names = [wire.name if wire else "" for wire in inputs]
        while names and not names[-1]:
            names.pop()
        node = Node.of(op, names, [self.names.fresh(hint or f"{self._stem}_{op}") for _ in range(count)], **attributes)
        facts, faults = self._oracle(node, self.facts)
        if faults:
            self._object(faults[0])
        self._inspect(node)
        self.block.nodes.append(node)
        self._stems |= dict.fromkeys(node.outputs, self._stem)
        return [self.define(name, fact) for name, fact in zip(node.outputs, facts, strict=True)]

    def const(self, values: Any, dtype: str | None = None) -> Wire:
        """A Tensor, an array, or Python numbers: by default int64, float32 or bool."""
        if isinstance(values, Tensor):
            return self.op("Constant", value=values)
        array = np.asarray(values)
        if dtype is None and not isinstance(values, np.ndarray | np.generic):
            dtype = "int64" if array.size == 0 else {"f": "float32", "i": "int64"}.get(array.dtype.kind)
        if dtype is not None:
            try:
                with np.errstate(all="ignore"):
                    array = array.astype(dtypes.to_numpy(dtype))
            except (OverflowError, TypeError, ValueError) as error:
                raise Malformed(f"it was given something that {dtype} cannot hold") from error
        if array.size > MAX_TRACKED_ELEMENTS or array.dtype.kind not in "biuf":
            return self.const(Tensor.of(array))
        key = (array.dtype.name, array.shape, array.tobytes())
        if key not in self.block.constants:
            self._spend(1)
            name = self.block.constants[key] = self.fresh_name("const")
            self.block.nodes.append(Node.of("Constant", (), (name,), value=array))
            self.define(name, Fact(array.dtype.name, array.shape, tuple(array.ravel().tolist())))
        name = self.block.constants[key]
        return Wire(name, self.facts[name])

    def ints(self, sizes: Wire | Sequence[Size]) -> Wire:
        """A 1-d int64 tensor, joined from Python ints and 0-d or 1-d Wires."""
        parts = [sizes] if isinstance(sizes, Wire) else sizes
        if not isinstance(parts, Iterable) or not all(isinstance(part, Wire | Real | np.bool_) for part in parts):
            raise Malformed("it was given something else where it needs a list of sizes")
        if not any(isinstance(part, Wire) for part in parts):
            return self.const(parts, "int64")
        pieces = [self.cast(part, "int64") if isinstance(part, Wire) else self.const([part], "int64") for part in parts]
        pieces = [piece if piece.fact.rank == 1 else self.op("Reshape", piece, [-1]) for piece in pieces]
        return pieces[0] if len(pieces) == 1 else self.op("Concat", *pieces, axis=0)

    def cast(self, x: Wire, dtype: str) -> Wire:
        return x if x.fact.dtype == dtype else self.op("Cast", x, to=dtypes.to_onnx(dtype))

    def size(self, x: Wire, axis: int) -> Size:
        """One dim: a Python int where it is known, else a 0-d Wire."""
        if x.fact.shape is not None and isinstance(known := x.shape[self.axis(x, axis)], int):
            return known
        return self.op("Gather", self.op("Shape", x), axis)

    def sizes(self, x: Wire) -> list[Size]:
        return [self.size(x, axis) for axis in range(x.rank)]

    def product(self, sizes: Sequence[Size]) -> Size:
        total: Size = 1
        for size in sizes:
            if isinstance(total, int) and isinstance(size, int):
                total *= size
            else:
                total = size if total == 1 else self.op("Mul", total, size)
        return total

    def reshape(self, x: Wire, sizes: Wire | Sequence[Size]) -> Wire:
        """As in NumPy: a size of 0 means 0."""
        shape = self.ints(sizes)
        known = shape.fact.items
        # ONNX forbids allowzero beside -1.
        may_be_zero = known is None or (-1 not in known and not all(isinstance(size, int) and size for size in known))
        return self.op("Reshape", x, shape, allowzero=1 if may_be_zero else None)

    def full(self, sizes: Wire | Sequence[Size], value: float, dtype: str) -> Wire:
        with np.errstate(all="ignore"):
            fill = np.array([value]).astype(dtypes.to_numpy(dtype))
        return self.op("ConstantOfShape", self.ints(sizes), value=fill)

    def axis(self, x: Wire, axis: int, extra: int = 0) -> int:
        """The axis counted from the front, among the rank of `x` plus `extra` places."""
        places = x.rank + extra
        if isinstance(axis, float) or not -places <= axis < places:
            raise ShapeFault(f"axis {axis} is out of range for {x.fact}")
        return axis % places

    def wire(self, operand: Any, like: Fact = UNKNOWN) -> Wire:
        """The operand as one ONNX value, to leave a branch or a loop. `like` is the type that it has to take."""
        if isinstance(operand, Wire):
            return operand
        if type(operand) in _NUMBER_DTYPES:
            return self.const(operand, like.dtype or _NUMBER_DTYPES[type(operand)])
        if isinstance(operand, list) and operand:
            return self.op("SequenceConstruct", *map(self.wire, operand))
        if isinstance(operand, list):
            return self.op("SequenceEmpty", dtype=dtypes.to_onnx(like.dtype or "float32"))
        raise CannotLower(f"ONNX has no value for {'None' if operand is None else f'a {type(operand).__name__}'}")

    def fact(self, operand: Any) -> Fact:
        """How an operand shows in tables and on edges."""
        if isinstance(operand, Wire):
            return operand.fact
        if type(operand) in _NUMBER_DTYPES:
            return Fact(_NUMBER_DTYPES[type(operand)], (), (operand,))
        if not isinstance(operand, list | tuple):
            return Fact(container=("opaque",))
        members = tuple(map(self.fact, operand))
        if isinstance(operand, tuple):
            return Fact(container=("opaque",), members=members)
        common = reduce(Fact.join, members) if members else UNKNOWN
        return Fact(common.dtype, common.shape, None, ("sequence", *common.container), members)

    def placeholder(self, fact: Fact) -> Wire:
        """A value that has a type but that nothing computes."""
        return self.define(self.fresh_name("missing"), fact)

    def refine(self, x: Wire, fact: Fact) -> Wire:
        """`x` under a fact that the rule knows to hold and that inference cannot see."""
        return replace(self.define(self.op("Identity", x).name, fact), scalar=x.scalar)

    def data_size(self) -> Expr:
        """A fresh name for a size that depends on data."""
        stem = re.sub(r"\W", "_", self._stem, flags=re.ASCII)[-24:]
        return fresh_symbol(self.names.fresh(f"{stem}_size" if stem[:1].isalpha() else f"size_{stem}"))

    def tensor_fact(self, tensor: Tensor) -> Fact:
        if tensor.size > MAX_TRACKED_ELEMENTS or tensor.problem():
            return Fact(tensor.dtype, tensor.shape)
        return self._oracle(Node.of("Constant", (), ("value",), value=tensor), self.facts)[0][0]

    def define(self, name: str, fact: Fact) -> Wire:
        self.facts[name] = fact
        return Wire(name, fact)

    def fresh_name(self, hint: str) -> str:
        return self.names.fresh(f"{self._stem}_{hint}")

    @contextmanager
    def inside(self, block: OnnxBlock) -> Iterator[OnnxBlock]:
        outer, self.block = self.block, block
        try:
            yield block
        finally:
            self.block = outer

    def _carrier(self, op: str, dtype: str, attributes: Mapping[str, Any]) -> str:
        """The dtype in which the ONNX operator is to compute on tensors of `dtype`. Its results are cast back."""
        return dtype

    def _object(self, fault: str) -> None:
        raise ShapeFault(fault)

    def _inspect(self, node: Node) -> None:
        """Sees each node before it is added."""

    def _spend(self, count: int) -> None:
        self._emitted += max(count, 1)
        if self._emitted > self._budget:
            raise LimitError(f"lowering the graph takes more than {self._budget:,} values")

    def _operand(self, op: str, inputs: tuple[Any, ...], place: int) -> Wire:
        item = inputs[place]
        if isinstance(item, Wire):
            return item
        if isinstance(item, list | tuple):
            return self.const(item) if any(isinstance(part, float) for part in item) else self.ints(item)
        if isinstance(item, np.ndarray | np.generic | Tensor):
            return self.const(item)
        if not isinstance(item, int | float):
            raise Malformed(f"it was given a {type(item).__name__} where it needs a tensor")
        variables = [formal.variable for formal in formal_inputs(op, len(inputs))]
        for variable, peer in zip(variables, inputs, strict=True):
            if variable == variables[place] and isinstance(peer, Wire):
                return self.const(item, peer.dtype) if peer.fact.dtype else self.op("CastLike", self.const(item), peer)
        return self.const(item)
