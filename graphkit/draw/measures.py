"""The sizes, in pixels, that labelling, layout and SVG must agree on."""

from graphkit.draw.picture import Box
from graphkit.draw.text import width

TITLE_SIZE = 13
NAME_SIZE = 12
SMALL_SIZE = 11
HEADER_HEIGHT = 24
SUBTITLE_HEIGHT = 14
ROW_HEIGHT = 16
LABEL_HEIGHT = 13
GROUP_HEIGHT = 50
PADDING = 9
NOTE_GAP = 7


def round_up(pixels: float, step: int = 10) -> int:
    """Coarse sizes let a small change of words keep the layout."""
    return int(-(-pixels // step) * step)


def title_width(title: str, size: int) -> float:
    """SVG shows two spaces as one."""
    return width(title.replace("  ", " "), size, bold=True)


def rows_width(box: Box) -> float:
    labels = ((width(row.label, SMALL_SIZE, bold=row.kind == "module"), row.text) for row in box.rows)
    return max((label + width(f"  {text}", SMALL_SIZE) + 4 for label, text in labels), default=0)
