"""One node at a time in onnxruntime: a `Compute` for the stepper, for code in the worker process.

Nodes that are alike share a session, and their weights are fed to it, so a model costs few sessions and no copy.
"""

import ctypes
import re
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.formats.onnx import to_proto
from graphkit.ir import Document, Fact, Graph, Node, Tensor, ValueInfo, Wiring, dtypes
from graphkit.ir.graph import FIRST_IR_WITH_PLAIN_WEIGHTS
from graphkit.ops.schema import onnx_signature
from graphkit.ops.traits import MAY_BE_RANDOM
from graphkit.runtime import kernels
from graphkit.runtime.base import Refused
from graphkit.runtime.containers import CONTAINER_OPS
from graphkit.runtime.reference.interpreter import Meaning
from graphkit.runtime.rounding import NARROW, exactly_rounded
from graphkit.runtime.stepping import Visit

# A session with threads has a pool of its own, so only work of this many elements gets one, and few such are kept.
_THREADED_ELEMENTS = 2**15
_KEPT_SESSIONS = {False: 1024, True: 48}
_NO_KERNEL = re.compile(
    "Could not find an implementation|Failed to find kernel|No Op registered|is deprecated|not a registered function"
)
# The C++ condition that failed, where words follow it.
_ASSERTION = re.compile(r"^Exception during initialization: |(?<![^ ])[^ ].* was false\. (?=\w)")
_PORT = re.compile(r"""(?<=[("])(input|output) (\d+)(?=[)"])""")
_ONE_NODE_MODEL = re.compile(
    r"This is an invalid model\. |Node \(\) Op \(\w+\) |\[\w+InferenceError\] | in(?: node \(\)|$)"
    r"|In Node, .*? , Error "
)
# The runtime's Python interface knows only NumPy's own types.
FOREIGN_TYPES = {f"tensor({dtypes.schema_name(name)})" for name in dtypes.ALL if dtypes.to_numpy(name).isbuiltin != 1}


