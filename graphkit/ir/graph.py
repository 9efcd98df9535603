"""Nodes, graphs and documents. They never change, and they hold broken graphs as they are.

Each `proto` field is the ONNX message that an element was read from. The writer starts from it, so that doc strings,
metadata and unknown fields survive; `dataclasses.replace` carries it along.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from graphkit.ir.dialects import ONNX, Dialect
from graphkit.ir.dims import Dim
from graphkit.ir.facts import UNKNOWN, Fact
from graphkit.ir.tensors import Tensor

Severity: TypeAlias = Literal["error", "warning", "note"]

CONSTANT_DTYPES = {"int": "int64", "float": "float32", "string": "object"}  # By an attribute's kind.
FIRST_IR_WITH_PLAIN_WEIGHTS = 4  # Before it, every initializer had to be an input too.
_GRAPH_KINDS = ("graph", "graphs")

next_uid = itertools.count().__next__


@dataclass(frozen=True, slots=True)
class Attribute:
    """`kind` is ONNX's AttributeType in lower case ("int", "floats", "graph", ...), or "undefined".

    `value` is an int, float, str, Tensor, Graph or Fact, or a tuple of one of them. In a function's body, `ref` names
    the function's attribute that supplies the value. Bytes that are not UTF-8 are surrogate escapes in a str.
    """

    name: str
    kind: str
    value: Any
    ref: str = ""
    proto: Any = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, name: str, value: Any) -> "Attribute":
        """The kind follows from the Python type; an empty list is "ints"."""
        if isinstance(value, Attribute):
            return replace(value, name=name)
        if not isinstance(value, list | tuple):
            return cls(name, *_kind_and_value(value))
        pairs = [_kind_and_value(item) for item in value]
        kinds = {kind for kind, _ in pairs} or {"int"}
        if kinds == {"int", "float"}:
            return cls(name, "floats", tuple(float(item) for _, item in pairs))
        if len(kinds) > 1:
            raise TypeError(f"attribute {name!r} mixes {' and '.join(sorted(kinds))}")
        return cls(name, f"{kinds.pop()}s", tuple(item for _, item in pairs))

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        if self.value is None or "tensor" not in self.kind:
            return ()
        return self.value if isinstance(self.value, tuple) else (self.value,)

    @property
    def graphs(self) -> tuple["Graph", ...]:
        if self.value is None or not self.kind.startswith("graph"):
            return ()
        return (self.value,) if self.kind == "graph" else self.value


def _kind_and_value(value: Any) -> tuple[str, Any]:
    if isinstance(value, int | np.integer | np.bool_):
        return "int", int(value)
    if isinstance(value, float | np.floating):
        return "float", float(value)
    if isinstance(value, np.ndarray):
        return "tensor", Tensor.of(value)
    for python_type, kind in ((str, "string"), (Tensor, "tensor"), (Graph, "graph"), (Fact, "type_proto")):
        if isinstance(value, python_type):
            return kind, value
    raise TypeError(f"a {type(value).__name__} cannot be an attribute")


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One operator call. An empty name among `inputs` or `outputs` is an omitted optional one.

    `domain` is "" for ONNX's default, "aten", "prim" and so on for TorchScript IR, and "caffe2" for a NetDef.
    `details` are labelled texts to show: "scope", "source", "doc", "engine", "device", "overload".
    `uid` survives `dataclasses.replace`, so it tells which node of an edited graph was which before.
    One Node object stands in one place of a document.
    """

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: tuple[Attribute, ...] = ()
    name: str = ""
    domain: str = ""
    details: tuple[tuple[str, str], ...] = ()
    proto: Any = field(default=None, repr=False)
    uid: int = field(default_factory=next_uid, repr=False)

    @classmethod
    def of(
        cls, op: str, inputs: Iterable[str], outputs: Iterable[str], /, name: str = "", domain: str = "", **attrs: Any
    ) -> "Node":
        """Attributes given as None are left out."""
        attributes = tuple(Attribute.of(key, value) for key, value in attrs.items() if value is not None)
        return cls(op, tuple(inputs), tuple(outputs), attributes, name, domain)

    def attribute(self, name: str) -> Attribute | None:
        for attribute in self.attributes:
            if attribute.name == name:
                return attribute
        return None

    def attr(self, name: str, default: Any = None) -> Any:
        for attribute in self.attributes:
            if attribute.name == name and attribute.value is not None:
                return attribute.value
        return default

    def with_attrs(self, /, **changes: Any) -> "Node":
        """Sets attributes, keeping their order; None removes one."""
        merged = {attribute.name: attribute for attribute in self.attributes}
        for name, value in changes.items():
            if value is None:
                merged.pop(name, None)
            else:
                merged[name] = Attribute.of(name, value)
        return replace(self, attributes=tuple(merged.values()))

    def with_input(self, position: int, name: str) -> "Node":
        padded = self.inputs + ("",) * (position - len(self.inputs))
        return replace(self, inputs=(*padded[:position], name, *padded[position + 1 :]))

    def detail(self, label: str) -> str:
        return next((text for key, text in self.details if key == label), "")

    def subgraphs(self) -> Iterator[tuple[str, "Graph"]]:
        """Each nested graph, with the name of the attribute that holds it."""
        for attribute in self.attributes:
            for graph in attribute.graphs if attribute.kind in _GRAPH_KINDS else ():
                yield attribute.name, graph

    @property
    def constant(self) -> Tensor | None:
        """What an ONNX Constant writes, in any of its attribute forms, or a prim::Constant's tensor. Else None."""
        for attribute in self.attributes if self.op == "Constant" and self.domain in ("", "prim") else ():
            if attribute.name in ("value", "sparse_value") and isinstance(attribute.value, Tensor):
                return attribute.value
            dtype = CONSTANT_DTYPES.get(attribute.kind.removesuffix("s"))
            if dtype and attribute.name == f"value_{attribute.kind}" and attribute.value is not None:
                return Tensor.of(attribute.value, dtype)
        return None

    @property
    def handle(self) -> str:
        """What a user calls this node: its name, else its first output, else its operator."""
        return self.name or next((name for name in self.outputs if name), self.op)

    @property
    def label(self) -> str:
        """The node in a sentence."""
        if self.name:
            return f"{self.op} {self.name!r}"
        return f"the {self.op} that writes {self.handle!r}" if any(self.outputs) else f"a {self.op}"


