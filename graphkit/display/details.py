"""All that is known about one node, value or group, as JSON for the details panel."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from onnx import ModelProto

from graphkit import infer
from graphkit.diff.contents import constant_tensor
from graphkit.display.distribution import describe_weight
from graphkit.display.sections import MAX_ROWS, MAX_TEXT, Json, lines, row, section
from graphkit.display.sources import module_rows, source_rows, stack_section
from graphkit.draw.flow import Flow
from graphkit.draw.labels import operand_role, operand_text, operator_text, readable_attribute
from graphkit.draw.metrics.costs import costs_of
from graphkit.draw.outline import Outline
from graphkit.draw.text import clip
from graphkit.draw.titles import title_of
from graphkit.draw.units import Group, Port, Unit, hashed_id, node_id, unit_id, value_id
from graphkit.formats import format_of
from graphkit.infer.amounts import least_amount
from graphkit.infer.analysis import Analysis
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Dim, Document, Node, Tensor, Value
from graphkit.ir.dims import Expr
from graphkit.messages import compact, compact_bytes, counted
from graphkit.ops.schema import nearest_signature
from graphkit.rewrite.finding import Finding

_MAX_READ_WITH_NODE = 2**26  # A larger weight is read only when it is itself selected.
_GROUP_KINDS = {
    "graph": "graph",
    "scope": "scope",
    "control": "operator with subgraphs",
    "function": "local function",
    "list": "list",
    "repeat": "repeated block",
    "run": "repeated block",
    "block": "one turn of a repeated block",
    "part": "part of the graph",
    "glue": "nodes between modules",
    "shapes": "nodes that compute sizes",
}


def describe(
    outline: Outline, unit: Unit, findings: Sequence[Finding], read_weights: bool = True, measured: Sequence[Json] = ()
) -> Json:
    """`findings` are those that lie at or within the unit, and `measured` the sections on runs and sizes."""
    subject = (unit.node or unit.value) if isinstance(unit, Port) else unit
    if isinstance(subject, Group):
        details = _group(outline, subject)
    elif isinstance(subject, Node):
        details = _node(outline, subject, read_weights)
    else:
        assert subject is not None
        details = _value(outline, subject, read_weights)
    faults = [
        row(
            finding.severity,
            with_labels(outline.analysis, finding.message),
            link=node_id(finding.uids[0]) if finding.uids else "",
        )
        | {"tone": finding.severity}
        for finding in findings[: MAX_ROWS + 1]
    ]
    sections = [section("Findings", faults, len(findings)), *measured, *details["sections"]]
    shown = [one for one in sections if any(content for key, content in one.items() if key != "title")]
    texts = {key: clip(details[key], MAX_TEXT) for key in ("title", "subtitle", "name")}
    return details | texts | {"id": unit_id(unit), "sections": shown}


def _amount(amount: int) -> str:
    return f"{amount:,}" if abs(amount) < 10**30 else compact(abs(amount))


def _node(outline: Outline, node: Node, read_weights: bool) -> Json:
    wiring = outline.analysis.wiring
    attributes = (row(one.name, readable_attribute(node, one, 64)) for one in node.attributes)
    captured = {value: None for body in wiring.children.get(node, ()) for value in body.captures}
    opset = wiring.opset(node)
    source = source_rows(outline, node)
    if function := wiring.callee(node):
        source.append(row("function", wiring.bodies[function].path, link=hashed_id("g", wiring.bodies[function].path)))
    sections = [
        section("Source", source),
        section("Attributes", attributes),
        section("Inputs", _operands(outline, node, output=False), len(node.inputs)),
        section("Outputs", _operands(outline, node, output=True), len(node.outputs)),
        _value_section(outline, "Captured by its subgraphs", list(captured)),
        section("Cost", _cost_rows(outline, [node])),
        stack_section(node),
    ]
    sections += _node_weights(outline, node) if read_weights else ()
    sections.append(_documentation(node, opset))
    where = [node.domain or "ai.onnx", f"opset {opset}" if opset else "", wiring.scope_of[node].path]
    subtitle = " · ".join(filter(None, where))
    return {"kind": "node", "title": operator_text(node), "subtitle": subtitle, "name": node.name, "sections": sections}


def _node_weights(outline: Outline, node: Node) -> list[Json]:
    values = filter(None, outline.analysis.wiring.reads[node][:8])
    tensors = [(value.name, tensor) for value in values if (tensor := constant_tensor(value))]
    tensors += [(attribute.name, tensor) for attribute in node.attributes for tensor in attribute.tensors]
    return [_weight(name, one) for name, one in tensors[:8] if one.size > 8 and one.nbytes <= _MAX_READ_WITH_NODE]


def _operands(outline: Outline, node: Node, output: bool) -> Iterable[Json]:
    analysis = outline.analysis
    stretched = {} if output else infer.stretched_axes(analysis, node)
    values = (analysis.wiring.writes if output else analysis.wiring.reads)[node]
    for position, value in enumerate(values[:MAX_ROWS]):
        role = operand_role(analysis, node, position, output) or str(position)
        if value is None:
            yield row(role, "(omitted)")
            continue
        note = _type_note(outline, value)
        if axes := stretched.get(position):
            note += f", stretched along {'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"
        yield row(role, value.name, note, value_id(value))


def _type_note(outline: Outline, value: Value) -> str:
    return "not defined" if value.origin == "undefined" else operand_text(outline.analysis, value) or "type unknown"


def _value_section(outline: Outline, title: str, values: list[Value]) -> Json:
    rows = (row("", value.name, _type_note(outline, value), value_id(value)) for value in values[:MAX_ROWS])
    return section(title, rows, len(values))


def _cost_rows(outline: Outline, nodes: list[Node]) -> list[Json]:
    costs = list(map(costs_of(outline.analysis).__getitem__, nodes))
    kinds = [
        ("parameters", "parameters", _amount),
        ("multiply-adds", "macs", _amount),
        ("results", "bytes", compact_bytes),
    ]
    columns = ((label, [getattr(cost, field) for cost in costs], spell) for label, field, spell in kinds)
    return [_cost_row(outline.analysis, *column) for column in columns if any(one != 0 for one in column[1])]


def _cost_row(analysis: Analysis, label: str, amounts: list[Dim], spell: Callable[[int], str]) -> Json:
    """A formula is left to the table of costs, as a group's runs to many lines."""
    least, unknown = sum(map(least_amount, amounts)), amounts.count(None)
    names = sorted({name for amount in set(amounts) if isinstance(amount, Expr) for name in amount.names})
    if not names and not unknown:
        return row(label, spell(least))
    notes = [f"depends on {with_labels(analysis, ', '.join(names))}"] if names else []
    notes += [f"unknown for {counted(unknown, 'node')}"] if unknown and least else []
    return row(label, f"at least {spell(least)}" if least else "not fixed" if names else "unknown", "; ".join(notes))