class NodeRunner:
    """Float16 and bfloat16 results are exactly rounded, and random operators give the same numbers for one `seed`.

    `by_reference` holds the nodes for which the runtime has no kernel, and which the reference evaluator computed.
    """

    def __init__(self, wiring: Wiring, seed: int = 0) -> None:
        self._wiring, self._seed = wiring, seed
        self.by_meaning = Meaning(wiring)
        self.by_reference: dict[Node, None] = {}
        self._shared: dict[bool, OrderedDict[Hashable, _Session | None]] = {False: OrderedDict(), True: OrderedDict()}
        # A generator's state lies in its session.
        self._random: dict[Hashable, _Session | None] = {}

    def __call__(self, visit: Visit) -> Sequence[Any]:
        node, operands = visit.bound, visit.operands
        if not node.domain:
            if node.op == "Constant" and (tensor := node.constant):
                return [tensor.numpy()]
            if meaning := CONTAINER_OPS.get(node.op):
                return [_guarded(meaning, *operands)]
        opset = self._opset(visit.node)
        if session := self._session(visit, opset):
            return session.run(operands)
        self.by_reference[visit.node] = None
        return self.by_meaning(visit)

    def _opset(self, node: Node) -> int:
        """For a domain that the model does not import, the runtime takes its newest."""
        if opset := self._wiring.opset(node) or self._wiring.document.opsets.get(node.domain):
            return opset
        return (kernels.max_opset(node.domain) or 1) if node.domain else self.by_meaning.default_opset

    def _session(self, visit: Visit, opset: int) -> "_Session | None":
        node, operands = visit.bound, visit.operands
        types = tuple([(one.dtype, one.ndim) if type(one) is np.ndarray else _fact(one) for one in operands])
        is_large = max([getattr(one, "size", 0) for one in operands], default=0) >= _THREADED_ELEMENTS
        if node.op in MAY_BE_RANDOM and not node.domain:
            if (own := (visit.node, visit.callers, types)) not in self._random:
                self._random[own] = self._open(visit._replace(bound=self._seeded(visit, opset)), opset, False)
            return self._random[own]
        # Contrib kernels compute otherwise, or not at all, if their weights are not constant.
        sessions, owner = self._shared[is_large], visit.node if self._constants(visit) else None
        key = (node.op, node.domain, opset, node.attributes, tuple(map(bool, node.outputs)), types, owner)
        if key in sessions:
            sessions.move_to_end(key)
            return sessions[key]
        session = self._open(visit, opset, is_large)
        is_used_once = owner is not None and self._wiring.scope_of[owner] is self._wiring.main
        if not (is_used_once or (session and session.is_bespoke)):
            sessions[key] = session
            if len(sessions) > _KEPT_SESSIONS[is_large]:
                sessions.popitem(last=False)
        return session

    def _constants(self, visit: Visit) -> list[int]:
        reads = self._wiring.reads[visit.node] if visit.node.domain else ()
        return [place for place, value in enumerate(reads) if value and value.origin != "input" and value.constant]

    @cached_property
    def _rows(self) -> dict[Node, int]:
        """Counting random nodes and calls alone, so that a converted copy of a model draws the same numbers."""
        nodes = (node for node in self._wiring.nodes() if node.op in MAY_BE_RANDOM or self._wiring.callee(node))
        return {node: row for row, node in enumerate(nodes)}

    def _seeded(self, visit: Visit, opset: int) -> Node:
        node = visit.bound
        if node.attribute("seed") or (node.op == "Dropout" and opset < 12):
            return node
        place = [self._seed, *(self._rows[one] for one in (*visit.callers, visit.node))]
        seed = zlib.crc32(str(place).encode()) % 2**24  # A float32 attribute holds it exactly.
        return node.with_attrs(seed=seed if node.op == "Dropout" else float(seed))

    def _open(self, visit: Visit, opset: int, is_large: bool) -> "_Session | None":
        """None if the runtime has no kernel for the node."""
        node, newest = visit.node, kernels.max_opset(visit.node.domain)
        if newest is not None and opset > newest:
            defined = onnx_signature(node.domain, node.op, opset)
            if defined and defined.since > newest:
                return None
            opset = newest
        causes = []
        # The runtime's inference misreads some operands of open sizes, such as Resize's `sizes`.
        for is_bespoke in (True,) if node in self._wiring.children else (False, True):
            document = self._document(visit, opset, is_bespoke)
            if _may_be_narrow(document.graph):
                document = exactly_rounded(infer.analyze(document))
            try:
                session = _Session(document, is_large, is_bespoke)
            except GraphkitError as error:
                if _NO_KERNEL.search(str(error)) and (not node.domain or node.domain.startswith("ai.onnx.")):
                    return None
                causes.append(_in_own_names(str(error), node))
            else:
                return session if session.can_be_called else None
        raise (Refused if causes[0] == causes[-1] else GraphkitError)(causes[-1])

    def _document(self, visit: Visit, opset: int, is_bespoke: bool) -> Document:
        """Its sizes are open, unless it `is_bespoke`: for this visit alone."""
        node, operands, constants = visit.bound, visit.operands, self._constants(visit)
        inputs = tuple("" if operand is None else f"input {place}" for place, operand in enumerate(operands))
        outputs = tuple(name and f"output {place}" for place, name in enumerate(node.outputs))
        fed = [place for place, name in enumerate(inputs) if name and place not in constants]
        stored = [*((inputs[place], operands[place]) for place in constants), *visit.captured]
        graph = Graph(
            (Node(node.op, inputs, outputs, node.attributes, domain=node.domain),),
            tuple(ValueInfo(inputs[place], _fact(operands[place], is_bespoke)) for place in fed),
            tuple(ValueInfo(name) for name in outputs if name),
            tuple(Tensor.of(array, name=name) for name, array in stored),
        )
        source, has_bodies = self._wiring.document, visit.node in self._wiring.children
        ir_version = min(max(source.ir_version, FIRST_IR_WITH_PLAIN_WEIGHTS), kernels.max_ir_version())
        opsets = {"": min(source.opsets.get("", 13), kernels.max_opset() or 13), node.domain: opset}
        if has_bodies:
            return Document(
                graph, functions=source.functions, opsets={**source.opsets, **opsets}, ir_version=ir_version
            )
        return Document(graph, opsets=opsets, ir_version=ir_version)


