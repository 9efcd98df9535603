"""Carries what a rule asked for into the draft."""

from collections import Counter
from dataclasses import dataclass, field, replace

from graphkit.infer.constants import fact_of_tensor
from graphkit.ir import Node, Tensor, Value
from graphkit.ir.graph import next_uid
from graphkit.ir.renaming import renamed
from graphkit.ir.traversal import needed_for
from graphkit.limits import MAX_GROWN_BYTES
from graphkit.repairs.simplify.constants import small_key
from graphkit.repairs.simplify.site import Result, Site
from graphkit.repairs.simplify.weighing import node_bytes, origin_bytes, tensor_bytes
from graphkit.rewrite.opsets.translation import translate
from graphkit.rewrite.rewriter import Refusal
from graphkit.rewrite.view import inheriting


@dataclass(slots=True)
class _Plan:
    """New nodes and initializers, and the old value that takes the place of each result that they do not write."""

    nodes: list[Node] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)
    forwards: dict[Value, Value] = field(default_factory=dict)


def commit(site: Site, result: Result) -> list[Node]:
    """Gives the new nodes. Raises Refusal, and then the draft is as it was."""
    draft, root = site.draft, site.origin
    if isinstance(result, str) and not site.emitted and not site.replaced and _forwarded(site, result):
        return []
    site.replace(root, result)
    olds = list(site.replaced)
    if len(olds) > 1 and any(draft.wiring.scope_of[old] is not site.scope or not draft.is_plain(old) for old in olds):
        raise Refusal("a node of another graph, or a faulty one, would be replaced")
    plan = _planned(site)
    at, offset = min(_place(site, old) for old in olds)
    _check_order(site, plan, (at, offset))
    if plan.nodes:
        plan.nodes = inheriting(root, _with_own_identities(site, plan))
    _pay(site, plan)
    for name, tensor in plan.tensors.items():
        value = draft.store(site.scope, name, tensor, fact_of_tensor(tensor))
        if draft.merges_constants and (key := small_key(tensor)) is not None:
            draft.constants[site.scope][key] = value
    if plan.nodes:
        draft.insert(site.scope, at, offset, plan.nodes, site.new_facts())
    released = [value for old in olds for value in draft.remove(old)]
    for old_value, new_value in plan.forwards.items():
        draft.forward(old_value, new_value)
    draft.release(released)
    return plan.nodes


def _forwarded(site: Site, name: str) -> bool:
    """The short way for most rewrites: the node's only result gives way to an earlier value, and nothing grows."""
    draft, root = site.draft, site.origin
    (old, *others), new = draft.wiring.writes[root], site.value(name)
    if old is None or others or old.returned or draft.forwarding_bytes(old, new) > draft.spare_bytes:
        return False
    if new.producer and new.scope is site.scope and draft.position[new.producer] >= draft.position[root]:
        return False
    released = draft.remove(root)
    draft.forward(old, new)
    draft.release(released)
    return True


def _place(site: Site, node: Node) -> tuple[int, int]:
    at = site.draft.position[node]
    return at, site.draft.slots[site.scope][at].index(node)


def _planned(site: Site) -> _Plan:
    draft, plan = site.draft, _Plan()
    nodes = _translated(site)
    written = {name for node in nodes for name in node.outputs}
    names: dict[str, str] = {}
    used = [value for old in site.replaced for value in draft.wiring.writes[old] if value and value.is_used]
    for value in (value for value in used if value.name not in written):
        equal = _equal_of(site, value)
        if equal in written and equal not in names and equal in site.new_facts():
            names[equal] = value.name
        elif equal not in written and _may_forward(site, plan, value, site.value(equal)):
            plan.forwards[value] = site.value(equal)
        elif value.producer and value.producer.op == "Identity" and value.producer.inputs == (equal,):
            raise Refusal("a result needs a name of its own")
        else:
            nodes.append(Node.of("Identity", [equal], [value.name]))
    if nodes:
        nodes = [renamed(node, lambda name: names.get(name, name)) for node in nodes] if names else nodes
        plan.nodes = needed_for([value.name for value in used], nodes)
        _store_constants(site, plan)
    return plan


def _equal_of(site: Site, value: Value) -> str:
    assert value.producer is not None
    result = site.replaced[value.producer]
    equals = [result] if isinstance(result, str) else [] if isinstance(result, Node) else result
    if value.position >= len(equals) or not equals[value.position]:
        raise Refusal(f"nothing takes the place of {value.name!r}")
    return equals[value.position]


