"""The words in each box, and the room that they need."""

import re

from graphkit.draw.edge_labels import label_edges
from graphkit.draw.families import LAYER, family_of
from graphkit.draw.group_boxes import label_frame, label_group
from graphkit.draw.labels import (
    literal_text,
    operand_role,
    operand_text,
    operator_text,
    readable_attribute,
    short_name,
    type_text,
)
from graphkit.draw.measures import (
    HEADER_HEIGHT,
    NAME_SIZE,
    PADDING,
    ROW_HEIGHT,
    SMALL_SIZE,
    SUBTITLE_HEIGHT,
    TITLE_SIZE,
    round_up,
    rows_width,
)
from graphkit.draw.metrics.costs import PARAMETERS
from graphkit.draw.outline import Outline
from graphkit.draw.picture import Box, Picture, Row
from graphkit.draw.scopes import own_module
from graphkit.draw.text import clip, width
from graphkit.draw.units import Group, Port, is_minor, value_id
from graphkit.ir import Fact, Node, Value
from graphkit.ir.modules import module_path, stated_modules
from graphkit.messages import counted

_OVERVIEW = 4  # Where a box stands for so many nodes on average, single nodes are brief.
_FEW_PARAMETERS = 8
_UNIT_STEP = Fact("int64", (1,), (1,))
_MAX_ROWS = 6
_ROW_LENGTH = 38
_KEY_ATTRIBUTES = ("value", "to", "kernel_shape", "kernel", "strides", "stride", "perm", "axis", "axes", "mode", "name")
_PLACEMENT = ("device", "layout", "pin_memory", "cudnn_enable", "cudnn_enabled")


def label_boxes(picture: Picture, outline: Outline) -> None:
    """And the frames and edges."""
    folded = {box.frame for box in picture.boxes if isinstance(box.unit, Group) and not is_minor(box.unit)}
    plumbing: set[Box] = set()
    for box in picture.boxes:
        if isinstance(box.unit, Group):
            box.rows = _far_rows(box, outline, limit=2)
            label_group(box, box.unit, outline)
        elif isinstance(box.unit, Node):
            around = box.frame.group if box.frame else picture.root
            is_overview = bool(folded) and len(around.leaves) >= _OVERVIEW * len(outline.children(around))
            brief = is_overview or (box.frame in folded and len(box.unit.inputs) >= _MAX_ROWS)
            _label_node(box, box.unit, outline, picture, brief)
            if brief and not box.rows:
                plumbing.add(box)
        else:
            _label_port(box, box.unit, outline)
    for frame in picture.frames:
        label_frame(frame, outline)
    label_edges(picture, outline.analysis, unlabelled=plumbing)


def _label_node(box: Box, node: Node, outline: Outline, picture: Picture, brief: bool) -> None:
    """A `brief` box keeps only what tells which layer it is."""
    box.title = clip(operator_text(node), 36)
    rows = _operand_rows(box, node, outline, picture)
    keys = [attribute for name in _KEY_ATTRIBUTES if (attribute := node.attribute(name))] if node.attributes else []
    if node.op == "Constant":
        keys = list(node.attributes)
    elif outline.analysis.document.dialect.attributes_are_arguments:
        keys = [key for key in node.attributes if key.kind != "graph" and key.name not in _PLACEMENT]
    rows += [Row("attribute", clip(key.name, 18), clip(readable_attribute(node, key), 32)) for key in keys[:2]]
    names = _name_rows(node, box, outline, picture)
    if brief:
        names = [row for row in names if row.kind == "module"]
        rows = _main_weight(node, rows, outline)
    box.rows = names + rows + _far_rows(box, outline, limit=4)
    box.width = max(70, round_up(max(width(box.title, TITLE_SIZE, bold=True), rows_width(box)) + 2 * PADDING))
    box.height = HEADER_HEIGHT + (ROW_HEIGHT * len(box.rows) + 6 if box.rows else 2)


def _main_weight(node: Node, rows: list[Row], outline: Outline) -> list[Row]:
    flow = outline.flow
    if not flow.has_weights(node) and outline.total(PARAMETERS, node).least <= _FEW_PARAMETERS:
        return []
    weights = flow.largest_first(value for value in flow.reads(node) if value and value not in flow.origin)
    return [row for weight in weights[:_MAX_ROWS] for row in rows if row.link == value_id(weight)][:1]