class _Session:
    def __init__(self, document: Document, is_large: bool, is_bespoke: bool) -> None:
        self.is_bespoke = is_bespoke
        self._session = _guarded(_open_session, to_proto(document).SerializeToString(), is_large)
        self._inputs = [(port.name, int(port.name.split()[1])) for port in document.graph.inputs]
        self._names = [port.name for port in document.graph.outputs]
        self._places = [int(name.split()[1]) for name in self._names]
        types = {port.type for port in (*self._session.get_inputs(), *self._session.get_outputs())}
        self._is_foreign = not FOREIGN_TYPES.isdisjoint(types)
        self.can_be_called = FOREIGN_TYPES.isdisjoint(name[4:-1] for name in types if name.startswith("seq("))

    def run(self, operands: Sequence[Any]) -> list[Any]:
        feeds = {name: operands[place] for name, place in self._inputs}
        results: list[Any] = _guarded(self._run_foreign if self._is_foreign else self._session.run, self._names, feeds)
        if not results or len(results) == self._places[-1] + 1:
            return results
        placed = dict(zip(self._places, results, strict=True))
        return [placed.get(place) for place in range(self._places[-1] + 1)]

    def _run_foreign(self, names: list[str], feeds: dict[str, Any]) -> list[np.ndarray]:
        fed = {name: to_runtime(array) for name, array in feeds.items()}
        return [_from_runtime(value) for value in self._session.run_with_ort_values(names, fed)]


def _open_session(model: bytes, is_large: bool) -> Any:
    # Each session's arena would keep its largest results' memory.
    return kernels.open_session(model, threads=0 if is_large else 1, arena=False)


def _guarded(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:  # A runtime's errors share no narrower base.
        message = kernels.plain_message(error.__cause__ or error).replace(
            "std::bad_alloc", "there is not enough memory"
        )
        raise GraphkitError(_ASSERTION.sub("", message.rpartition("Status Message: ")[2])) from error


def _in_own_names(message: str, node: Node) -> str:
    """Without what tells of the one-node model."""

    def own(match: re.Match[str]) -> str:
        names = node.inputs if match[1] == "input" else node.outputs
        return names[int(match[2])] if int(match[2]) < len(names) else match[0]

    return _PORT.sub(own, _ONE_NODE_MODEL.sub("", message))


def _fact(operand: Any, with_sizes: bool = False) -> Fact:
    if isinstance(operand, np.ndarray):
        return Fact(operand.dtype.name, operand.shape if with_sizes else (None,) * operand.ndim)
    if isinstance(operand, list):
        return Fact(operand[0].dtype.name if operand else "float32", container=("sequence",))
    if isinstance(operand, dict):
        key, item = next(iter(operand.items()), ("", 0.0))
        kinds = ["object" if isinstance(x, str) else "int64" if isinstance(x, int) else "float32" for x in (key, item)]
        return Fact(kinds[1], container=(f"map[{kinds[0]}]",))
    return Fact()


def _may_be_narrow(graph: Graph) -> bool:
    (node,) = graph.nodes
    named = (dtypes.from_onnx(item.value) for item in node.attributes if item.kind == "int")
    return not NARROW.isdisjoint(
        [*(port.type.dtype for port in graph.inputs), *(t.dtype for t in graph.initializers), *named]
    )


def to_runtime(array: np.ndarray) -> Any:
    ort_value, name = kernels.onnxruntime_module().OrtValue, array.dtype.name
    array = np.asarray(array, order="C")
    if array.dtype.isbuiltin == 1:
        return ort_value.ortvalue_from_numpy(array)
    if dtypes.bits(name) < 8:
        packed = np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8)
        value = ort_value.ortvalue_from_shape_and_type(array.shape, dtypes.to_onnx(name))
        ctypes.memmove(value.data_ptr(), packed.ctypes.data, min(packed.size, _size_in_bytes(value)))
        return value
    return ort_value.ortvalue_from_numpy_with_onnx_type(array.view(f"u{array.itemsize}"), dtypes.to_onnx(name))


def _size_in_bytes(value: Any) -> int:
    """onnxruntime 1.22 cannot be asked."""
    return Tensor("", dtypes.from_onnx(value.element_type()), tuple(value.shape())).nbytes


def _from_runtime(value: Any) -> np.ndarray:
    if value.data_type() not in FOREIGN_TYPES:
        return np.array(value.numpy())
    size = _size_in_bytes(value)
    raw = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw))