def _documentation(node: Node, opset: int | None) -> Json:
    signature = nearest_signature(node.domain, node.op, opset)
    if signature is None:
        return {}
    schema = signature.schema
    formals = [(formal.name, formal.description) for formal in (*schema.inputs, *schema.outputs)]
    formals += [(name, attribute.description) for name, attribute in sorted(schema.attributes.items())]
    return {
        "title": f"Documentation of {schema.name}-{schema.since_version}",
        "text": lines(inspect.cleandoc(schema.doc or ""), 20_000),
        "rows": [row(name, " ".join(description.split())) for name, description in formals],
        "collapsed": True,
    }


def _weight(name: str, tensor: Tensor) -> Json:
    weight = describe_weight(tensor)
    rows = [row(label, text) for label, text in weight["rows"]]
    return weight | {"title": f"Numbers of {clip(name, 80)}", "rows": rows, "alert": lines(weight.get("alert", ""))}


def _value(outline: Outline, value: Value, read_weights: bool) -> Json:
    def node_row(node: Node) -> Json:
        return row(operator_text(node), node.handle, link=node_id(node))

    declared, tensor = value.scope.declared.get(value.name), constant_tensor(value)
    rows = [row("type", _type_note(outline, value))]
    if declared and (declared.spelling or str(declared.type) != "?"):
        rows.append(row("declared", declared.spelling or str(declared.type)))
    if tensor is not None:
        rows.append(row("size", compact_bytes(max(0, tensor.nbytes))))
    consumers = list(dict.fromkeys(value.consumers))
    sliced = {"tensor": {"item": value_id(value), "eager": True}} if tensor and tensor.size > 16 else {}
    sections = [
        section("Type", rows),
        section("Producer", [node_row(value.producer)] if value.producer else []),
        section("Consumers", map(node_row, consumers[:MAX_ROWS]), len(consumers)),
        _weight(value.name, tensor) | sliced if tensor is not None and read_weights else {},
    ]
    origin = {"node": "value", "initializer": "weight", "undefined": "undefined value"}.get(value.origin, value.origin)
    subtitle = " · ".join(filter(None, [origin, "output" if value.returned else "", value.scope.path]))
    return {"kind": "value", "title": value.name, "subtitle": subtitle, "name": value.name, "sections": sections}


