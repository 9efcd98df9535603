"""Upgrades out of the first eight opsets, which still followed Caffe2's conventions."""

from dataclasses import replace

from onnx import TensorProto

from graphkit.ir import Fact, Graph, Node, ValueInfo
from graphkit.rewrite.opsets.steps import downgrade, upgrade
from graphkit.rewrite.rewriter import Refusal, Rewriter, become, operand


@upgrade(2, "GlobalLpPool", "LpPool")
def whole_norm(node: Node, rewriter: Rewriter) -> Node:
    power = node.attr("p")
    if power is not None and not float(power).is_integer():
        raise Refusal(f"its p must be a whole number there, not {power}")
    return node if power is None else node.with_attrs(p=int(power))


@upgrade(2, "Pad")
def paddings_to_pads(node: Node, rewriter: Rewriter) -> Node:
    return node.with_attrs(paddings=None, pads=node.attribute("paddings"))


@upgrade(2, "Split")
def split_lengths_to_attribute(node: Node, rewriter: Rewriter) -> Node:
    if not operand(node, 1):
        return node
    return replace(node, inputs=node.inputs[:1]).with_attrs(split=rewriter.integers(node.inputs[1], "split"))


@upgrade(3, "GRU")
def misspelled_direction(node: Node, rewriter: Rewriter) -> Node:
    return node.with_attrs(direction="forward") if node.attr("direction") == "foward" else node


@upgrade(6, "Cast")
def type_name_to_code(node: Node, rewriter: Rewriter) -> Node:
    name = node.attr("to")
    if not isinstance(name, str):
        return node
    if name.upper() not in dict(TensorProto.DataType.items()):
        raise Refusal(f"{name!r} is not a dtype")
    return node.with_attrs(to=TensorProto.DataType.Value(name.upper()))


@upgrade(6, "Tile")
def one_axis_to_repeats(node: Node, rewriter: Rewriter) -> Node:
    data, tiles, axis = node.inputs[:3]
    counts, axes = rewriter.integers(tiles, "tiles"), rewriter.integers(axis, "axis")
    if len(counts) != 1 or len(axes) != 1:
        raise Refusal("its tiles and axis are not single numbers")
    repeats = [1] * rewriter.rank(data)
    repeats[rewriter.axis(axes[0], data)] = counts[0]
    return replace(node, inputs=(data, rewriter.add_ints(repeats, role="repeats")))


def _with_trailing_axes(rewriter: Rewriter, name: str, count: int) -> str:
    rank = rewriter.rank(name)
    return rewriter.op("Unsqueeze", name, axes=list(range(rank, rank + count))) if count else name


def _holds_one_element(fact: Fact) -> bool:
    return fact.shape is not None and all(size == 1 for size in fact.shape)


@upgrade(7, "Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Greater", "Less")
def align_from_the_right(node: Node, rewriter: Rewriter) -> Node:
    """`broadcast=1, axis=k` lined the second operand up with axis k of the first."""
    left, right = node.inputs[:2]
    axis = node.attr("axis", -1)  # -1 is Caffe2's way to ask for the last axes.
    if not node.attr("broadcast") or axis == -1 or _holds_one_element(rewriter[right]):
        return node
    trailing = rewriter.rank(left) - rewriter.axis(axis, left) - rewriter.rank(right)
    if trailing < 0:
        raise Refusal(f"{rewriter[right]} does not fit into {rewriter[left]} from axis {axis}")
    return node.with_input(1, _with_trailing_axes(rewriter, right, trailing))


@upgrade(7, "PRelu")
def slope_per_channel(node: Node, rewriter: Rewriter) -> Node:
    """A vector of slopes used to run along the channels; now it runs along the last axis."""
    data, slope = node.inputs[:2]
    if _holds_one_element(rewriter[slope]) or rewriter.rank(slope) != 1 or rewriter.rank(data) <= 2:
        return node
    (count,), (_, channels, *_) = rewriter[slope].shape or (), rewriter[data].shape or ()
    if isinstance(count, int) and isinstance(channels, int) and count != channels:
        return node
    return node.with_input(1, _with_trailing_axes(rewriter, slope, rewriter.rank(data) - 2))


