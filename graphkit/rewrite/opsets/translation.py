"""Carries one node from opset to opset, through each version of its operator."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from itertools import pairwise
from typing import Any

from graphkit.ir import Attribute, Graph, Node, map_subgraphs
from graphkit.ops.schema import Signature
from graphkit.ops.versions import default_of, has_inputs, history, newest_opset, refused_type, trimmed
from graphkit.rewrite.opsets import features, legacy, normalization, operands, resize, semantic_changes  # noqa: F401  Rules.
from graphkit.rewrite.opsets.expansion import by_function
from graphkit.rewrite.opsets.steps import DOWNGRADES, UPGRADES, OpsetStep
from graphkit.rewrite.rewriter import Refusal, Rewriter, RewriteRule

OLDEST_TARGET = 7  # Runtimes have no kernels for most operators before it.
# An attribute's kind in the file, the kind that it should have, and the way from one to the other.
_HARMLESS_MIXUPS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("int", "float"): float,
    ("int", "ints"): lambda number: [number],
    ("ints", "floats"): lambda numbers: [float(number) for number in numbers],
}


def translate(rule: RewriteRule, node: Node, opset: int, rewriter: Rewriter) -> list[Node]:
    """What the rule makes of a node of `opset`, at the rewriter's target. Raises Refusal."""
    return [
        new
        for one, written in rewriter.run(rule, node, opset)
        for new in _translate(_with_new_subgraphs_translated(one, written, rewriter), written, rewriter)
    ]


def _with_new_subgraphs_translated(node: Node, opset: int, rewriter: Rewriter) -> Node:
    """The model's own subgraphs are converted node by node, like any other graph of it."""

    def graph(inner: Graph) -> Graph:
        if not inner.nodes or inner.nodes[0] in rewriter.analysis.wiring.scope_of:
            return inner
        nodes = translate(lambda *_: rewriter.add_all(inner.nodes, opset), node, opset, rewriter)
        return replace(inner, nodes=tuple(nodes))

    return map_subgraphs(node, graph) if node.attributes else node


@lru_cache(maxsize=4096)
def _crossings(op: str, low: int, high: int) -> tuple[tuple[Signature | None, Signature], ...]:
    """Each version that starts after `low` and by `high`, with the one before it."""
    versions = pairwise((None, *history(op)))
    return tuple((old, new) for old, new in versions if new is not None and low < new.since <= high)


def _unlisted_version(op: str, low: int, high: int) -> int:
    """The newest after `low` and by `high` that has a rule here and that the installed onnx is too old for, or 0."""
    unlisted = range(max(low, newest_opset()) + 1, high + 1)
    return max((since for own, since in DOWNGRADES if own == op and since in unlisted), default=0)


@lru_cache(maxsize=4096)
def is_unaffected(op: str, source: int, target: int) -> bool:
    """A quick way to tell that most nodes stay as they are."""
    if source > target:
        return not _crossings(op, target, source) and not _unlisted_version(op, target, source)
    return not any(
        old is not None
        and ((op, new.since) in UPGRADES or old.attributes.keys() - new.attributes.keys() or _loses_types(old, new))
        for old, new in _crossings(op, source, target)
    )


@cache
def _loses_types(old: Signature, new: Signature) -> bool:
    return bool(old.inputs and new.inputs and old.inputs[0].allowed - new.inputs[0].allowed)


def _translate(node: Node, source: int, rewriter: Rewriter) -> list[Node]:
    if node.domain or is_unaffected(node.op, source, rewriter.target):
        return [node]
    if source < rewriter.target:
        old, new = _crossings(node.op, source, rewriter.target)[0]
        return _translate(node, new.since, rewriter) if old is None else _step_up(node, old, new, rewriter)
    if since := _unlisted_version(node.op, rewriter.target, source):
        # The operators that it lacks altogether take one operand, as Identity does.
        known = (history(node.op) or history("Identity"))[-1]
        return translate(partial(_apply, DOWNGRADES[node.op, since], known), node, since - 1, rewriter)
    old, new = _crossings(node.op, rewriter.target, source)[-1]
    try:
        return _step_down(node, old, new, rewriter)
    except Refusal as refusal:
        try:
            return translate(partial(by_function, new), node, new.since, rewriter)
        except Refusal:
            raise refusal from None


