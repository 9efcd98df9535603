"""Nodes that break their operator's definition: its name, its number of operands, its attributes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, TypeAlias

from graphkit.infer.analysis import Analysis, Memo
from graphkit.ir import Attribute, Node, Patch, Severity, Tensor, dtypes
from graphkit.messages import counted, did_you_mean, listed
from graphkit.ops.schema import FormalParameter, Signature, takes_any_attribute
from graphkit.ops.traits import RANDOM
from graphkit.ops.versions import trimmed
from graphkit.repairs.operators.operator_names import operator_hint
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, define_pass, document_check, node_check
from graphkit.runtime.schemas import known_operators, signature

UNKNOWN_OPERATOR = code(
    "unknown-operator", "Neither ONNX, the runtime nor the model defines an operator.", generic=True
)
OPERAND_COUNT = code("operand-count", "A node has too few or too many inputs or outputs.", generic=True)
UNKNOWN_ATTRIBUTE = code("unknown-attribute", "A node has an attribute that its operator lacks.", generic=True)
MISSING_ATTRIBUTE = code("missing-attribute", "A node lacks an attribute that its operator requires.", generic=True)
ATTRIBUTE_TYPE = code(
    "attribute-type", "An attribute is of the wrong kind, is given twice, or names no type.", generic=True
)

TRIM_OPERANDS = define_pass("trim_empty_operands", "Removes surplus inputs and outputs that have no name.")
CONVERT_ATTRIBUTES = define_pass(
    "convert_attributes",
    "Gives an attribute the kind that its operator needs where the value stays the same, and drops exact repeats.",
)
DROP_ATTRIBUTES = define_pass(
    "drop_unknown_attributes",
    "Removes attributes that an operator lacks. What the exporter meant by them is lost.",
    safe=False,
)

_UNBOUNDED = 2**31 - 1
_NUMBER_DTYPES = {"int": "int64", "float": "float32"}
_MAX_ADVICE = 200
_Layout: TypeAlias = tuple[tuple[str, str], ...]
_FITS_SCHEMA = Memo[Node, Any]()


@dataclass(frozen=True, slots=True)
class _Breach:
    """`text` follows the node's label. The same breach holds for every node of the same layout."""

    code: str
    text: str
    attribute: str = ""


@document_check
def schema_faults(analysis: Analysis) -> Iterator[Finding]:
    advice: dict[tuple[str, str], str] = {}
    sound = _FITS_SCHEMA.of(analysis)
    for scope in analysis.wiring.scopes:
        opsets = scope.opsets
        for node in scope.graph.nodes:
            if node in sound or node.domain not in opsets or analysis.wiring.callee(node):
                continue
            defined = signature(node.domain, node.op, opsets[node.domain])
            # The runtime still runs the first GroupNormalization.
            if defined is None or (defined.deprecated and node.op != "GroupNormalization"):
                yield _unknown_operator(node, opsets[node.domain], analysis, advice)
                continue
            layout = tuple([(one.name, one.kind) for one in node.attributes]) if node.attributes else ()
            breaches = _breaches(defined, _presence(node.inputs), _presence(node.outputs), layout)
            if breaches:
                yield from (_finding(node, defined, breach, scope is analysis.wiring.main) for breach in breaches)
            else:
                sound[node] = True


@node_check("Cast", "BitCast", "EyeLike", "SequenceEmpty", *RANDOM)
def named_dtype(node: Node, analysis: Analysis) -> Iterator[Finding]:
    name = "to" if node.op.endswith("Cast") else "dtype"
    number = node.attr(name)
    if isinstance(number, int) and dtypes.from_onnx(number) is None:
        message = f"{node.label} has {name}={number}, which is no dtype; float32 is 1 and int64 is 7"
        if newer := dtypes.newer_type(number):
            message = f"{node.label} asks for {newer}"
        yield finding(ATTRIBUTE_TYPE, message, node).superseding("wrong-declared-dtype")


def _presence(names: tuple[str, ...]) -> int | tuple[bool, ...]:
    return tuple(map(bool, names)) if "" in names else len(names)


