"""The words in each box and on each edge, and the room that they need."""

import re

from graphkit.draw.labels import (
    amount_text,
    literal_text,
    operand_role,
    operand_text,
    operator_text,
    readable_attribute,
    short_name,
    type_text,
)
from graphkit.draw.metrics.costs import MACS, PARAMETERS
from graphkit.draw.outline import Outline
from graphkit.draw.picture import Box, Edge, Picture, Row
from graphkit.draw.scopes import own_module
from graphkit.draw.text import clip, width
from graphkit.draw.titles import TITLE_LENGTH, counts_its_members, members_of, telling_operators, title_of
from graphkit.draw.units import Group, Port, is_minor, value_id
from graphkit.ir import Fact, Node, Value
from graphkit.ir.modules import module_path, stated_modules
from graphkit.messages import counted

TITLE_SIZE = 13
SMALL_SIZE = 11
HEADER_HEIGHT = 24
ROW_HEIGHT = 16
LABEL_HEIGHT = 13
GROUP_HEIGHT = 50
PADDING = 9
NOTE_GAP = 8
_GROUP_WIDTH = 180
_CLASS_LENGTH = 28
_OVERVIEW = 4  # Where a box stands for so many nodes on average, single nodes are brief.
_SAMPLE = 20
_GENERATED = re.compile("node_")
_UNIT_STEP = Fact("int64", (1,), (1,))
_MAX_ROWS = 6
_ROW_LENGTH = 38
_LABEL_LINE = 30
_LABEL_ON_WIRE = 44
_KEY_ATTRIBUTES = ("value", "to", "kernel_shape", "kernel", "strides", "stride", "perm", "axis", "axes", "mode", "name")


def label_boxes(picture: Picture, outline: Outline) -> None:
    folded = {box.frame for box in picture.boxes if isinstance(box.unit, Group) and not is_minor(box.unit)}
    for box in picture.boxes:
        if isinstance(box.unit, Group):
            (_label_minor_group if is_minor(box.unit) else _label_group)(box, box.unit, outline)
        elif isinstance(box.unit, Node):
            around = box.frame.group if box.frame else picture.root
            brief = bool(folded) and len(around.leaves) >= _OVERVIEW * len(outline.children(around))
            _label_node(box, box.unit, outline, picture, brief)
        else:
            _label_port(box, box.unit, outline)
    for frame in picture.frames:
        frame.title = _group_title(frame.group)
        frame.note = _group_note(frame.group, outline) if frame.group.kind == "scope" else ""
        frame.width = _round_up(width(frame.title, 12, bold=True) + _note_width(frame.note) + 42)
    _label_edges(picture, outline)


