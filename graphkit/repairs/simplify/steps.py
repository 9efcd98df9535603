"""What `simplify` does to a whole draft at once. Each step counts what it changed."""

from dataclasses import replace

from graphkit.ir import Document, Node, Patch, Tensor, Value, Wiring, apply_patches
from graphkit.repairs.queries import taken_branch
from graphkit.repairs.simplify.constants import keys
from graphkit.repairs.simplify.draft import Draft
from graphkit.repairs.simplify.proof import Prover
from graphkit.repairs.simplify.registry import step
from graphkit.repairs.simplify.weighing import node_bytes, tensor_bytes
from graphkit.repairs.static.branches import inline_taken_branches

_LEAST_TENSOR_BYTES, _LEAST_CONSTANT_BYTES = 8, 28

DROP_DEAD_CODE = step(
    "drop_dead_code",
    "Removes nodes, weights and functions that no output depends on. Unknown operators stay: they may have effects.",
)
STORE_CONSTANTS = step("store_constants", "Turns Constant nodes into initializers, outside functions.")
MERGE_CONSTANTS = step("merge_constants", "Keeps one of several constants of a graph that are equal bit for bit.")
TAKE_BRANCH = step("take_branch", "Replaces an If whose condition is known by the branch that it takes.")


def drop_dead_code(draft: Draft) -> dict[str, int]:
    values = (value for scope in draft.wiring.scopes for value in draft.values[scope].values())
    nodes, weights = draft.release([value for value in values if not value.consumers])
    return {"node": nodes, "weight": weights}


def without_uncalled_functions(document: Document) -> Document:
    if not document.functions:
        return document
    called = Wiring(document).called_functions()
    return replace(document, functions=tuple(function for function in document.functions if function in called))


def store_constants(draft: Draft) -> dict[str, int]:
    count = 0
    for value, tensor in _constant_nodes(draft).items():
        node = value.producer
        assert node is not None
        # A list of small numbers is shorter than their tensor.
        is_tensor = node.attributes[0].kind == "tensor"
        if is_tensor or tensor_bytes(tensor, value.name) <= node_bytes(node) + draft.spare_bytes:
            draft.store(value.scope, value.name, tensor)
            draft.remove(node)
            count += 1
    return {"Constant node": count}


def _constant_nodes(draft: Draft) -> dict[Value, Tensor]:
    """Those that can be initializers."""
    nodes = [node for node in draft.wiring.reads if node.op == "Constant" and draft.is_plain(node)]
    pairs = ((draft.wiring.writes[node][0], node.constant) for node in nodes)
    return {value: tensor for value, tensor in pairs if value and tensor and draft.can_store(value, tensor)}


def merge_constants(draft: Draft) -> dict[str, int]:
    constants: dict[Value, Tensor] = {
        value: value.tensor
        for scope in draft.wiring.scopes
        for value in draft.values[scope].values()
        if value.tensor is not None and draft.is_weight(value) and value.consumers and not value.returned
    }
    constants |= _constant_nodes(draft)
    found = keys(constants.values())
    equals: dict[Value, Value] = {}
    spare_bytes = draft.spare_bytes
    for value, tensor in constants.items():
        if (key := found.get(tensor)) is None:
            continue
        if (first := draft.equal_constant(value.scope, key)) is None:
            draft.constants[value.scope][key] = value
        elif first is not value and _is_earlier(draft, first, value):
            saved = tensor.size // 8 + len(value.name) - draft.forwarding_bytes(value, first)
            if spare_bytes + saved + _LEAST_TENSOR_BYTES >= 0:
                equals[value], spare_bytes = first, spare_bytes + saved
    draft.forward_all(equals)
    for value in equals:
        if node := value.producer:  # Exporters write thousands, so these are not weighed exactly.
            draft.remove(node, _LEAST_CONSTANT_BYTES + len(node.name) + len(value.name) + constants[value].size // 8)
        else:
            draft.release([value])
    return {"duplicate": len(equals)}


def _is_earlier(draft: Draft, first: Value, second: Value) -> bool:
    if first.producer is None or second.producer is None:
        return first.producer is None
    return draft.position[first.producer] < draft.position[second.producer]


def take_branches(draft: Draft) -> tuple[Document, list[Node]] | None:
    """The document without the Ifs whose conditions are known, and those. The draft is of no more use then."""
    if not any(draft.is_plain(node) and taken_branch(draft.analysis, node) for node in draft.wiring.children):
        return None
    document = draft.document()
    analysis = Prover(wiring := Wiring(document)).proven()
    odd = (node for node in wiring.children if not draft.is_plain(node))
    left = {value for node in odd for value in wiring.reads[node][:1] if value}
    replacements = inline_taken_branches(analysis, left, draft.names)
    branchings = [node for node, new in replacements.items() if node.op == "If" and new]
    if not branchings:
        return None
    for node, new in replacements.items():
        draft.spare_bytes += node_bytes(node) - sum(map(node_bytes, new))
    stored = [tensor for node in branchings for child in wiring.children[node] for tensor in child.graph.initializers]
    draft.spare_bytes += sum(tensor_bytes(tensor, tensor.name) for tensor in stored)
    return apply_patches(document, [Patch.replace_all(replacements)]), branchings