def _unknown_operator(node: Node, opset: int, analysis: Analysis, advice: dict[tuple[str, str], str]) -> Finding:
    key = node.domain, node.op
    if key not in advice:
        advice[key] = _operator_advice(node, analysis) if len(advice) < _MAX_ADVICE else ""
    home = f"version {opset} of the domain {node.domain!r}" if node.domain else f"opset {opset}"
    message = f"{node.label} uses the operator {node.op!r}, which {home} does not define{advice[key]}"
    return finding(UNKNOWN_OPERATOR, message, node).superseding()


def _operator_advice(node: Node, analysis: Analysis) -> str:
    if node.op == "ATen":
        return "; PyTorch writes it for an operator that it cannot export, so export again with a newer PyTorch"
    known = known_operators()
    functions = analysis.document.functions
    homes = [function.domain for function in functions if function.name == node.op]
    homes += [domain for domain, ops in known.items() if node.op in ops and "internal" not in domain]
    if node.domain in homes:
        return "; it belongs to another version or overload"
    if homes:
        return f"; it is defined in {f'the domain {homes[0]!r}' if homes[0] else 'the default domain'}"
    own = [function.name for function in functions if function.domain == node.domain]
    return operator_hint(node.op, [*known.get(node.domain, ()), *own[:_MAX_ADVICE]]) or (
        "; the runtime needs a library of custom operators for it, or the model a function of that name"
    )


@lru_cache(maxsize=4096)
def _breaches(
    defined: Signature, inputs: int | tuple[bool, ...], outputs: int | tuple[bool, ...], layout: _Layout
) -> tuple[_Breach, ...]:
    return (
        *_operand_breaches(defined.op, "input", defined.inputs, defined.input_counts, inputs),
        *_operand_breaches(defined.op, "output", defined.outputs, defined.output_counts, outputs),
        *_attribute_breaches(defined, layout),
    )


def _operand_breaches(
    op: str, side: str, formals: tuple[FormalParameter, ...], counts: range, present: int | tuple[bool, ...]
) -> Iterator[_Breach]:
    named = (True,) * present if isinstance(present, int) else present
    if (op, side) == ("BatchNormalization", "output") and 1 < len(named) < counts[-1]:
        yield _Breach(OPERAND_COUNT, f"has {len(named)} outputs, but {op} has 1 or {counts[-1]}")
        return
    if len(named) not in counts:
        low, high = counts[0], counts[-1]
        needed = f"{low}" if low == high else f"at least {low}" if high >= _UNBOUNDED else f"{low} to {high}"
        names = f" ({', '.join(formal.name for formal in formals)})" if formals else ""
        yield _Breach(OPERAND_COUNT, f"has {counted(len(named), side)}, but {op} has {needed}{names}")
        return
    if side == "input" and formals and formals[-1].variadic and not all(named[len(formals) - 1 :]):
        yield _Breach(OPERAND_COUNT, f"leaves one of its inputs {formals[-1].name} empty, which is not optional")
        return
    pairs = zip(formals, named, strict=False)
    if empty := [formal.name for formal, given in pairs if not (given or formal.optional or formal.variadic)]:
        yield _Breach(OPERAND_COUNT, f"leaves its {side} {listed(empty)} empty, which is not optional")