@dataclass(frozen=True, slots=True)
class ValueInfo:
    """A declaration: a claim to check. `spelling` is the type as TorchScript IR spells it, such as `int[]`.

    An input that stands for a weight has a `weight_name`: its key in PyTorch's state_dict.
    """

    name: str
    type: Fact = UNKNOWN
    spelling: str = ""
    proto: Any = field(default=None, compare=False, repr=False)
    weight_name: str = field(default="", compare=False)

    def with_dtype(self, dtype: str) -> "ValueInfo":
        return replace(self, type=replace(self.type, dtype=dtype))


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    nodes: tuple[Node, ...] = ()
    inputs: tuple[ValueInfo, ...] = ()
    outputs: tuple[ValueInfo, ...] = ()
    initializers: tuple[Tensor, ...] = ()
    value_info: tuple[ValueInfo, ...] = ()
    name: str = ""
    proto: Any = field(default=None, repr=False)

    def walk(self) -> Iterator["Graph"]:
        """This graph and every graph nested in it, outer ones first."""
        pending = [self]
        while pending:
            graph = pending.pop()
            yield graph
            holders = [one for node in graph.nodes for one in node.attributes if one.kind in _GRAPH_KINDS]
            pending += reversed([inner for attribute in holders for inner in attribute.graphs])


@dataclass(frozen=True, slots=True, eq=False)
class Function:
    """An ONNX local function. `attributes` are its parameters; one without a default has the value None."""

    name: str
    domain: str
    body: Graph
    opsets: Mapping[str, int]
    attributes: tuple[Attribute, ...] = ()
    overload: str = ""
    proto: Any = field(default=None, repr=False)

    @property
    def identifier(self) -> tuple[str, str, str]:
        return self.domain, self.name, self.overload


@dataclass(frozen=True, slots=True)
class Remark:
    """Something that a loader has to tell the user. It shows among the findings."""

    code: str
    message: str
    severity: Severity = "note"
    values: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Document:
    """Everything that one source holds.

    `format` names the format that was read, and `dialect` is whose operators the graph uses: TorchScript IR of onnx::
    nodes has the format "jit" and the dialect ONNX. `opsets` spells the default domain "". `braces` marks TorchScript
    IR from before PyTorch 1.1. `size_ranges` bounds the sizes for which torch.export made a program, and
    `size_guards` are its other conditions on them. Its lowering checks none, and has them all as `intended_sizes`:
    a size, a sign and a size each.
    """

    graph: Graph
    format: str = "onnx"
    dialect: Dialect = ONNX
    opsets: Mapping[str, int] = field(default_factory=dict)
    ir_version: int = 0
    functions: tuple[Function, ...] = ()
    remarks: tuple[Remark, ...] = ()
    braces: bool = False
    name: str = ""
    proto: Any = field(default=None, repr=False)
    size_ranges: Mapping[str, tuple[int | None, int | None]] = field(default_factory=dict)
    size_guards: tuple[str, ...] = ()
    intended_sizes: tuple[tuple[Dim, str, Dim], ...] = ()

    @property
    def is_onnx(self) -> bool:
        """Whether the operators are ONNX's, whatever the format."""
        return self.dialect.name == ONNX.name

    def graphs(self) -> Iterator[Graph]:
        """The main graph, the functions' bodies and all that is nested in them."""
        yield from self.graph.walk()
        for function in self.functions:
            yield from function.body.walk()

    def tensors(self) -> Iterator[Tensor]:
        """Every initializer, and every tensor in an attribute."""
        for graph in self.graphs():
            yield from graph.initializers
            for node in graph.nodes:
                for attribute in node.attributes:
                    if "tensor" in attribute.kind:
                        yield from attribute.tensors