def _round_up(pixels: float, step: int = 10) -> int:
    """Coarse sizes let a small change of words keep the layout."""
    return int(-(-pixels // step) * step)


def _group_title(group: Group) -> str:
    title = clip(title_of(group), TITLE_LENGTH)
    if group.kind == "function":
        return f"function {title}"
    return f"{title}  ×{group.count:,}" if group.count > 1 and counts_its_members(group) else title


def _group_note(group: Group, outline: Outline) -> str:
    """Its class, or the one that all the modules in it have."""
    if group.kind == "scope":
        return clip(outline.class_of(group.path), _CLASS_LENGTH)
    if group.count > 1 and not counts_its_members(group):
        return f"in {group.count:,} stages"
    members = [member.unit for member in members_of(group)] if group.count > 1 else []
    classes = {outline.class_of(unit.path) if isinstance(unit, Group) else "" for unit in members}
    return clip(classes.pop(), _CLASS_LENGTH) if len(classes) == 1 else ""


def _note_width(note: str) -> float:
    return width(note, SMALL_SIZE) + NOTE_GAP if note else 0


def _row_width(box: Box) -> float:
    widths = (
        width(row.label, SMALL_SIZE, row.kind == "module") + width(f"  {row.text}", SMALL_SIZE) for row in box.rows
    )
    return max(widths, default=-4) + 4


def _group_subtitle(group: Group, outline: Outline) -> str:
    count = len(outline.nodes_in(group))
    parts = [counted(count, "node") if count else counted(len(group.leaves), "value")]
    for metric, unit in ((PARAMETERS, "params"), (MACS, "MACs")):
        if (amount := outline.total(metric, group)).least:
            parts.append(f"{amount_text(amount)} {unit.removesuffix('s') if amount.least == 1 else unit}")
    return " · ".join(parts)


def _label_group(box: Box, group: Group, outline: Outline) -> None:
    box.title, box.note = _group_title(group), _group_note(group, outline)
    box.subtitle = _group_subtitle(group, outline)
    box.rows = _far_rows(box, outline, limit=2)
    # A node more or less inside must not move the layout.
    subtitle = width(re.sub(r"^[\d,]+", "0,000", box.subtitle), SMALL_SIZE)
    needed = max(width(box.title, TITLE_SIZE, bold=True) + _note_width(box.note) + 24, subtitle, _row_width(box))
    box.width = max(_GROUP_WIDTH, _round_up(needed + 2 * PADDING, 20))
    box.height = GROUP_HEIGHT + ROW_HEIGHT * len(box.rows)


def _label_minor_group(box: Box, group: Group, outline: Outline) -> None:
    box.title = _group_title(group)
    if group.kind == "list":
        box.subtitle = _list_subtitle(group, outline)
    elif group.kind == "glue":
        operators = clip(telling_operators(group, most=2), 36) if group.title else ""
        box.subtitle = ": ".join(filter(None, [counted(len(outline.nodes_in(group)), "node"), operators]))
    box.rows = _far_rows(box, outline, limit=1)
    subtitle = width(re.sub(r"^[\d,]+", "000", box.subtitle), SMALL_SIZE)
    box.width = _round_up(
        max(width(box.title, 12, bold=group.kind == "list") + 22, subtitle, _row_width(box)) + 2 * PADDING
    )
    box.height = HEADER_HEIGHT + (14 if box.subtitle else 0) + ROW_HEIGHT * len(box.rows) + 2


def _list_subtitle(group: Group, outline: Outline) -> str:
    """Ports with their type, if they share one."""
    if not all(
        isinstance(leaf, Value) or (isinstance(leaf, Port) and not leaf.node) for leaf in group.leaves[:_SAMPLE]
    ):
        return _group_subtitle(group, outline)
    values = [leaf.value if isinstance(leaf, Port) else leaf for leaf in group.leaves]
    facts = {outline.analysis.fact(value): value for value in values if isinstance(value, Value)}
    shared = type_text(outline.analysis, *facts.values()) if len(facts) == 1 else ""
    return f"{len(values):,} × {clip(shared, 40)}" if shared else counted(len(values), "value")


def _label_node(box: Box, node: Node, outline: Outline, picture: Picture, brief: bool) -> None:
    """A `brief` box keeps only what tells which layer it is."""
    box.title = clip(operator_text(node), 36)
    rows = _operand_rows(box, node, outline, picture)
    keys = [attribute for name in _KEY_ATTRIBUTES if (attribute := node.attribute(name))] if node.attributes else []
    if node.op == "Constant":
        keys = list(node.attributes)
    rows += [Row("attribute", clip(key.name, 18), clip(readable_attribute(node, key), 32)) for key in keys[:2]]
    names = _name_rows(node, box, outline, picture)
    if brief:
        names = [row for row in names if row.kind == "module"]
        rows = rows[:1] if outline.total(PARAMETERS, node).least > 1 else []
    box.rows = names + rows + _far_rows(box, outline, limit=4)
    box.width = max(70, _round_up(max(width(box.title, TITLE_SIZE, bold=True), _row_width(box)) + 2 * PADDING))
    box.height = HEADER_HEIGHT + (ROW_HEIGHT * len(box.rows) + 6 if box.rows else 2)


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
    """The node's module, else its name, without what the frames around it and its operator already say."""
    frame = box.enclosing("scope")
    around = frame.group.path if frame else picture.root.module
    is_stated = bool(node.details and stated_modules(node))
    if (is_stated or "/" in node.name) and (module := own_module(node, around)):
        kind = outline.class_of(module_path(node) or "")
        return [Row("module", clip(module, 30), "" if kind.lower() == node.op.lower() else clip(kind, _CLASS_LENGTH))]
    scope, _, last = node.name.strip("/").removeprefix(f"{around}/").rpartition("/")
    # Exporters that state modules name a node after its operator.
    is_telling = last and last.rstrip("0123456789_") != node.op and not (is_stated and _GENERATED.match(last))
    name = "/".join(filter(None, [scope, last if is_telling else ""]))
    return [Row("plain", "", clip(name, 30))] if name else []


def _label_port(box: Box, port: Value | Port, outline: Outline) -> None:
    value = port if isinstance(port, Value) else port.value
    if value is None:
        box.title = f"end of {clip(port.node.op, 24)}" if isinstance(port, Port) and port.node else ""
    else:
        box.title = clip(value.name, 34) or "(no name)"
        undefined = value.origin == "undefined" and port is value
        box.subtitle = "not defined" if undefined else clip(type_text(outline.analysis, value), 46)
    box.rows = _far_rows(box, outline, limit=1)
    needed = max(width(box.title, 12, bold=True), width(box.subtitle, SMALL_SIZE), _row_width(box))
    box.width = max(50, _round_up(needed + 28))
    box.height = HEADER_HEIGHT + (14 if box.subtitle else 0) + ROW_HEIGHT * len(box.rows)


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


def _label_edges(picture: Picture, outline: Outline) -> None:
    """A value's type is written once: on its port, or else on its shortest edge."""
    labelled: set[tuple[Box, Value]] = set()
    for edge in sorted(picture.edges, key=lambda edge: (edge.captured, edge.span)):
        value = next(iter(edge.values), None)
        is_named = edge.captured and not isinstance(edge.target.unit, Group)
        if value is None or (not is_named and ((edge.source, value) in labelled or _needs_no_label(edge))):
            continue
        labelled.add((edge.source, value))
        edge.label = clip(type_text(outline.analysis, value), 64)
        if is_named:
            edge.label = f"{short_name(value.name, 18)}: {edge.label}".removesuffix(": ")
        if len(edge.values) > 1:
            edge.label = f"{edge.label} +{len(edge.values) - 1:,}" if edge.label else f"{len(edge.values):,} values"
        if edge.label:
            edge.label = _in_two_lines(edge.label, _LABEL_ON_WIRE if picture.is_blocks else _LABEL_LINE)
            widest = max(width(line, SMALL_SIZE) for line in edge.label.split("\n"))
            edge.label_width = _round_up(widest) if picture.is_blocks else _round_up(widest + 10, 20)


def _in_two_lines(label: str, longest: int) -> str:
    """Long symbolic shapes would otherwise set the picture's width."""
    breaks = [match.end() for match in re.finditer(",", label)]
    if len(label) <= longest or not breaks:
        return label
    middle = min(breaks, key=lambda place: abs(2 * place - len(label)))
    return f"{label[:middle]}\n{label[middle:]}"


def _needs_no_label(edge: Edge) -> bool:
    ends = (edge.source.unit, edge.target.unit)
    is_plain = any(isinstance(end, Group) and end.kind in ("list", "shapes") for end in ends)
    return is_plain or isinstance(ends[0], Value) or isinstance(ends[1], Port)