def _step_up(node: Node, old: Signature, new: Signature, rewriter: Rewriter) -> list[Node]:
    if _loses_types(old, new) and (objection := refused_type(new, [rewriter[name] for name in node.inputs[:1]], [])):
        raise Refusal(f"from opset {new.since} on {node.op} {objection}")
    nodes = []
    for one, opset in rewriter.run(partial(_apply, UPGRADES.get((node.op, new.since)), old), node, new.since):
        if one.uid == node.uid and one.op == node.op and opset == new.since:
            one = _without(one, old.attributes.keys() - new.attributes.keys())
        nodes += _translate(one, opset, rewriter)
    return nodes


def _step_down(node: Node, old: Signature | None, new: Signature, rewriter: Rewriter) -> list[Node]:
    if rewriter.target < OLDEST_TARGET:
        raise Refusal(f"nothing is converted to opsets before {OLDEST_TARGET}")
    nodes = []
    for one, opset in rewriter.run(partial(_apply, DOWNGRADES.get((node.op, new.since)), new), node, new.since - 1):
        if one.op == node.op and opset == new.since - 1:
            if old is None:
                raise Refusal(f"{node.op} came with opset {new.since}")
            one = _within(one, old, new, rewriter)
        nodes += _translate(one, opset, rewriter)
    return nodes


def _apply(step: OpsetStep | None, version: Signature, node: Node, rewriter: Rewriter) -> Node | None:
    """Runs the step's rule, which may trust the inputs and attributes that it reads."""
    if step is None:
        return node
    if not has_inputs(node, version) or not any(node.outputs):
        raise Refusal("it lacks an input or an output")
    for attribute in node.attributes:
        kind = version.attributes.get(attribute.name, attribute.kind)
        if attribute.ref and not step.forwards_references:
            raise Refusal(f"its {attribute.name} differs between the calls of its function")
        if kind == attribute.kind:
            continue
        if attribute.ref or (attribute.kind, kind) not in _HARMLESS_MIXUPS:
            raise Refusal(f"its {attribute.name} is of the kind {attribute.kind}, not {kind}")
        node = node.with_attrs(**{attribute.name: _HARMLESS_MIXUPS[attribute.kind, kind](attribute.value)})
    return step.rule(node, rewriter)


def _within(node: Node, old: Signature, new: Signature, rewriter: Rewriter) -> Node:
    """The node without the additions of `new` that it does not use; refuses one that it does."""
    added = new.attributes.keys() - old.attributes.keys()
    for attribute in node.attributes:
        if attribute.name in added and not _is_default(attribute, new):
            raise Refusal(f"{node.op} got its {attribute.name} with opset {new.since}")
    node = trimmed(_without(node, added), old)
    if len(node.inputs) > old.input_counts[-1] or len(node.outputs) > old.output_counts[-1]:
        raise Refusal(f"before opset {new.since} {node.op} has fewer inputs or outputs")
    if has_inputs(node, new) and not has_inputs(node, old):
        raise Refusal(f"before opset {new.since} {node.op} needs an input that it leaves out")
    facts = [rewriter[name] for name in node.inputs], [rewriter[name] for name in node.outputs]
    if (objection := refused_type(old, *facts)) and not refused_type(new, *facts):
        raise Refusal(f"before opset {new.since} {node.op} {objection}")
    return node


def _is_default(attribute: Attribute, version: Signature) -> bool:
    if attribute.name == "dilations" and attribute.kind == "ints" and not attribute.ref:
        return set(attribute.value) <= {1}
    return attribute.value is not None and attribute.value == default_of(version, attribute.name)


def _without(node: Node, names: set[str]) -> Node:
    kept = tuple(attribute for attribute in node.attributes if attribute.name not in names)
    return node if len(kept) == len(node.attributes) else replace(node, attributes=kept)