def _model_rows(document: Document) -> list[Json]:
    opsets = ", ".join(f"{domain or 'ai.onnx'} {version}" for domain, version in document.opsets.items())
    facts = [("format", format_of(document).dialect.title), ("IR version", document.ir_version), ("opsets", opsets)]
    if isinstance(proto := document.proto, ModelProto):
        facts += [
            ("producer", f"{proto.producer_name} {proto.producer_version}".strip()),
            ("domain", proto.domain),
            ("version", proto.model_version),
            ("doc", proto.doc_string),
            *((entry.key, entry.value) for entry in proto.metadata_props),
        ]
    return [row(str(label), str(fact)) for label, fact in facts if fact]


def _boundary(flow: Flow, group: Group) -> tuple[list[Value], list[Value]]:
    """The values that enter a group, and those that leave it."""
    inside = set(group.leaves)
    reads = {value: None for leaf in group.leaves for value in flow.reads(leaf) if value in flow.origin}
    writes = (value for leaf in group.leaves for value in flow.writes(leaf) if value)
    return (
        [value for value in reads if value and flow.origin[value] not in inside],
        [value for value in writes if value.returned or not inside.issuperset(value.consumers)],
    )


def _group(outline: Outline, group: Group) -> Json:
    nodes = outline.nodes_in(group)
    inputs, outputs = _boundary(outline.flow, group)
    if group.kind in ("graph", "function"):
        own = [leaf for leaf in group.leaves if isinstance(leaf, Value) and leaf.scope.path == group.path]
        inputs = [value for value in own if value.origin == "input"] + inputs
        outputs = [value for value in outputs if value.scope.path == group.path and value.returned]
    ops = Counter(map(operator_text, nodes)).most_common()
    sections = [
        section("Model", _model_rows(outline.analysis.document) if group is outline.root else ()),
        section("Source", module_rows(outline, group)),
        _value_section(outline, "Inputs", inputs),
        _value_section(outline, "Outputs", outputs),
        section("Cost", _cost_rows(outline, nodes)),
        section("Operators", (row(op, f"{count:,}") for op, count in ops)),
    ]
    turns = f"{group.count:,} times" if group.count > 1 else ""
    subtitle = " · ".join(filter(None, [_GROUP_KINDS[group.kind], turns, counted(len(nodes), "node")]))
    return {"kind": "group", "title": title_of(group), "subtitle": subtitle, "name": group.path, "sections": sections}
