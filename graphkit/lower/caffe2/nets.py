"""Operators that run nested nets. The loader has given each net its ports, named as the blobs are."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

from graphkit.formats.netdef.workspace import forwarded_blobs
from graphkit.ir import Graph, Node
from graphkit.lower import Builder, Malformed, ShapeFault, Unset, Wire, branch, loop
from graphkit.lower.caffe2.builder import WorkspaceBlob
from graphkit.lower.caffe2.common import rule

_UNSET = Unset()


def _net(node: Node, name: str, required: bool = True) -> Graph | None:
    net = node.attr(name)
    if not isinstance(net, Graph) and (required or net is not None):
        raise Malformed(f"its argument {name!r} must be a net")
    return net


def _run(b: Builder, net: Graph | None, blobs: Mapping[str, Any]) -> dict[str, Any]:
    """The workspace after the net has run."""
    if net is None:
        return dict(blobs)
    results = b.inline(net, *[blobs.get(port.name, _UNSET) for port in net.inputs])
    return {**blobs, **{port.name: result for port, result in zip(net.outputs, results, strict=True)}}


def _written(node: Node, blobs: Mapping[str, Any]) -> list[Any]:
    return [blobs.get(name, _UNSET) for name in node.outputs]


def _check_condition(b: Builder, test: Wire) -> None:
    b.assume(test, "bool")
    if test.fact.dtype not in (None, "bool"):
        raise ShapeFault("its condition must be bool")


@rule("If")
def conditional(b: Builder, node: Node, test: Wire, *others: Any) -> list[Any]:
    then, otherwise = _net(node, "then_net"), _net(node, "else_net", required=False)
    blobs = dict(zip(node.inputs, (test, *others), strict=True))
    _check_condition(b, test)
    return branch(
        b, test, lambda: _written(node, _run(b, then, blobs)), lambda: _written(node, _run(b, otherwise, blobs))
    )


@rule("While")
def repeat(b: Builder, node: Node, test: Wire, *others: Any) -> list[Any]:
    """The cond_net runs before each test, so once ahead of the Loop and again at the end of its body."""
    check, step = _net(node, "cond_net", required=False), _net(node, "loop_net")
    blobs, flag = dict(zip(node.inputs, (test, *others), strict=True)), node.inputs[0]
    # Copying a cond_net that has nets of its own would double the work at each level.
    checks_inside = check is not None and len(list(islice(check.walk(), 2))) > 1
    blobs = blobs if checks_inside else _run(b, check, blobs)
    _check_condition(b, blobs[flag])

    def body(index: Wire, *carried: Any) -> list[Any]:
        now = blobs | dict(zip(node.outputs, carried, strict=True))
        if checks_inside:
            now = _run(b, check, now)
            stepped = branch(b, now[flag], lambda: _written(node, _run(b, step, now)), lambda: _written(node, now))
            return [now[flag], *stepped]
        now = _run(b, check, _run(b, step, now))
        return [now[flag], *_written(node, now)]

    return loop(b, None, checks_inside or blobs[flag], _written(node, blobs), body)


@rule("Do")
def do(b: Builder, node: Node, *operands: Any) -> list[Any]:
    outer, names = dict(zip(node.inputs, operands, strict=True)), forwarded_blobs(node)
    inner = _run(b, _net(node, "net"), {name: outer[blob] for name, blob in names.items() if blob in outer})
    return _written(node, outer | {blob: inner[name] for name, blob in names.items() if name in inner})


@rule("CreateScope")
def create_scope(b: Builder, node: Node) -> WorkspaceBlob:
    return WorkspaceBlob()
