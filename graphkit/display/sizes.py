"""Named sizes in the inspector: where each comes from, and what the operators demand of the inputs'."""

from collections.abc import Iterable, Mapping, Set

from graphkit.display.sections import MAX_ROWS, Json, lines, row, section
from graphkit.draw import Group, node_id, value_id
from graphkit.draw.text import clip
from graphkit.draw.units import Port, Unit
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.fact_sizes import symbols_in
from graphkit.infer.requirements import Requirement, requirements
from graphkit.infer.size_labels import NamedSize, named_sizes, origin_sentence
from graphkit.ir import Node, Value


def size_text(size: NamedSize) -> str:
    """What is shown of a size, and so what the browser calls it."""
    return clip(size.label, 80)


def with_number(analysis: Analysis, given: Mapping[str, int], shown: str, text: str) -> dict[str, int]:
    """`given` after `text` was typed into the field of a size. An empty text takes its number away."""
    label = next((size.label for size in named_sizes(analysis).values() if size_text(size) == shown), None)
    if label is None:
        raise GraphkitError(f"the model has no size {shown!r}")
    if not (text := text.strip()):
        return {other: number for other, number in given.items() if other != label}
    if not (text.isdecimal() and len(text) < 19):
        raise GraphkitError(f"{shown} must be a whole number, 0 or more, not {clip(text, 20)!r}")
    return {**given, label: int(text)}


def sizes_text(sizes: Mapping[str, int], limit: int = 4) -> str:
    written = [f"{clip(label, 30)} = {number:,}" for label, number in sizes.items()]
    return ", ".join(written[:limit]) + (f" and {len(written) - limit:,} more" if len(written) > limit else "")


def size_item(analysis: Analysis, size: NamedSize) -> str | None:
    """The id of the node or the input that a size comes from."""
    if size.node is not None:
        return node_id(size.node)
    return next((value_id(value) for value in analysis.wiring.main.inputs if value.name == size.value), None)


def size_sections(analysis: Analysis, unit: Unit, given: Mapping[str, int]) -> list[Json]:
    """`analysis` is the model without the `given` numbers."""
    subject = (unit.node or unit.value) if isinstance(unit, Port) else unit
    if subject is None or isinstance(subject, Group):
        return []
    wiring = analysis.wiring
    values = [*wiring.writes[subject], *wiring.reads[subject]] if isinstance(subject, Node) else [subject]
    sizes = _sizes_in(analysis, filter(None, values[:MAX_ROWS]))
    rows = [
        row("", size_text(size), link=size_item(analysis, size) or "")
        | {"origin": clip(origin_sentence(analysis, size), 600), "number": str(given.get(size.label, ""))}
        for size in sizes[:MAX_ROWS]
        if size.node is not None or (isinstance(subject, Value) and subject.producer is None)
    ]
    is_input = isinstance(subject, Value) and subject in wiring.main.inputs
    conditions = conditions_on(analysis, {size.name for size in sizes}) if is_input and sizes else []
    return [
        {"title": "Sizes", "sizes": rows, "editable": True},
        section("Accepted sizes", map(_row, conditions)),
    ] * bool(rows)


def conditions_on(analysis: Analysis, names: Set[str]) -> list[Requirement]:
    return [one for one in requirements(analysis).conditions if not one.names.isdisjoint(names)]


def accepted_sizes(analysis: Analysis) -> Json:
    """For the overview. Each condition leads to the node that sets it."""
    found = requirements(analysis)
    if not found.names:
        return {}
    rows = list(map(_row, found.conditions)) or [row("", "Any." if found.is_complete else "No condition was found.")]
    return section("Accepted sizes", rows) | ({"remark": lines(found.caveat)} if found.caveat else {})


def _row(one: Requirement) -> Json:
    return row("", one.condition, f"where {one.when}" if one.when else "", node_id(one.node))


def _sizes_in(analysis: Analysis, values: Iterable[Value]) -> list[NamedSize]:
    names = dict.fromkeys(name for value in values for name in symbols_in(analysis.fact(value)))
    return [size for name in names if (size := named_sizes(analysis).get(name))]
