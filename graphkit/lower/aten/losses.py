"""Loss functions. `reduction` is 0 for none, 1 for the mean and 2 for the sum."""

from graphkit.ir import Node, dtypes
from graphkit.lower import Builder, Wire
from graphkit.lower.aten.arithmetic import scaled, x_log_y
from graphkit.lower.aten.functions import log_sigmoid
from graphkit.lower.aten.operands import one_of, tensor
from graphkit.lower.aten.promotion import in_float32, promoted
from graphkit.lower.aten.reductions import mean, reduced
from graphkit.lower.aten.rules import aten


def _summary(b: Builder, losses: Wire, reduction: int, weight: Wire | None = None) -> Wire:
    one_of(reduction, (0, 1, 2), "reduction")
    losses = losses if weight is None else b.op("Mul", losses, weight)
    return mean(b, losses) if reduction == 1 else reduced(b, "ReduceSum", losses) if reduction else losses


@aten("mse_loss", "l1_loss")
@in_float32
def distance_loss(b: Builder, node: Node, x: Wire, target: Wire, reduction: int = 1) -> Wire:
    error = b.op("Sub", *promoted(b, x, target))
    return _summary(b, b.op("Mul", error, error) if node.op == "mse_loss" else b.op("Abs", error), reduction)


@aten("smooth_l1_loss", "huber_loss")
@in_float32
def huber_loss(b: Builder, node: Node, x: Wire, target: Wire, reduction: int = 1, beta: float = 1.0) -> Wire:
    error = b.op("Abs", b.op("Sub", *promoted(b, x, target)))
    if beta:
        near = b.op("Mul", b.op("Mul", error, error), 0.5 / beta)
        error = b.op("Where", b.op("Less", error, beta), near, b.op("Sub", error, beta / 2))
    return _summary(b, scaled(b, error, beta) if node.op == "huber_loss" else error, reduction)


@aten("binary_cross_entropy")
@in_float32
def binary_cross_entropy(
    b: Builder, node: Node, x: Wire, target: Wire, weight: Wire | None = None, reduction: int = 1
) -> Wire:
    log_yes, log_no = (b.op("Max", b.op("Log", chance), -100) for chance in (x, b.op("Sub", 1, x)))
    return _summary(b, _two_classes(b, target, log_yes, log_no), reduction, weight)


@aten("binary_cross_entropy_with_logits")
@in_float32
def binary_cross_entropy_with_logits(
    b: Builder,
    node: Node,
    x: Wire,
    target: Wire,
    weight: Wire | None = None,
    pos_weight: Wire | None = None,
    reduction: int = 1,
) -> Wire:
    log_yes = log_sigmoid(b, x) if pos_weight is None else b.op("Mul", log_sigmoid(b, x), pos_weight)
    return _summary(b, _two_classes(b, target, log_yes, log_sigmoid(b, b.op("Neg", x))), reduction, weight)


def _two_classes(b: Builder, target: Wire, log_yes: Wire, log_no: Wire) -> Wire:
    return b.op("Sub", b.op("Mul", b.op("Sub", target, 1), log_no), b.op("Mul", target, log_yes))


@aten("kl_div")
@in_float32
def kl_div(b: Builder, node: Node, x: Wire, target: Wire, reduction: int = 1, log_target: bool = False) -> Wire:
    if log_target:
        return _summary(b, b.op("Mul", b.op("Exp", target), b.op("Sub", target, x)), reduction)
    return _summary(b, b.op("Sub", x_log_y(b, target, target), b.op("Mul", target, x)), reduction)


@aten("nll_loss", "nll_loss2d", "nll_loss_nd", "cross_entropy_loss")
@in_float32
def class_loss(
    b: Builder,
    node: Node,
    x: Wire,
    target: Wire,
    weight: Wire | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Wire:
    axis = min(1, x.rank - 1)
    logs = b.op("LogSoftmax", x, axis=axis) if node.op == "cross_entropy_loss" else x
    if weight is not None:
        logs = b.op("Mul", logs, b.op("Reshape", weight, [-1] + [1] * (x.rank - axis - 1)))
    uniform = reduced(b, "ReduceMean", logs, [axis])

    def smoothed(likelihood: Wire) -> Wire:
        if label_smoothing:
            likelihood = b.op("Add", scaled(b, likelihood, 1 - label_smoothing), scaled(b, uniform, label_smoothing))
        return b.op("Neg", likelihood)

    if dtypes.is_float(target.dtype):  # The target holds probabilities.
        return _summary(b, smoothed(reduced(b, "ReduceSum", b.op("Mul", logs, target), [axis])), reduction)
    ignored = b.op("Equal", b.cast(target, "int64"), ignore_index)
    classes = b.op("Where", ignored, 0, b.cast(target, "int64"))
    picked = b.op("Squeeze", b.op("GatherElements", logs, b.op("Unsqueeze", classes, [axis]), axis=axis), [axis])
    losses = b.op("Where", ignored, 0, smoothed(picked))
    if reduction != 1:
        return _summary(b, losses, reduction)
    counted = b.op("Where", ignored, 0, tensor(b, 1, x.dtype) if weight is None else b.op("Gather", weight, classes))
    return b.op("Div", reduced(b, "ReduceSum", losses), reduced(b, "ReduceSum", counted))
