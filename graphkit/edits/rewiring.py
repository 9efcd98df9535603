"""Renaming, and taking a node out."""

from dataclasses import replace
from itertools import islice
from numbers import Integral
from typing import Any, Literal

from graphkit.edits.declarations import with_declarations_updated
from graphkit.edits.lookup import find_node, not_found, require_text
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, DocumentEdit, Graph, GraphEdit, Node, Patch, Value, apply_patches
from graphkit.ir.renaming import rename_values

_FIRST_DATA = {"Where": 1, "Loop": 2}  # The inputs before it are conditions and counts.


def rename(analysis: Analysis, old: str | int, new: str, kind: Literal["value", "node"] | None = None) -> Document:
    """Renames a value wherever it is used, or a node. Where both have the name, `kind` chooses; by default the value.

    An undefined value may take an existing value's name, and the other way round: that connects the two.
    """
    require_text(new, "the new name")
    if kind not in (None, "value", "node"):
        raise GraphkitError(f'kind is "value" or "node", not {kind!r}')
    wiring = analysis.wiring
    is_name = isinstance(old, str)
    values = [value for value in wiring.values() if value.name == old] if is_name and kind != "node" else []
    if values:
        return _rename_value(analysis, values, new)
    if kind == "value" or (kind is None and is_name and not any(node.name == old for node in wiring.nodes())):
        names = [value.name for value in wiring.values()] + [node.name for node in wiring.nodes() if kind is None]
        raise not_found(kind or "value or node", old, filter(None, names))
    target = find_node(analysis, old)
    if any(node.name == new and node is not target for node in wiring.scope_of[target].graph.nodes):
        raise GraphkitError(f"another node is already called {new!r}")
    return apply_patches(analysis.document, [] if target.name == new else [_replaced(target, name=new)])


def _replaced(node: Node, **changes: Any) -> Patch:
    return Patch.replace(node, replace(node, **changes))


def _rename_value(analysis: Analysis, values: list[Value], new: str) -> Document:
    """Functions have names of their own, so they are left alone unless only they have this one."""
    old = values[0].name
    if old == new:
        return analysis.document
    bodies = {value.scope.function for value in values}
    scopes = [scope for scope in analysis.wiring.scopes if scope.function in ({None} if None in bodies else bodies)]
    defined = {value.name for scope in scopes for value in scope.values if value.origin != "undefined"}
    if old in defined and new in defined:
        raise GraphkitError(f"another value is already called {new!r}")
    names = {value: new for scope in scopes for value in scope.values if value.name == old}
    remarks = tuple(
        replace(remark, values=tuple(new if name == old else name for name in remark.values))
        for remark in analysis.document.remarks
    )
    patches = [rename_values(analysis.wiring, names), DocumentEdit(remarks=remarks).patch()]
    return apply_patches(analysis.document, patches)


def bypass(analysis: Analysis, node: str | int, input: str | int | None = None) -> Document:
    """Takes a node out; what read its first output reads its `input` instead: by default, the first that is no weight.

    Where a graph returns that output, or the input's name means something else further on, an Identity takes its place.
    """
    wiring, target = analysis.wiring, find_node(analysis, node)
    source = _passed_input(analysis, target, input)
    result, *others = wiring.writes[target] or (None,)
    if used := [value.name for value in others if value and (value.consumers or value.returned)]:
        raise GraphkitError(f"cannot bypass {target.label}: its other output {used[0]!r} is in use")
    if result is source:
        raise GraphkitError(f"cannot bypass {target.label}: it reads its own output")
    patches, vanished = [Patch.replace(target)], {value.name for value in others if value}
    if result is not None and result.name != source.name:
        if result.returned or _is_redefined(source):
            op, domain = analysis.document.dialect.identity, analysis.document.dialect.domains[0]
            patches = [Patch.replace(target, Node(op, (source.name,), (result.name,), (), target.name, domain))]
        else:
            vanished.add(result.name)
            for reader in dict.fromkeys(result.consumers):
                operands = zip(reader.inputs, wiring.reads[reader], strict=True)
                patches.append(_replaced(reader, inputs=tuple(source.name if v is result else n for n, v in operands)))
    patches.append(GraphEdit(value_info=dict.fromkeys(vanished)).on(wiring.scope_of[target].graph))
    for value in wiring.reads[target]:
        unused = value and value is not source and not value.returned and set(value.consumers) == {target}
        if value and unused and value.origin == "initializer" and value.tensor:
            patches.append(
                GraphEdit(initializers={value.tensor: None}, value_info={value.name: None}).on(value.scope.graph)
            )
    return with_declarations_updated(analysis, apply_patches(analysis.document, patches))


def _passed_input(analysis: Analysis, node: Node, choice: str | int | None) -> Value:
    operands = {place: value for place, value in enumerate(analysis.wiring.reads[node]) if value}
    if not operands:
        raise GraphkitError(f"cannot bypass {node.label}: it has no input to pass on")
    if choice is None:
        if node.op == "If":
            raise GraphkitError(f"cannot bypass {node.label}: its only input is its condition")
        data = [value for place, value in operands.items() if place >= _FIRST_DATA.get(node.op, 0)]
        computed = (
            value
            for value in data
            if value.tensor is None and value.origin != "undefined" and getattr(value.producer, "op", "") != "Constant"
        )
        return next(computed, [*data, *operands.values()][0])
    for place, value in operands.items():
        if (isinstance(choice, Integral) and choice == place) or (isinstance(choice, str) and choice == value.name):
            return value
    raise not_found(f"input of {node.label} called", choice, node.inputs)


def _is_redefined(value: Value) -> bool:
    """Whether the name is written again in its graph, or hidden by a value of a nested one."""
    namesakes = sum(other.name == value.name for other in value.scope.values)
    return namesakes > 1 or any(_defines(inner, value.name) for inner in islice(value.scope.graph.walk(), 1, None))


def _defines(graph: Graph, name: str) -> bool:
    sources = [port.name for port in graph.inputs] + [tensor.name for tensor in graph.initializers]
    return name in sources or any(name in node.outputs for node in graph.nodes)
