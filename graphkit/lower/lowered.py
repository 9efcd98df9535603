"""Lowering a whole foreign graph, or one node of an ONNX graph."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from graphkit.errors import LimitError
from graphkit.formats import dialect_of
from graphkit.ir import Conflict, Dialect, Document, Fact, Graph, Namespace, Node, Tensor, Value, ValueInfo, Wiring
from graphkit.lower.builder import Builder, declaration
from graphkit.lower.emitter import Oracle
from graphkit.lower.refusals import CannotLower
from graphkit.lower.wires import Wire, is_untyped
from graphkit.messages import listed


@dataclass(frozen=True, slots=True)
class Lowered:
    """ONNX nodes under working names, with dead ones among them. They mean the original only if `complete`.

    `made_for` gives, for each working name, the original node whose rule made it.
    """

    nodes: tuple[Node, ...]
    inputs: tuple[Wire, ...]
    outputs: tuple[tuple[str, Wire], ...]
    initializers: tuple[Tensor, ...]
    facts: Mapping[Value, Fact]
    wires: Mapping[Value, Wire]
    problems: tuple[Conflict, ...]
    complete: bool
    names: Namespace
    made_for: Mapping[str, Node]


def lower_graph(wiring: Wiring, oracle: Oracle, input_facts: Sequence[Fact]) -> Lowered:
    """A graph of another dialect in ONNX operators, as far as it goes."""
    return _lower(_builder(wiring.document.dialect)(wiring, oracle, Namespace.of(wiring.document)), input_facts)


def _builder(dialect: Dialect | None) -> type[Builder]:
    return pkgutil.resolve_name(dialect.builder) if dialect and dialect.builder else Builder


def lower_node(node: Node, inputs: Sequence[Fact], oracle: Oracle, names: Namespace | None = None) -> Lowered:
    """One node that has a rule, given a fact for each of its inputs. The nodes read the original's input names."""
    ports = {name: ValueInfo(name, fact) for name, fact in zip(node.inputs, inputs, strict=True) if name}
    results = tuple(ValueInfo(name) for name in node.outputs if name)
    document = Document(Graph((node,), tuple(ports.values()), results))
    b = _builder(dialect_of(node.domain))(Wiring(document), oracle, names or Namespace.of(document))
    return _lower(b, [port.type for port in ports.values()])


def _lower(b: Builder, input_facts: Sequence[Fact]) -> Lowered:
    try:
        outputs = b.lower_main(input_facts)
    except LimitError as error:
        outputs = []
        b.report(CannotLower.code, str(error))
    facts: dict[Value, Fact] = {}
    wires: dict[Value, Wire] = {}
    for value, operand in b.bindings:
        fact = b.fact(operand)
        facts[value] = facts[value].join(fact) if value in facts else fact
        if isinstance(operand, Wire):
            wires[value] = operand
    for value in b.wiring.values():
        if value not in facts:
            facts[value] = declaration(value).type
    _ask_for_types(b)
    problems = tuple(dict.fromkeys(b.problems))
    complete = not b.incomplete and not any(problem.severity == "error" for problem in problems)
    return Lowered(
        tuple(b.block.nodes),
        tuple(b.inputs.values()),
        tuple(outputs),
        tuple(b.initializers.values()),
        facts,
        wires,
        problems,
        complete,
        b.names,
        b.made_for,
    )


def _ask_for_types(b: Builder) -> None:
    used = {value.name for value in b.wiring.main.inputs if value.is_used}
    names = [name for name, wire in b.inputs.items() if name in used and is_untyped(wire.fact)]
    if names:
        advice = f"give each a dtype and shape, as in inputs={{{names[0]!r}: 'float32[batch,3,224,224]'}}"
        message = f"the graph does not state the type of {listed(map(repr, names), limit=13)}; {advice}"
        b.problems.insert(0, Conflict("input-type-needed", message, None, tuple(names), "warning"))
