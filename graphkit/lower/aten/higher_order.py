"""torch.export's operators that take graphs: cond, the loops, and the wrappers for autocast and gradients."""

from typing import Any

from graphkit.ir import Graph, Node
from graphkit.lower import Builder, Malformed, Wire, loop
from graphkit.lower.aten.control import at_run_time, either, inline
from graphkit.lower.aten.operands import Ignored, Tensors, dtype_of, members
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state


def _graph(argument: Any) -> Graph:
    if not isinstance(argument, Graph):
        raise Malformed("the source does not hold the graph that it calls; print the whole ExportedProgram")
    return argument


@aten("higher_order::cond", result=Sharing.AS_RETURNED, takes_complex=True)
def cond(b: Builder, node: Node, pred: Any, true_graph: Any, false_graph: Any, operands: Any) -> tuple[Any, ...]:
    return either(b, node, pred, [_graph(true_graph), _graph(false_graph)], *members(b, operands))


@aten("higher_order::while_loop")
def while_loop(b: Builder, node: Node, cond_graph: Any, body: Any, carried: Any, additional: Any) -> tuple[Any, ...]:
    extra = members(b, additional)

    def goes_on(values: Any) -> Any:
        if len(results := inline(b, _graph(cond_graph), *values, *extra)) != 1:
            raise Malformed(f"its condition yields {len(results)} values")
        return results[0]

    def step(index: Wire, *values: Any) -> list[Any]:
        results = inline(b, _graph(body), *values, *extra)
        return [goes_on(results), *results]

    start = members(b, carried)
    with at_run_time(b):
        return tuple(loop(b, None, goes_on(start), start, step))


@aten("higher_order::scan")
def scan(b: Builder, node: Node, body: Any, init: Any, xs: Tensors, additional: Any) -> tuple[Any, ...]:
    """The final carried values, then what each step yielded, stacked."""
    if not xs:
        raise Malformed("it is given no tensor to step through")
    extra = members(b, additional)

    def step(index: Wire, *carried: Any) -> list[Any]:
        return [True, *inline(b, _graph(body), *carried, *[b.op("Gather", x, index) for x in xs], *extra)]

    with at_run_time(b):
        return tuple(loop(b, b.size(xs[0], 0), True, members(b, init), step))


@aten("higher_order::map_impl")
def map_(b: Builder, node: Node, body: Any, xs: Tensors, operands: Any) -> tuple[Any, ...]:
    return scan(b, node, body, [], xs, operands)


@aten("higher_order::wrap_with_set_grad_enabled", result=Sharing.AS_RETURNED, takes_complex=True)
def with_grad_mode(b: Builder, node: Node, enabled: Ignored, body: Any, operands: Any) -> tuple[Any, ...]:
    return tuple(inline(b, _graph(body), *members(b, operands)))


@aten("higher_order::invoke_subgraph", result=Sharing.AS_RETURNED, takes_complex=True)
def invoke_subgraph(b: Builder, node: Node, body: Any, identifier: Ignored, operands: Any) -> tuple[Any, ...]:
    return tuple(inline(b, _graph(body), *members(b, operands)))


@aten("higher_order::wrap_with_autocast", result=Sharing.AS_RETURNED, takes_complex=True)
def with_autocast(
    b: Builder, node: Node, device_type: str, dtype: Any, enabled: bool, cache: Ignored, body: Any, operands: Any
) -> tuple[Any, ...]:
    graph = _graph(body)
    default = "bfloat16" if device_type == "cpu" else "float16"
    state(b).autocast.append((dtype_of(dtype) or default) if enabled else "")
    try:
        return tuple(inline(b, graph, *members(b, operands)))
    finally:
        state(b).autocast.pop()