@upgrade(7, "Dropout")
def test_flag_to_training_input(node: Node, rewriter: Rewriter) -> Node:
    """Opsets 7 to 11 cannot ask for training. Exporters that meant it wrote `is_test=0`; none relied on the default."""
    if node.attr("is_test", 1):
        return node
    if any(map(rewriter.is_read, node.outputs[1:])):
        raise Refusal("it is in training mode and its mask is read")
    ratio = rewriter.add_constant(node.attr("ratio", 0.5), "float32", "ratio")
    training = rewriter.add_constant(True, "bool", "train")
    rewriter.step_opset = 12
    return replace(become(node, "Dropout", node.inputs[0], ratio, training), outputs=node.outputs[:1])


@upgrade(7, "Upsample")
def one_scale_for_each_axis(node: Node, rewriter: Rewriter) -> Node:
    if node.attr("mode") == "bilinear":
        node = node.with_attrs(mode="linear")
    height, width = node.attr("height_scale"), node.attr("width_scale")
    if height is None or width is None:
        return node
    return node.with_attrs(scales=[1.0, 1.0, float(height), float(width)])


@downgrade(8, "Max", "Min", "Mean", "Sum")
def needs_equal_shapes(node: Node, rewriter: Rewriter) -> Node:
    shapes = {rewriter[name].shape for name in node.inputs}
    if len(node.inputs) > 1 and (len(shapes) > 1 or any(shape is None or None in shape for shape in shapes)):
        raise Refusal("it does not broadcast there, and its operands may differ in shape")
    return node


@upgrade(9, "BatchNormalization")
def statistics_per_activation(node: Node, rewriter: Rewriter) -> Node:
    """`spatial=0` allowed a parameter for each activation, which is a channel each once the input is flat."""
    if node.attr("spatial", 1):
        return node
    data, *parameters = node.inputs[:5]
    shape, given = rewriter[data].shape or (), rewriter[parameters[0]].shape or ()
    if rewriter.rank(parameters[0]) == 1:
        channels = shape[1] if len(shape) > 2 else None
        if not (isinstance(channels, int) and isinstance(given[0], int) and channels != given[0]):
            return node
    if any(node.outputs[1:]):
        raise Refusal("it trains statistics for each activation")
    whole = rewriter.add_ints([-1], role="flat")
    flat = (rewriter.op("Flatten", data, axis=1), *(rewriter.op("Reshape", name, whole) for name in parameters))
    normalized = rewriter.reroute(replace(node, inputs=flat).with_attrs(spatial=None))
    return Node.of("Reshape", [normalized, rewriter.op("Shape", data)], node.outputs[:1])


@upgrade(9, "Scan")
def scan_each_of_the_batch(node: Node, rewriter: Rewriter) -> Node:
    """Scan lost its batch axis, so an outer Scan walks along that."""
    if not node.inputs or node.inputs[0]:
        raise Refusal("it takes sequence lengths, which Scan no longer does")

    def ports(names: tuple[str, ...]) -> tuple[ValueInfo, ...]:
        return tuple(ValueInfo(rewriter.fresh("row"), Fact(rewriter[name].dtype)) for name in names)

    inputs, outputs = ports(node.inputs[1:]), ports(node.outputs)
    inner = Node("Scan", tuple(port.name for port in inputs), tuple(port.name for port in outputs), node.attributes)
    inner = inner.with_attrs(directions=None, scan_input_directions=node.attribute("directions"))
    body = Graph((inner,), inputs, outputs, name=rewriter.fresh("batch"))
    return become(node, "Scan", *node.inputs[1:], body=body, num_scan_inputs=len(inputs))


@downgrade(9, "Scan")
def needs_a_batch_axis(node: Node, rewriter: Rewriter) -> Node:
    raise Refusal("Scan works on batches there")
