"""In words, how a node differs from its partner."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from graphkit.diff.contents import constant_tensor
from graphkit.diff.matching import Matching
from graphkit.errors import GraphkitError
from graphkit.ir import Attribute, Fact, Graph, Node, Tensor, Value

_SHOWN_ITEMS = 8


def operator_name(node: Node) -> str:
    return f"{node.domain}::{node.op}" if node.domain else node.op


def describe_changes(matching: Matching, old: Node, new: Node) -> Iterator[str]:
    """Yields nothing for equal nodes. Names count only where one graph is an edit of the other."""
    if (old.domain, old.op) != (new.domain, new.op):
        yield f"operator: {operator_name(old)} → {operator_name(new)}"
    if old.detail("overload") != new.detail("overload") and matching.before.callee(old):
        yield f"overload: {old.detail('overload')!r} → {new.detail('overload')!r}"
    if old.attributes is not new.attributes:
        yield from describe_attributes(matching, old.attributes, new.attributes)
    yield from _operand_changes(matching, old, new)
    if old.uid == new.uid and old.name != new.name:
        yield f"name: {old.name!r} → {new.name!r}"
    if old.uid == new.uid and old.outputs != new.outputs:
        yield f"outputs: {', '.join(old.outputs)} → {', '.join(new.outputs)}"
    elif len(old.outputs) != len(new.outputs):
        yield f"number of outputs: {len(old.outputs)} → {len(new.outputs)}"
    elif any(map(partial(_exchanged, matching), matching.before.writes[old], matching.after.writes[new])):
        yield f"outputs exchanged: {', '.join(old.outputs)} → {', '.join(new.outputs)}"
    yield from _subgraph_changes(matching, old, new)


def describe_attributes(matching: Matching, olds: Sequence[Attribute], news: Sequence[Attribute]) -> Iterator[str]:
    for name, first, second in matching.contents.changed_attributes(olds, news):
        if first and second and isinstance(first.value, Tensor) and isinstance(second.value, Tensor):
            yield f"{name}: {_tensor_change(first.value, second.value)}"
        else:
            yield f"{name}: {_attribute_text(first)} → {_attribute_text(second)}"


def _operand_changes(matching: Matching, old: Node, new: Node) -> Iterator[str]:
    for position, (first, second) in enumerate(zip_longest(matching.before.reads[old], matching.after.reads[new])):
        first_tensor, second_tensor = constant_tensor(first), constant_tensor(second)
        if second and first_tensor and second_tensor:
            if not matching.contents.same_tensor(first_tensor, second_tensor):
                yield f"weight {second.name!r}: {_tensor_change(first_tensor, second_tensor)}"
        elif not _corresponds(matching, first, second):
            yield f"input {position}: {_value_text(first)} → {_value_text(second)}"


def _subgraph_changes(matching: Matching, old: Node, new: Node) -> Iterator[str]:
    """Only the ports; the nodes inside have their own rows."""
    news = {scope.attribute: scope for scope in matching.after.children.get(new, ())}
    for attribute, first in {scope.attribute: scope for scope in matching.before.children.get(old, ())}.items():
        second = news.get(attribute)
        if second is None:
            continue
        if not all(_corresponds(matching, *results) for results in zip_longest(first.results, second.results)):
            returned = (", ".join(value.name for value in scope.results) for scope in (first, second))
            yield f"{attribute} returns: {' → '.join(returned)}"
        if len(first.inputs) != len(second.inputs):
            yield f"number of {attribute} inputs: {len(first.inputs)} → {len(second.inputs)}"


def _corresponds(matching: Matching, first: Value | None, second: Value | None) -> bool:
    return second is None if first is None else second is not None and matching.values.get(first) is second


def _exchanged(matching: Matching, first: Value | None, second: Value | None) -> bool:
    """Whether each of two outputs in the same place has a partner elsewhere."""
    return first in matching.values and second in matching.old_values and not _corresponds(matching, first, second)


def _value_text(value: Value | None) -> str:
    return "none" if value is None else repr(value.name)


def _tensor_change(first: Tensor, second: Tensor) -> str:
    if (first.dtype, first.shape) != (second.dtype, second.shape) or first.size <= _SHOWN_ITEMS:
        return f"{_text(first)} → {_text(second)}"
    try:
        olds, news = first.numpy(), second.numpy()
    except GraphkitError as error:
        return str(error)
    summary = f"{np.count_nonzero(olds != news):,} of {first.size:,} elements differ"
    if olds.dtype == object:
        return summary
    with np.errstate(all="ignore"):
        wide = np.complex128 if olds.dtype.kind == "c" else np.float64
        return f"{summary}, by up to {np.abs(olds.astype(wide) - news.astype(wide)).max():.3g}"


def _attribute_text(attribute: Attribute | None) -> str:
    if attribute is None:
        return "unset"
    return f"@{attribute.ref}" if attribute.ref else _text(attribute.value)


def _text(item: Any) -> str:
    if isinstance(item, Tensor):
        text = str(Fact(item.dtype, item.shape))
        try:
            return f"{text} {_text(tuple(item.numpy().reshape(-1).tolist()))}" if item.size <= _SHOWN_ITEMS else text
        except GraphkitError:
            return f"{text} (unreadable)"
    if isinstance(item, tuple):
        return f"[{', '.join(map(_text, item[:_SHOWN_ITEMS]))}{', …' * (len(item) > _SHOWN_ITEMS)}]"
    if isinstance(item, float):
        return f"{item:.7g}"
    if isinstance(item, Graph):
        return "a graph"
    return repr(item) if isinstance(item, str) else str(item)
