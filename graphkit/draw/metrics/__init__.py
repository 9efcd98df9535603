"""The built-in metrics. Every Metric in a module of this folder is offered, so a new one is one new file."""

import importlib
import pkgutil

from graphkit.draw.metric import Metric
from graphkit.draw.metrics.family import FAMILY
from graphkit.errors import GraphkitError

METRICS = {FAMILY.name: FAMILY}  # The default heads the menu.
for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    defined = vars(importlib.import_module(module.name)).values()
    METRICS |= {metric.name: metric for metric in defined if isinstance(metric, Metric)}


def as_metric(metric: Metric | str) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if not isinstance(metric, str) or metric not in METRICS:
        raise GraphkitError(f"cannot colour by {metric!r}: choose one of {', '.join(METRICS)}")
    return METRICS[metric]
