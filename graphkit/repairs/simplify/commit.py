"""Carries what a rule asked for into the draft."""

from dataclasses import replace

from graphkit.ir import Node, Value
from graphkit.ir.graph import next_uid
from graphkit.ir.renaming import renamed
from graphkit.ir.traversal import needed_for
from graphkit.repairs.simplify.site import Result, Site
from graphkit.rewrite.opsets.translation import translate
from graphkit.rewrite.rewriter import Refusal
from graphkit.rewrite.view import inheriting


def commit(site: Site, result: Result) -> list[Node]:
    """Gives the new nodes. Raises Refusal, and then the draft is as it was."""
    draft, wiring, root = site.draft, site.draft.wiring, site.origin
    site.replace(root, result)
    olds = list(site.replaced)
    if any(wiring.scope_of[old] is not site.scope or not draft.is_plain(old) for old in olds):
        raise Refusal("a node of another graph, or a faulty one, would be replaced")
    nodes, forwards = _planned(site)
    first = min(olds, key=lambda old: _place(site, old))
    at, offset = _place(site, first)
    if first is not root:
        _check_order(site, nodes, forwards, (at, offset))
    nodes = inheriting(root, nodes)
    draft.insert(site.scope, at, offset, nodes, site.new_facts())
    released = [value for old in olds for value in _detach(site, old, forwards)]
    for old_value, name in forwards.items():
        draft.forward(old_value, site.value(name))
    draft.release(released)
    return nodes


def _detach(site: Site, old: Node, forwards: dict[Value, str]) -> list[Value]:
    for value in site.draft.wiring.writes[old]:
        if value in forwards and value.returned:
            value.producer = None  # The value stays, for another node to write.
    return site.draft.remove(old)


def _place(site: Site, node: Node) -> tuple[int, int]:
    at = site.draft.position[node]
    return at, site.draft.slots[site.scope][at].index(node)


def _planned(site: Site) -> tuple[list[Node], dict[Value, str]]:
    """The new nodes at the model's opset, and the old value that takes the place of each that they do not write."""
    draft = site.draft
    nodes = _translated(site)
    written = {name for node in nodes for name in node.outputs}
    names: dict[str, str] = {}
    forwards: dict[Value, str] = {}
    used = [value for old in site.replaced for value in draft.wiring.writes[old] if value and value.is_used]
    for value in used:
        assert value.producer is not None
        if value.name in written:
            continue
        result = site.replaced[value.producer]
        equals = [result] if isinstance(result, str) else [] if isinstance(result, Node) else result
        if value.position >= len(equals) or not (equal := equals[value.position]):
            raise Refusal(f"nothing takes the place of {value.name!r}")
        if equal in written and equal not in names and equal in site.new_facts():
            names[equal] = value.name
        elif equal not in written and equal not in forwards.values() and draft.can_forward(value, site.value(equal)):
            forwards[value] = equal
        elif value.producer.op == "Identity" and value.producer.inputs == (equal,):
            raise Refusal("a result needs a name of its own")
        else:
            nodes.append(Node.of("Identity", [equal], [value.name]))
    if names:
        nodes = [renamed(node, lambda name: names.get(name, name)) for node in nodes]
    nodes = needed_for([value.name for value in used], nodes)
    return [_with_own_identity(site, node) for node in nodes], forwards


def _translated(site: Site) -> list[Node]:
    nodes = []
    for node, opset in site.emitted:
        if opset == site.target or (node.op == "Constant" and site.draft.holds_initializers(site.scope)):
            nodes.append(node)
        else:
            nodes += translate(lambda node, _: node, node, opset, site)
    return nodes


def _with_own_identity(site: Site, node: Node) -> Node:
    """A copy of an earlier node may keep that one's name only if the original goes."""
    if not node.name and node.proto is None:
        return node
    if any(old.uid == node.uid for old in site.replaced):
        return replace(node) if node in site.replaced else node
    pending = list(site.replaced)
    for reader in pending:
        for name in reader.inputs:
            if (source := site.private_source(name, *_op_of(site, name))) and source not in pending:
                if source.uid == node.uid:
                    return node
                pending += [source] if len(pending) < 32 else []
    return replace(node, name="", uid=next_uid(), details=(), proto=None)


def _op_of(site: Site, name: str) -> list[str]:
    producer = site.producer(name) if name else None
    return [producer.op] if producer else []


def _check_order(site: Site, nodes: list[Node], forwards: dict[Value, str], place: tuple[int, int]) -> None:
    written = {name for node in nodes for name in node.outputs}
    for name in {*forwards.values(), *(name for node in nodes for name in node.inputs)} - written - {""}:
        value = site.value(name)
        if value.scope is site.scope and value.producer and _place(site, value.producer) >= place:
            raise Refusal(f"{name!r} is computed too late")
