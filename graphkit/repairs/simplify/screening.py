"""Which models `simplify` takes, and which of their nodes the rules may reason about."""

from collections import Counter
from functools import lru_cache

from graphkit.errors import GraphkitError
from graphkit.ir import Document, Namespace, Node, Scope, Value, Wiring, apply_patches
from graphkit.ir.renaming import rename_values
from graphkit.ops.schema import onnx_signature
from graphkit.ops.versions import fits
from graphkit.rewrite.opsets.translation import OLDEST_TARGET
from graphkit.runtime.schemas import signature


def soundly_wired(document: Document, names: Namespace) -> Wiring:
    """With other names for the values of subgraphs that hide outer ones. Refuses a graph of uncertain meaning."""
    wiring = Wiring(document)
    if fault := _wiring_fault(wiring):
        raise GraphkitError(f"cannot simplify a model in which {fault}; try fix() first")
    if len(wiring.scopes) == 1:
        return wiring
    inner = [scope for scope in wiring.scopes if scope.parent and not _is_foreign(scope)]
    hiding = (value for scope in inner for value in scope.values if _hides_another(wiring, value))
    new = {value: names.fresh(value.name) for value in hiding}
    return Wiring(apply_patches(document, [rename_values(wiring, new)])) if new else wiring


def _is_foreign(scope: Scope) -> bool:
    """In a body of another's operator, such as a BeamSearch, which may look for names and nodes there."""
    owners = (outer.owner for outer in scope.outwards() if outer.owner)
    return any(owner.domain or not _standard(owner.op, scope.opsets.get("")) for owner in owners)


def _hides_another(wiring: Wiring, value: Value) -> bool:
    return sum(wiring.definitions[scope, value.name] for scope in value.scope.outwards()) > 1


def _wiring_fault(wiring: Wiring) -> str | None:
    if wiring.undefined:
        return f"nothing defines {wiring.undefined[0].name!r}"
    if cycle := next((scope.cycles[0] for scope in wiring.scopes if scope.cycles), None):
        return f"{cycle[0].label} depends on itself"
    if repeated := next((value for scope in wiring.scopes for value in scope.values if value.version), None):
        return f"{repeated.name!r} is defined twice"
    return None if wiring.main.results else "the graph has no output"


class Screening:
    """Nodes by their uids. Only a `pinned` node may not go even when it is unused: it may have effects.

    Rules leave the `odd` ones alone. `reasons` counts those of them that a user might have expected to be simplified.
    """

    def __init__(self, wiring: Wiring) -> None:
        self.odd: set[int] = set()
        self.pinned: set[int] = set()
        self.reasons: Counter[str] = Counter()
        for scope in filter(_is_foreign, wiring.scopes):
            for node in scope.graph.nodes:
                self._pin(wiring, node)
            for value in (*scope.values, *scope.captures):
                value.returned = True  # So it stays, and keeps its name.
        verdicts: dict[tuple[object, ...], str | None] = {}
        for node, scope in wiring.scope_of.items():
            opset = scope.opsets.get(node.domain)
            if node.domain or wiring.callee(node) or not _standard(node.op, opset):
                self.odd.add(node.uid)
                if not wiring.callee(node) and not signature(node.domain, node.op, opset):
                    self._pin(wiring, node)
                continue
            kinds = tuple([(one.name, one.ref or one.kind) for one in node.attributes]) if node.attributes else ()
            gaps = "" in node.inputs and tuple(map(bool, node.inputs))
            form = node.op, opset, len(node.inputs), gaps, len(node.outputs), kinds
            if form not in verdicts:
                verdicts[form] = _objection(node, opset or 0)
            if (objection := verdicts[form]) is not None or not any(node.outputs):
                self.odd.add(node.uid)
                self.reasons.update([objection] if objection else [])

    def _pin(self, wiring: Wiring, node: Node) -> None:
        """With all that runs it."""
        if node.uid not in self.pinned:
            self.pinned.add(node.uid)
            self.odd.add(node.uid)
            scope = wiring.scope_of[node]
            for outer in [scope.owner] if scope.owner else wiring.callers[scope.function] if scope.function else []:
                self._pin(wiring, outer)


@lru_cache(4096)
def _standard(op: str, opset: int | None) -> bool:
    return opset is not None and onnx_signature("", op, opset) is not None


def _objection(node: Node, opset: int) -> str | None:
    """An empty text where there is nothing to tell the user."""
    version = onnx_signature("", node.op, opset)
    assert version is not None
    if opset < OLDEST_TARGET:
        return f"older than opset {OLDEST_TARGET}"
    is_complete = len(node.inputs) in version.input_counts and len(node.outputs) in version.output_counts
    omitted = [version.input(position) for position, name in enumerate(node.inputs) if not name]
    has_gap = not all(formal and formal.optional for formal in omitted)
    if not is_complete or has_gap or not fits(node, version):
        return "malformed"
    if any(version.attributes[one.name] != one.kind for one in node.attributes):
        return "malformed"
    return "" if any(one.ref for one in node.attributes) else None
