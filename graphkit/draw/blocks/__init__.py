"""Laying out a picture of modules as a block diagram: tight frames, a straight main path and square wires.

Graphviz leaves wide margins in nested clusters, and takes a process for each try of an opening view.
"""

from graphkit.draw.blocks.columns import READABLE_SCALE, SMALLEST_SCALE, in_columns
from graphkit.draw.blocks.nesting import lay_out_blocks

__all__ = ["READABLE_SCALE", "SMALLEST_SCALE", "in_columns", "lay_out_blocks"]
