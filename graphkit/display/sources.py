"""The details panel's account of where a node or a group came from."""

from collections.abc import Iterator

from graphkit.display.sections import Json, row, section
from graphkit.draw.outline import Outline
from graphkit.draw.units import Group
from graphkit.ir import Node
from graphkit.ir.module_names import module_name, short_class
from graphkit.ir.origins import other_details, stack_of
from graphkit.ir.placement import module_classes
from graphkit.ir.sources import is_placed_by_others, placed_origin


def source_rows(outline: Outline, node: Node) -> list[Json]:
    """The module with its class, the author's line, and then what else the file notes on the node."""
    wiring = outline.analysis.wiring
    origin = placed_origin(wiring, node)
    rows = list(_module_row(outline, origin.path, is_guess=is_placed_by_others(wiring, node)))
    if frame := origin.frame:
        rows.append(row("source", frame.place + ("" if frame.column is None else f":{frame.column}"), frame.code))
    return rows + [row(label, text) for label, text in other_details(node)]


def module_rows(outline: Outline, group: Group) -> list[Json]:
    is_module = group.kind == "scope" or group is outline.root
    return list(_module_row(outline, group.path)) if is_module else []


def _module_row(outline: Outline, path: str | None, is_guess: bool = False) -> Iterator[Json]:
    kind = "" if path is None else short_class(module_classes(outline.analysis.wiring).get(path, ""))
    if path or kind:
        note = " · ".join(filter(None, [kind, "placed by its neighbours" * is_guess]))
        yield row("module", module_name(path or "") or "(the model itself)", note)


def stack_section(node: Node) -> Json:
    """Outermost call first, as in a traceback."""
    frames = stack_of(node)
    calls = (row("", f"{one.file}:{one.line}{one.function and f' in {one.function}'}", one.code) for one in frames)
    return section("Call stack", calls) | {"collapsed": True} if frames else {}
