"""Short texts for operators, attributes, constants and costs, as boxes and the details panel show them."""

from collections.abc import Callable
from typing import Any

from graphkit.draw.metric import Amount
from graphkit.draw.text import clip
from graphkit.errors import GraphkitError
from graphkit.formats import dialect_of
from graphkit.formats.export.arguments import operand_roles
from graphkit.infer.analysis import Analysis
from graphkit.infer.size_labels import with_labels
from graphkit.ir import Attribute, Fact, Graph, Node, Tensor, Value, dtypes
from graphkit.ir.lists import PackedList, list_items
from graphkit.messages import compact, counted
from graphkit.ops.schema import nearest_signature

_SHOWN_NUMBERS = 8
# How exporters write an open end of a slice.
_OPEN_ENDS = {2**63 - 1: "max", 1 - 2**63: "-max", -(2**63): "min"}


def operator_text(node: Node) -> str:
    """TorchScript operators keep their namespace, as in its IR."""
    prefixed = node.domain and "." not in node.domain and getattr(dialect_of(node.domain), "shows_domain", True)
    return f"{node.domain}::{node.op}" if prefixed else node.op or "(no operator)"


def operand_role(analysis: Analysis, node: Node, position: int, output: bool = False) -> str:
    """What ONNX calls this operand, such as "W"; empty where no schema says."""
    if node.domain and not output and (roles := operand_roles(node)):
        return roles[position]
    signature = nearest_signature(node.domain, node.op, analysis.wiring.opset(node))
    formals = () if signature is None else signature.outputs if output else signature.inputs
    return formals[position].name if position < len(formals) else ""


def number_text(number: Any) -> str:
    if isinstance(number, int) and number in _OPEN_ENDS:
        return _OPEN_ENDS[number]
    return "?" if number is None else f"{number:.6g}" if isinstance(number, float) else str(number)


def list_text(items: Any, limit: int = _SHOWN_NUMBERS) -> str:
    shown = ", ".join(_item_text(item, limit) for item in items[:limit])
    return f"[{shown}{f', … {len(items):,} in all' if len(items) > limit else ''}]"


def tensor_text(tensor: Tensor, limit: int = _SHOWN_NUMBERS) -> str:
    """Its type, and its numbers if they are few."""
    kind = str(Fact(tensor.dtype, tensor.shape))
    if not 0 < tensor.size <= limit:
        return kind
    try:
        numbers = tensor.numpy().ravel().tolist()
    except GraphkitError:
        return kind
    return _with_numbers(Fact(tensor.dtype, tensor.shape), numbers, limit)


def _with_numbers(fact: Fact, numbers: Any, limit: int) -> str:
    if fact.shape == ():
        return f"{fact.dtype or '?'} = {number_text(numbers[0])}"
    return f"{fact} = {list_text(numbers, limit)}"


def _item_text(item: Any, limit: int) -> str:
    if isinstance(item, Tensor):
        return tensor_text(item, limit)
    if isinstance(item, Graph):
        return f"a graph of {counted(len(item.nodes), 'node')}"
    return number_text(item)


def attribute_text(attribute: Attribute, limit: int = _SHOWN_NUMBERS) -> str:
    if attribute.ref:
        return f"@{attribute.ref}"
    if isinstance(attribute, PackedList) or isinstance(attribute.value, tuple):
        return list_text(list_items(attribute), limit)
    return _item_text(attribute.value, limit)


def readable_attribute(node: Node, attribute: Attribute, limit: int = _SHOWN_NUMBERS) -> str:
    """With a dtype's name in place of its code."""
    is_type = attribute.name in ("to", "dtype") and not node.domain and isinstance(attribute.value, int)
    return (is_type and dtypes.from_onnx(attribute.value)) or attribute_text(attribute, limit)


def operand_text(analysis: Analysis, value: Value) -> str:
    """A weight's type, or a small constant's numbers."""
    fact, node = analysis.fact(value), value.producer
    if fact.items and len(fact.items) <= _SHOWN_NUMBERS and not fact.container:
        return with_labels(analysis, _with_numbers(fact, fact.items, _SHOWN_NUMBERS))
    if value.tensor is not None:
        return tensor_text(value.tensor)
    if node is not None and node.op == "Constant":
        return attribute_text(node.attributes[0]) if node.attributes else "None"
    return type_text(analysis, value)


def literal_text(analysis: Analysis, node: Node) -> str:
    """A TorchScript constant, or a list of them, as Python would write it."""
    if node.op == "ListConstruct":
        producers = [
            value.producer for value in analysis.wiring.reads[node][:_SHOWN_NUMBERS] if value and value.producer
        ]
        return f"[{','.join(literal_text(analysis, producer) for producer in producers)}]"
    if not node.attributes:
        return "None"
    text = attribute_text(node.attributes[0])
    return {"0": "False", "1": "True"}.get(text, text) if analysis.outputs(node)[0].dtype == "bool" else text


def type_text(analysis: Analysis, value: Value) -> str:
    """Empty where nothing is known. What is no tensor reads best as TorchScript IR spelled it."""
    fact = analysis.fact(value)
    if fact.container == ("opaque",) or (fact.dtype is None and fact.shape is None):
        declared = value.scope.declared.get(value.name)
        return declared.spelling if declared else ""
    return with_labels(analysis, fact)


def short_name(name: str, limit: int) -> str:
    """The end of a path, which is what tells neighbours apart."""
    return clip(name if len(name) <= limit else name.rstrip("/").rpartition("/")[2] or name, limit)


def amount_text(amount: Amount, format: Callable[[Any], str] = compact) -> str:
    return f"{'' if amount.exact else '≥'}{format(amount.least)}"
