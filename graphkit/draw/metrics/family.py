"""The family of each node's operator."""

from graphkit.draw.families import FAMILIES, family_of
from graphkit.draw.metric import Metric
from graphkit.infer import Analysis
from graphkit.ir import Node


def _families(analysis: Analysis) -> dict[Node, str]:
    return {node: family_of(node.op).label for node in analysis.wiring.nodes()}


FAMILY = Metric("family", "Operator", _families, colors=dict(FAMILIES))
