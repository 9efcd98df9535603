"""Patches that change dtypes: a small constant that nothing else uses is rewritten, all else gets a Cast."""

from dataclasses import replace

from graphkit.infer.analysis import Analysis
from graphkit.ir import Fact, GraphEdit, Node, Patch, Scope, Shape, Tensor, Value, ValueInfo, dtypes
from graphkit.limits import MAX_FOLDED_BYTES
from graphkit.repairs.dtypes.constraints import CastPlan
from graphkit.repairs.dtypes.promotion import converted


def cast_node(scope: Scope, source: str, result: str, dtype: str) -> Node:
    # Before opset 6 the type was given by its name.
    to = dtypes.to_onnx(dtype) if scope.opsets.get("", 6) >= 6 else dtypes.schema_name(dtype).upper()
    return Node.of("Cast", [source], [result], to=to)


def retype_constant(value: Value, dtype: str) -> Patch | None:
    """For every consumer. None unless the value is a small constant that no caller can replace."""
    tensor = value.constant
    if tensor is None or value.origin == "input" or tensor.nbytes > MAX_FOLDED_BYTES or tensor.problem():
        return None
    new = Tensor.of(converted(tensor.numpy(), dtype), dtype, tensor.name)
    if value.producer is None:
        return GraphEdit({value.name: dtype}, initializers={tensor: new}).on(value.scope.graph)
    rewritten = replace(value.producer, attributes=()).with_attrs(value=new)
    return Patch.replace(value.producer, rewritten) + GraphEdit({value.name: dtype}).on(value.scope.graph)


def cast_inputs(
    analysis: Analysis, node: Node, casts: dict[int, str], *, edited: Node | None = None, keep_constants: bool = False
) -> Patch:
    """Gives the node these operands, by position, in these dtypes. `edited` is the node with any other changes."""
    scope, reads = analysis.wiring.scope_of[node], analysis.wiring.reads[node]
    uses: dict[tuple[Value, str], list[int]] = {}
    for position, dtype in casts.items():
        if value := reads[position]:
            uses.setdefault((value, dtype), []).append(position)
    before, inputs, constants = [], list(node.inputs), []
    for (value, dtype), positions in uses.items():
        is_private = not keep_constants and not value.returned and len(value.consumers) == len(positions)
        if is_private and (rewritten := retype_constant(value, dtype)):
            constants.append(rewritten)
            continue
        name = analysis.names.fresh(f"{value.name}_{dtype}")
        before.append(cast_node(scope, value.name, name, dtype))
        for position in positions:
            inputs[position] = name
    return sum(constants, Patch.replace(node, *before, replace(edited or node, inputs=tuple(inputs))))


def apply_plan(analysis: Analysis, plan: CastPlan) -> Patch:
    """Results keep their names: where one is cast, the node writes a new name and the Cast the old."""
    node, scope = plan.node, analysis.wiring.scope_of[plan.node]
    after, outputs = [], list(node.outputs)
    for position, dtype in plan.restores:
        if outputs[position]:
            outputs[position] = analysis.names.fresh(f"{outputs[position]}_uncast")
            after.append(cast_node(scope, outputs[position], node.outputs[position], dtype))
    edited = replace(_writing(node, plan.dtype_attribute) if plan.dtype_attribute else node, outputs=tuple(outputs))
    # A missing kernel is this runtime's lack, so the file keeps its weights at their full precision.
    patch = cast_inputs(analysis, node, dict(plan.casts), edited=edited, keep_constants=plan.kind == "kernel")
    return patch + Patch.insert_after(node, *after)


def _writing(node: Node, dtype: str) -> Node:
    """The node with the attribute that chooses its result's type set to `dtype`."""
    if node.op not in ("Constant", "ConstantOfShape"):
        return node.with_attrs(**{"to" if node.op == "Cast" else "dtype": dtypes.to_onnx(dtype)})
    tensor = node.constant or node.attr("value") or Tensor.of([0.0])
    return replace(node, attributes=()).with_attrs(value=Tensor.of(converted(tensor.numpy(), dtype), dtype))


def reroute_result(analysis: Analysis, scope: Scope, position: int, port: ValueInfo, cast: bool = False) -> Patch:
    """Makes a subgraph return its result as `port` under a new name: through a Cast to that dtype, or an Identity."""
    dtype = port.type.dtype if cast else None
    name = analysis.names.fresh(f"{port.name}_{dtype or 'out'}")
    node = cast_node(scope, port.name, name, dtype) if dtype else Node.of("Identity", [port.name], [name])
    return GraphEdit(outputs={position: replace(port, name=name)}, last=[node]).on(scope.graph)


def loop_input_shape(analysis: Analysis, body: Scope, position: int) -> Shape:
    """The runtime makes the counter and the condition in the rank declared; the condition's must be the Loop's."""
    declared = body.graph.inputs[position].type.shape
    given = analysis.inputs(body.owner)[1:2] if position == 1 and body.owner is not None else []
    rank = given[0].rank if given else None
    return (1,) * rank if rank is not None and rank < 2 and len(declared or ()) != rank else declared or ()


def redeclare_input(analysis: Analysis, body: Scope, position: int, dtype: str, read_as: str | None) -> Patch:
    """Gives a Loop's counter or condition its true type. With `read_as`, the body's nodes get it cast to that."""
    port = body.graph.inputs[position]
    declared = replace(port, type=Fact(dtype, loop_input_shape(analysis, body, position)))
    if read_as is None:
        return GraphEdit({port.name: dtype}, inputs={position: declared}).on(body.graph)
    name = analysis.names.fresh(f"{port.name}_{dtype}")
    cast = cast_node(body, name, port.name, read_as)
    return GraphEdit(inputs={position: replace(declared, name=name)}, first=[cast]).on(body.graph)
