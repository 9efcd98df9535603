"""A picture as DOT: with its words, for export, or as bare sizes, for layout."""

from typing import TYPE_CHECKING

from graphkit.draw.measures import LABEL_HEIGHT
from graphkit.draw.paint import Paint
from graphkit.draw.picture import Box, Frame, Picture
from graphkit.draw.units import Group
from graphkit.ir import Node

if TYPE_CHECKING:
    from graphviz import Digraph

POINTS_PER_INCH = 72
_FRAME_TITLE_HEIGHT = 12
# Without `newrank`, dot fails on some cyclic graphs with clusters; the limits bound its slowest phases.
_LAYOUT = {"newrank": "true", "nslimit": "4", "nslimit1": "8", "mclimit": "0.6", "nodesep": "0.3", "ranksep": "0.3"}


def geometry_dot(picture: Picture) -> str:
    """Holds no text and no id of the model, so equal arrangements give equal sources and share a layout."""
    graphs = _graphs(picture)
    graphs[None].node_attr.update(shape="box", fixedsize="true", label="")
    graphs[None].edge_attr.update(arrowsize="0.6")
    if not any(edge.label for edge in picture.edges):
        graphs[None].graph_attr.update(ranksep="0.4")
    for frame in picture.frames:
        graphs[frame].graph_attr.update(label=_space(frame.width, _FRAME_TITLE_HEIGHT), labeljust="l", margin="10")
    names = _names(picture)
    for box, name in names.items():
        sizes = {"width": f"{box.width / POINTS_PER_INCH:.3f}", "height": f"{box.height / POINTS_PER_INCH:.3f}"}
        graphs[box.frame].node(name, **sizes)
    for number, edge in enumerate(picture.edges):
        label = _space(edge.label_width, LABEL_HEIGHT * len(edge.label.split("\n"))) if edge.label else None
        weight = "4" if edge.span == 1 and not edge.hidden else "1"
        graphs[None].edge(names[edge.source], names[edge.target], label, id=str(number), weight=weight)
    return _source(picture, graphs)


def readable_dot(picture: Picture, paint: Paint) -> str:
    graphs = _graphs(picture)
    font = {"fontname": "Helvetica", "fontsize": "11"}
    graphs[None].graph_attr.update(font)
    graphs[None].node_attr.update(font, shape="box", style="rounded,filled", fillcolor="white")
    graphs[None].edge_attr.update(font)
    for frame in picture.frames:
        graphs[frame].graph_attr.update(
            label=_label(frame.title, frame.note), labeljust="l", style="rounded", color="gray"
        )
    names = _names(picture)
    for box, name in names.items():
        lines = [box.title, box.note, box.subtitle, *(f"{row.label} {row.text}".strip() for row in box.rows)]
        style = paint.styles[box.id]
        shape = "box3d" if isinstance(box.unit, Group) else None if isinstance(box.unit, Node) else "ellipse"
        outline = {"color": "red", "penwidth": "2"} if style.errors else {}
        graphs[box.frame].node(name, _label(*lines), shape=shape, fillcolor=style.color or None, **outline)
    minor = [edge for edge in picture.far if edge.target.far_inputs.keys().isdisjoint(edge.values)]  # With no stub.
    for edge in picture.edges + minor:
        line = "invis" if edge.hidden else "dashed" if edge.captured else None if edge.values else "dotted"
        graphs[None].edge(names[edge.source], names[edge.target], _label(*edge.label.split("\n")) or None, style=line)
    return _source(picture, graphs)


def _label(*lines: str) -> str:
    """Graphviz reads backslashes, entities and angle brackets in a label unless told not to."""
    import graphviz

    label: str = graphviz.nohtml(r"\n".join(graphviz.escape(line.replace("&", "&amp;")) for line in lines if line))
    return label


def _space(width: int, height: int) -> str:
    size = f'FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}"'
    return f'<<TABLE BORDER="0" CELLPADDING="0" {size}><TR><TD></TD></TR></TABLE>>'


def _names(picture: Picture) -> dict[Box, str]:
    return {box: f"b{number}" for number, box in enumerate(picture.boxes)}


def _graphs(picture: Picture) -> dict[Frame | None, "Digraph"]:
    from graphviz import Digraph

    graphs: dict[Frame | None, Digraph] = {None: Digraph(graph_attr=_LAYOUT)}
    graphs.update((frame, Digraph(f"cluster{number}")) for number, frame in enumerate(picture.frames))
    return graphs


def _source(picture: Picture, graphs: dict[Frame | None, "Digraph"]) -> str:
    for frame in reversed(picture.frames):
        graphs[frame.parent].subgraph(graphs[frame])
    return str(graphs[None].source)
