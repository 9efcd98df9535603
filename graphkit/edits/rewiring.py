"""Renaming, and taking a node out."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Literal

from graphkit.edits.declarations import with_declarations_updated
from graphkit.edits.lookup import find_node, require_text
from graphkit.errors import GraphkitError
from graphkit.formats.export.guards import with_input_renamed
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, DocumentEdit, GraphEdit, Node, Patch, Value, Wiring, apply_patches
from graphkit.ir.lookup import not_found, value_finder
from graphkit.ir.renaming import rename_values

_FIRST_DATA = {"Where": 1, "Loop": 2}  # The inputs before it are conditions and counts.


def rename(analysis: Analysis, old: str | int, new: str, kind: Literal["value", "node"] | None = None) -> Document:
    """Renames a value wherever it is used, or a node. Where both have the name, `kind` chooses; by default the value.

    An undefined value may take an existing value's name, and the other way round: that connects the two.
    A plain name means all its namesakes; "graph/name" and "name#2" mean only those.
    """
    require_text(new, "the new name")
    if kind not in (None, "value", "node"):
        raise GraphkitError(f'kind is "value" or "node", not {kind!r}')
    wiring = analysis.wiring
    if isinstance(old, str) and kind != "node":
        if values := [value for value in wiring.values() if value.name == old]:
            return _rename_value(analysis, values, new)
        if kind == "value" or not any(node.name == old for node in wiring.nodes()):
            return _rename_value(analysis, _chosen_namesakes(wiring, old, kind), new)
    elif kind == "value":
        raise not_found(kind, old, ())
    target = find_node(analysis, old)
    if any(node.name == new and node is not target for node in wiring.scope_of[target].graph.nodes):
        raise GraphkitError(f"another node is already called {new!r}")
    patches = [] if target.name == new else [Patch.replace(target, replace(target, name=new))]
    return apply_patches(analysis.document, patches)


def _chosen_namesakes(wiring: Wiring, reference: str, kind: str | None) -> list[Value]:
    with suppress(GraphkitError):
        return value_finder(wiring)(reference)
    names = [value.name for value in wiring.values()] + [node.name for node in wiring.nodes() if kind is None]
    raise not_found(kind or "value or node", reference, filter(None, names))


def _rename_value(analysis: Analysis, values: list[Value], new: str) -> Document:
    """Functions have names of their own, so they are left alone unless only they have this one."""
    old = values[0].name
    if old == new:
        return analysis.document
    bodies = {value.scope.function for value in values}
    scopes = {scope for scope in analysis.wiring.scopes if scope.function in ({None} if None in bodies else bodies)}
    defined = {value.name for scope in scopes for value in scope.values if value.origin != "undefined"}
    if old in defined and new in defined:
        raise GraphkitError(f"another value is already called {new!r}")
    names = {value: new for value in values if value.scope in scopes}
    is_gone = all(value in names for scope in scopes for value in scope.values if value.name == old)
    remarks = tuple(
        replace(remark, values=tuple(new if is_gone and name == old else name for name in remark.values))
        for remark in analysis.document.remarks
    )
    patches = [rename_values(analysis.wiring, names), DocumentEdit(remarks=remarks).patch()]
    document = apply_patches(analysis.document, patches)
    if document.size_guards and not names.keys().isdisjoint(analysis.wiring.main.inputs):
        return replace(document, size_guards=with_input_renamed(document.size_guards, old, new))
    return document


def bypass(analysis: Analysis, node: str | int, input: str | int | None = None) -> Document:
    """Takes a node out; what read its first output reads its `input` instead: by default, the first that is no weight.

    Where a graph returns that output, or the input's name means something else further on, an Identity takes its place.
    """
    wiring, target = analysis.wiring, find_node(analysis, node)
    source = _passed_input(analysis, target, input)
    result, *others = wiring.writes[target] or (None,)
    if used := [value.name for value in others if value and value.is_used]:
        raise GraphkitError(f"cannot bypass {target.label}: its other output {used[0]!r} is in use")
    if result is source:
        raise GraphkitError(f"cannot bypass {target.label}: it reads its own output")
    patches = [_rewired(wiring, target, source), *_unused_weights(wiring, target, source)]
    return with_declarations_updated(analysis, apply_patches(analysis.document, patches))


def _rewired(wiring: Wiring, node: Node, source: Value) -> Patch:
    result, vanished = wiring.first_output(node), set(node.outputs) - {source.name}
    replacements: dict[Node, tuple[Node, ...]] = {node: ()}
    if result is not None and result.name != source.name:
        if result.returned or not all(wiring.is_visible(source, consumer) for consumer in result.consumers):
            op, domain = wiring.document.dialect.identity, wiring.document.dialect.domains[0]
            replacements[node] = (Node(op, (source.name,), (result.name,), (), node.name, domain),)
            vanished.remove(result.name)
        else:
            replacements = dict(rename_values(wiring, {result: source.name}).replacements) | replacements
    undeclared = GraphEdit(value_info=dict.fromkeys(vanished))
    return Patch.replace_all(replacements) + undeclared.on(wiring.scope_of[node].graph)


def _unused_weights(wiring: Wiring, node: Node, source: Value) -> Iterator[Patch]:
    """Unlike after a pass, nodes that lose their last consumer stay: the user may connect them again."""
    for value in filter(None, wiring.reads[node]):
        is_unused = value is not source and not value.returned and set(value.consumers) == {node}
        if is_unused and value.origin == "initializer" and value.tensor:
            yield GraphEdit(initializers={value.tensor: None}, value_info={value.name: None}).on(value.scope.graph)


def _passed_input(analysis: Analysis, node: Node, choice: str | int | None) -> Value:
    operands = {place: value for place, value in enumerate(analysis.wiring.reads[node]) if value}
    if not operands:
        raise GraphkitError(f"cannot bypass {node.label}: it has no input to pass on")
    if choice is None:
        if node.op == "If":
            raise GraphkitError(f"cannot bypass {node.label}: its only input is its condition")
        data = [value for place, value in operands.items() if place >= _FIRST_DATA.get(node.op, 0)]
        return next(filter(_is_computed, data), [*data, *operands.values()][0])
    for place, value in operands.items():
        if (isinstance(choice, Integral) and choice == place) or (isinstance(choice, str) and choice == value.name):
            return value
    raise not_found(f"input of {node.label} called", choice, node.inputs)


def _is_computed(value: Value) -> bool:
    """Goes by the operator's name, which covers TorchScript's Constant too."""
    return value.producer.op != "Constant" if value.producer else value.origin == "input" and value.tensor is None