def _attribute_breaches(defined: Signature, layout: _Layout) -> Iterator[_Breach]:
    uses = Counter(name for name, _ in layout)
    for name, kind in dict(layout).items():
        needed = defined.attributes.get(name)
        if uses[name] > 1:
            yield _Breach(ATTRIBUTE_TYPE, f"gives the attribute {name!r} {uses[name]} times", name)
        elif needed is None:
            if not name.startswith("__") and not takes_any_attribute(defined):
                others = f"; it has {listed(sorted(defined.attributes), limit=12) or 'none'}"
                advice = did_you_mean(name, defined.attributes) or others
                yield _Breach(UNKNOWN_ATTRIBUTE, f"has the attribute {name!r}, which {defined.op} lacks{advice}", name)
        elif kind != needed:
            yield _Breach(ATTRIBUTE_TYPE, f"gives {name!r} as {kind}, but {defined.op} needs {needed}", name)
    for name in defined.required:
        if name not in uses:
            yield _Breach(MISSING_ATTRIBUTE, f"lacks the required attribute {name!r} ({defined.attributes[name]})")
    if (defined.domain, defined.op) == ("", "Constant") and len(values := uses.keys() & defined.attributes.keys()) != 1:
        problem = f"has several values: {listed(sorted(values))}" if values else "has no value"
        if values or not defined.required:
            yield _Breach(MISSING_ATTRIBUTE, f"{problem}; a Constant has exactly one")


def _finding(node: Node, defined: Signature, breach: _Breach, in_main_graph: bool) -> Finding:
    # In the main graph, the runtime makes a weight of a Constant's first attribute and looks no further.
    is_weight = in_main_graph and node.op == "Constant" and len(node.outputs) == 1
    is_tolerated = is_weight and any(one.name.startswith("value") for one in node.attributes[:1])
    severity: Severity = "warning" if is_tolerated else "error"
    found = finding(breach.code, f"{node.label} {breach.text}", node, severity=severity).superseding()
    if breach.code == UNKNOWN_ATTRIBUTE:
        patch = partial(Patch.replace, node, node.with_attrs(**{breach.attribute: None}))
        return found.fixed_by(DROP_ATTRIBUTES, patch, f"removed {breach.attribute!r} from {node.label}")
    if breach.code == ATTRIBUTE_TYPE and _converted(node, defined, breach.attribute) is not None:
        remedy = f"gave {node.label} one {breach.attribute!r}, as {defined.attributes[breach.attribute]}"
        return found.fixed_by(CONVERT_ATTRIBUTES, partial(_convert_attributes, node, defined), remedy)
    if breach.code == OPERAND_COUNT:
        new = trimmed(node, defined)
        if node.op == "BatchNormalization" and len(new.outputs) > 1 and not any(new.outputs[1:]):
            new = replace(new, outputs=new.outputs[:1])
        if new is not node:
            patch = partial(Patch.replace, node, new)
            return found.fixed_by(TRIM_OPERANDS, patch, f"removed the empty operands of {node.label}")
    return found


def _convert_attributes(node: Node, defined: Signature) -> Patch:
    attributes: list[Attribute] = []
    for name in dict.fromkeys(one.name for one in node.attributes):
        converted = _converted(node, defined, name)
        attributes += [converted] if converted else [one for one in node.attributes if one.name == name]
    return Patch.replace(node, replace(node, attributes=tuple(attributes)))


def _converted(node: Node, defined: Signature, name: str) -> Attribute | None:
    """The attribute once, in the kind that it should have, if that loses nothing."""
    given, *repeats = (one for one in node.attributes if one.name == name)
    needed = defined.attributes.get(name)
    if needed is None or any(one != given for one in repeats):
        return None
    if given.kind == needed:
        return given
    if given.value is None:
        return None
    if node.op == "Constant" and needed == "tensor" and (dtype := _NUMBER_DTYPES.get(given.kind.removesuffix("s"))):
        return Attribute(name, needed, Tensor.of(given.value, dtype))
    items = _items_as(given, needed.removesuffix("s"))
    if items is not None and needed.endswith("s"):
        return Attribute(name, needed, items)
    return Attribute(name, needed, items[0]) if items and len(items) == 1 else None


def _items_as(given: Attribute, kind: str) -> tuple[Any, ...] | None:
    """None unless items of this kind hold the same."""
    items = given.value if isinstance(given.value, tuple) else (given.value,)
    if kind not in _NUMBER_DTYPES or not all(isinstance(item, int | float) for item in items):
        return items if given.kind.removesuffix("s") == kind else None
    if kind == "float":
        return tuple(map(float, items))
    return tuple(map(int, items)) if all(float(item).is_integer() and abs(item) < 2**63 for item in items) else None
