"""How each node differs from another model's. One model cannot tell, so `paint` takes this from the marks."""

from graphkit.draw.metric import Metric

MARK_COLORS = {"divergent": "#ee8866", "changed": "#eedd88", "added": "#44bb99", "removed": "#ffaabb"}
DIFFERENCE = Metric("difference", "Difference", lambda analysis: {}, colors=MARK_COLORS)