def _may_forward(site: Site, plan: _Plan, old: Value, new: Value) -> bool:
    """A value that takes a result's name cannot stand in for another as well."""
    rivals = [other for other, target in plan.forwards.items() if target is new]
    return site.draft.can_forward(old, new) and not (rivals and any(one.returned for one in (old, *rivals)))


def _translated(site: Site) -> list[Node]:
    nodes = []
    for node, opset in site.emitted:
        if opset == site.target or (node.op == "Constant" and site.draft.holds_initializers(site.scope)):
            nodes.append(node)
        elif len(new := translate(lambda node, _: node, node, opset, site)) > 1 and node.op == "Constant":
            raise Refusal("before opset 9, a Constant holds only floats")
        else:
            nodes += new
    return nodes


def _store_constants(site: Site, plan: _Plan) -> None:
    """New Constant nodes become initializers, or give way to an equal one."""
    draft, kept, names = site.draft, [], {}
    for node in plan.nodes:
        tensor = node.constant if draft.holds_initializers(site.scope) else None
        old = None if tensor is None else draft.values[site.scope].get(node.outputs[0])
        if tensor is None or (old and old.returned):
            if tensor is not None and site.target < 9 and not (tensor.dtype or "").startswith("float"):
                raise Refusal("before opset 9, a Constant holds only floats")
            kept.append(node)
        elif draft.merges_constants and (equal := draft.equal_constant(site.scope, small_key(tensor))) and equal.tensor:
            names[node.outputs[0]] = equal.name
            plan.forwards.update({old: equal} if old else {})
        else:
            plan.tensors[node.outputs[0]] = tensor
    plan.nodes = [renamed(node, lambda name: names.get(name, name)) for node in kept] if names else kept


def _check_order(site: Site, plan: _Plan, place: tuple[int, int]) -> None:
    written = {*plan.tensors, *(name for node in plan.nodes for name in node.outputs), ""}
    read = [site.value(name) for node in plan.nodes for name in node.inputs if name not in written]
    for value in (*read, *plan.forwards.values()):
        if value.scope is site.scope and value.producer and _place(site, value.producer) >= place:
            raise Refusal(f"{value.name!r} is computed too late")


def _orphans(site: Site, plan: _Plan) -> tuple[list[Node], list[Tensor]]:
    """The nodes and weights that will go, the replaced nodes among them."""
    draft, wiring = site.draft, site.draft.wiring
    kept = {*(name for node in plan.nodes for name in node.inputs), *(value.name for value in plan.forwards.values())}
    lost: Counter[Value] = Counter()

    def is_unused(value: Value | None) -> bool:
        return value is None or (lost[value] == len(value.consumers) and not value.returned and value.name not in kept)

    nodes, weights = list(site.replaced), []
    for node in nodes:
        for value in filter(None, wiring.reads[node]):
            lost[value] += 1
            if not is_unused(value):
                continue
            if value.tensor is not None and draft.is_weight(value):
                weights.append(value.tensor)
            elif (source := value.producer) and source not in site.replaced and draft.is_plain(source):
                nodes += [source] if all(map(is_unused, wiring.writes[source])) else []
    return nodes, weights


def _with_own_identities(site: Site, plan: _Plan) -> list[Node]:
    """A copy of an old node keeps that one's name only if the original goes."""
    free = {node.uid for node in site.replaced}
    if any(node.uid < site.first_new_uid and node.uid not in free for node in plan.nodes):
        free = {node.uid for node in _orphans(site, plan)[0]}
    nodes = []
    for node in plan.nodes:
        if node.uid >= site.first_new_uid or node.uid in free:
            free.discard(node.uid)
            nodes.append(replace(node) if node in site.draft.position else node)
        else:
            nodes.append(replace(node, name="", uid=next_uid(), details=(), proto=None))
    return nodes


def _pay(site: Site, plan: _Plan) -> None:
    """A rewrite may add only a little, and only what earlier ones have saved."""
    draft = site.draft
    origin = origin_bytes(site.origin) if plan.nodes else 0
    written = sum(node_bytes(node) + (0 if node.uid < site.first_new_uid else origin) for node in plan.nodes)
    growth = written + sum(tensor_bytes(tensor, name) for name, tensor in plan.tensors.items())
    growth += sum(draft.forwarding_bytes(old, new) for old, new in plan.forwards.items())
    if growth > (allowed := min(draft.spare_bytes, MAX_GROWN_BYTES)):
        nodes, weights = _orphans(site, plan)
        if growth - sum(map(node_bytes, nodes)) - sum(tensor_bytes(one, one.name) for one in weights) > max(allowed, 0):
            raise Refusal("the file would grow")
    draft.spare_bytes -= written