def _operand_rows(box: Box, node: Node, outline: Outline, picture: Picture) -> list[Row]:
    """The operands that no edge or stub brings. A TorchScript node's many constant arguments share one row."""
    analysis, flow = outline.analysis, outline.flow
    weights: list[tuple[int, Value]] = []
    arguments: list[Node] = []
    for position, value in enumerate(flow.wiring.reads[node]):
        if value is None or value in box.far_inputs or flow.origin.get(value) in picture.box_of:
            continue
        producer = value.producer
        if node.op == "Slice" and not node.domain and position == 4 and analysis.fact(value) == _UNIT_STEP:
            continue
        if producer and producer in flow.absorbed and producer.domain == "prim" and producer.op != "GetAttr":
            arguments.append(producer)
        else:
            weights.append((position, value))
    rows = []
    for position, value in weights[: _MAX_ROWS if len(weights) <= _MAX_ROWS else _MAX_ROWS - 1]:
        role = operand_role(analysis, node, position) or _own_name(value)
        rows.append(Row("weight", role, _within_row(operand_text(analysis, value), value, outline), value_id(value)))
    if len(weights) > len(rows):
        rows.append(Row("plain", "", f"and {len(weights) - len(rows):,} more"))
    if arguments:
        text = ", ".join(literal_text(analysis, argument) for argument in arguments[:_ROW_LENGTH])
        rows.append(Row("weight", "", clip(text if len(text) <= _ROW_LENGTH else f"{text[: _ROW_LENGTH - 1]}…", 60)))
    return rows


def _own_name(value: Value) -> str:
    producer = value.producer
    if producer is not None and producer.op == "Constant":
        return ""
    name = producer.attr("name", value.name) if producer and producer.op == "GetAttr" else value.name
    return short_name(str(name), 18)


def _within_row(text: str, value: Value, outline: Outline) -> str:
    """Where type and numbers do not both fit: the numbers of a shape, and the type of anything else."""
    if len(text) <= _ROW_LENGTH or " = [" not in text:
        return clip(text, _ROW_LENGTH + 6)
    kind, _, numbers = text.partition(" = ")
    return clip(numbers if outline.analysis.fact(value).dtype == "int64" else kind, _ROW_LENGTH + 6)


def _name_rows(node: Node, box: Box, outline: Outline, picture: Picture) -> list[Row]:
    """The node's module and its name, without what the frames around it and its operator already say."""
    frame = box.enclosing("scope")
    around = frame.group.module if frame else picture.root.module
    is_stated = bool(node.details and stated_modules(node))
    module = own_module(node, around) if is_stated or "/" in node.name else ""
    name = node.name.rpartition("/")[2]
    # The exporter that states modules names each node after an operator.
    is_telling = (
        name and name.rstrip("0123456789_") != node.op and not (is_stated and (module or name.startswith("node_")))
    )
    rows = [Row("plain", "", clip(name, 30))] if is_telling else []
    return [_module_row(node, module, outline), *rows] if module else rows


def _module_row(node: Node, module: str, outline: Outline) -> Row:
    kind = outline.class_of(module_path(node) or "")
    if fused := _fused_layer(node, kind):
        return Row("module", clip(f"{fused} + {module}", 36), "")
    return Row("module", clip(module, 30), "" if kind.lower() == node.op.lower() else kind)


def _fused_layer(node: Node, stated_class: str) -> str:
    """A layer into which a normalisation was folded states only that module, but its weight still has its name."""
    if len(node.inputs) < 2 or family_of(node.op) is not LAYER or "Norm" not in stated_class:
        return ""
    layer = re.search(r"[^.]+(\.\d+)*(?=\.weight$)", node.inputs[1][-200:])
    return layer[0] if layer else ""


def _label_port(box: Box, port: Value | Port, outline: Outline) -> None:
    value = port if isinstance(port, Value) else port.value
    if value is None:
        box.title = f"end of {clip(port.node.op, 24)}" if isinstance(port, Port) and port.node else ""
    else:
        box.title = clip(value.name, 34) or "(no name)"
        undefined = value.origin == "undefined" and port is value
        box.subtitle = "not defined" if undefined else clip(type_text(outline.analysis, value), 46)
    box.rows = _far_rows(box, outline, limit=1)
    needed = max(width(box.title, NAME_SIZE, bold=True), width(box.subtitle, SMALL_SIZE), rows_width(box))
    box.width = max(50, round_up(needed + 28))
    box.height = HEADER_HEIGHT + (SUBTITLE_HEIGHT if box.subtitle else 0) + ROW_HEIGHT * len(box.rows)


def _far_rows(box: Box, outline: Outline, limit: int) -> list[Row]:
    incoming = list(box.far_inputs)
    rows = [
        Row("far", f"← {short_name(value.name, 22)}", _brief_type(outline, value), value_id(value))
        for value in incoming[: limit if len(incoming) <= limit else limit - 1]
    ]
    if len(incoming) > limit:
        rows.append(Row("far", f"← {len(incoming) - len(rows):,} far inputs", "", value_id(incoming[len(rows)])))
    if consumers := list(dict.fromkeys(consumer for consumers in box.far_outputs.values() for consumer in consumers)):
        rows.append(Row("far", f"→ {counted(len(consumers), 'far consumer')}", "", consumers[0]))
    return rows


def _brief_type(outline: Outline, value: Value) -> str:
    text = type_text(outline.analysis, value)
    return clip(text if len(text) <= 26 else f"{text.partition('[')[0]}[…]", 26)
