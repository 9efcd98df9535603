"""Where a kernel's limits are declared, and the one walk that holds each node to them."""

import reprlib
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from graphkit.infer.analysis import Analysis, Memo
from graphkit.infer.call import shapes_differ, show
from graphkit.infer.extents import extents
from graphkit.ir import UNKNOWN, Dim, Fact, Node, Scope, Severity, Shape, dtypes
from graphkit.messages import listed
from graphkit.ops.schema import Signature
from graphkit.repairs.kernel_limits.releases import caveat, computes
from graphkit.repairs.queries import never_runs
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.offers import offer
from graphkit.rewrite.opsets.references import resolved
from graphkit.rewrite.opsets.translation import OLDEST_TARGET
from graphkit.rewrite.registry import code, define_pass, document_check
from graphkit.rewrite.rewriter import Refusal, RewriteRule, operand, reshape_operand
from graphkit.runtime.kernels import kernels
from graphkit.runtime.schemas import signature

ATTRIBUTE_VALUE = code("attribute-value", "An attribute has a value that the runtime's kernel refuses.", generic=True)
OPERAND_VALUE = code("operand-value", "A constant operand holds a number that the kernel refuses.", generic=True)
OPERAND_SHAPE = code(
    "operand-shape", "A bias, a bound or another operand has a shape that the kernel refuses.", generic=True
)
OUT_OF_RANGE = "index-out-of-range"
FIT_KERNELS = define_pass(
    "fit_kernel_limits", "Rewrites a node that the runtime's kernel refuses as nodes that compute the same."
)

_DOMAINS = {"": "", "ml": "ai.onnx.ml", "ms": "com.microsoft"}
ONE: tuple[Shape, ...] = (), (1,)
_WITHIN_LIMITS = Memo[Node, bool]()


@dataclass(frozen=True, slots=True)
class Fault:
    """`text` follows the node's label, and `remedy` has {} for it. `operands` are positions."""

    code: str
    text: str
    operands: tuple[int, ...] = ()
    repair: RewriteRule | None = None
    remedy: str = ""
    severity: Severity = "error"
    fix: str = FIT_KERNELS
    was_tried: bool = False

    def unless_computed(self, sample: str) -> "Fault":
        """For a form that older releases compute soundly. `sample` has that form."""
        if not computes(sample):
            return replace(self, was_tried=True)
        text = f"{self.text}. The installed release lets that pass, but later ones refuse it"
        return replace(self, text=text, severity="warning", was_tried=True)

    def as_gap(self) -> "Fault":
        """For a form that ONNX's own conformance tests use, and that onnxruntime loads."""
        text = f"{self.text}. That is valid ONNX, but the CPU kernel fails on it"
        return replace(self, text=text, severity="warning")


class Use:
    """One node that fits its schema, as its kernel would see it."""

    def __init__(self, node: Node, origin: Node, analysis: Analysis, defined: Signature) -> None:
        self.node, self.defined = node, defined
        self.key = next(f"{short}.{node.op}".lstrip(".") for short, full in _DOMAINS.items() if full == node.domain)
        self.looked_upstream = self.read_floats = False
        self._analysis, self._origin, self._reads = analysis, origin, analysis.wiring.reads[origin]

    def has(self, position: int) -> bool:
        return bool(operand(self.node, position))

    def fact(self, position: int) -> Fact:
        return self._analysis.fact(self._reads[position]) if self.has(position) else UNKNOWN

    def dims(self, position: int, rank: int) -> Shape:
        """All unknown unless the operand has this rank."""
        shape = self.fact(position).shape
        return shape if shape is not None and len(shape) == rank else (None,) * rank

    def size(self, position: int, axis: int) -> Dim:
        return self.fact(position).size(axis)

    def result_dims(self, rank: int) -> Shape:
        shapes = [fact.shape for fact in self._analysis.outputs(self._origin)[:1]]
        return next((shape for shape in shapes if shape is not None and len(shape) == rank), (None,) * rank)

    def numbers(self, position: int) -> tuple[Any, ...]:
        """A small operand's items, with None for each that is no plain number."""
        self.read_floats |= dtypes.is_float(self.fact(position).dtype)
        return tuple(item if isinstance(item, int | float) else None for item in self.fact(position).items or ())

    def extremes(self, position: int) -> tuple[float, ...]:
        """Numbers that the operand holds in every run, among them the least and the greatest that are known."""
        if not self.has(position):
            return ()
        self.looked_upstream |= self.fact(position).items is None
        self.read_floats |= dtypes.is_float(self.fact(position).dtype)
        fact = self.fact(position)
        if numbers := [item for item in fact.items or () if isinstance(item, int | float)]:
            return min(numbers), max(numbers)
        is_followed = dtypes.is_integer(fact.dtype) and 0 not in (fact.shape or ())
        found = extents(self._analysis).of(self._reads[position]) if is_followed else None
        return tuple(end for end in found[:2] if isinstance(end, int)) if found and found.is_reached else ()

    def role(self, position: int) -> str:
        formal = self.defined.input(position)
        return f"{self.node.inputs[position]!r} as its {formal.name if formal else 'operand'}"

    def refuses(self, name: str, need: str, repair: RewriteRule | None = None, remedy: str = "") -> Fault:
        """A fault of an attribute."""
        value = self.node.attr(name)
        shown = reprlib.repr(list(value) if isinstance(value, tuple) else value)
        given = f"no {name}" if value is None else f"{name}={shown}"
        return Fault(ATTRIBUTE_VALUE, f"has {given}, where onnxruntime needs {need}", (), repair, remedy)

    def expect(self, position: int, *shapes: Shape) -> Iterator[Fault]:
        """A fault if the operand provably has none of these shapes."""
        shape = self.fact(position).shape
        if shape is None or not all(shapes_differ(shape, allowed) for allowed in shapes):
            return
        needed = listed(dict.fromkeys(show(one) if one else "a scalar" for one in shapes), "or")
        text = f"has {self.role(position)}, of shape {show(shape)}, where onnxruntime needs {needed}"
        # Only a list or a single number has one order, whatever axes of size 1 surround it.
        core = tuple(size for size in shape if size != 1)
        ranks = [len(one) for one in shapes if len(one) < 2 and None not in one and one == (core or (1,) * len(one))]
        repair = partial(reshape_operand, position, ranks[0]) if ranks else None
        yield Fault(OPERAND_SHAPE, text, (position,), repair, "reshaped an operand of {}")

    def within(self, position: int, least: Any, most: Any, code: str = OPERAND_VALUE) -> Iterator[Fault]:
        """A fault if the operand holds a number outside those of the bounds that are numbers."""
        low, high = (bound if isinstance(bound, int | float) else None for bound in (least, most))
        for number in self.extremes(position):
            if (low is not None and number < low) or (high is not None and number > high):
                need = f"at least {low}" if high is None else f"at most {high}" if low is None else f"{low} to {high}"
                text = f"has {self.role(position)}, which holds {number}, where onnxruntime needs {need}"
                yield Fault(code, text, (position,))
                return

    def indexes(self, position: int, size: Dim, from_back: bool = False) -> Iterator[Fault]:
        """A fault if the operand holds an index outside an axis of this size."""
        if isinstance(size, int):
            yield from self.within(position, -size if from_back else 0, size - 1, OUT_OF_RANGE)


Limit: TypeAlias = Callable[[Use], Iterable[Fault]]
_LIMITS: dict[tuple[str, str], list[tuple[int, Limit]]] = defaultdict(list)


def limit(*ops: str, stage: int = 2) -> Callable[[Limit], Limit]:
    """Declares a check of operators such as "Conv", "ml.Scaler" or "ms.FusedConv".

    Stage 0 is for single attributes and 1 for operands' shapes. A stage runs only if the earlier ones found nothing.
    """

    def register(check: Limit) -> Limit:
        for op in ops:
            short, _, name = op.rpartition(".")
            insort(_LIMITS[_DOMAINS[short], name], (stage, check), key=lambda entry: entry[0])
        return check

    return register


@document_check
def kernel_limits(analysis: Analysis) -> Iterator[Finding]:
    sound = _WITHIN_LIMITS.of(analysis)
    conflicted = {conflict.node for conflict in analysis.conflicts if conflict.severity == "error"}
    for scope in analysis.wiring.scopes:
        sound_forms: set[Hashable] = set()  # A large graph repeats a few forms.
        for node in () if never_runs(analysis, scope) else scope.graph.nodes:
            key = node.domain, node.op
            if key not in _LIMITS or node in sound or analysis.wiring.callee(node):
                continue
            operands = *map(bool, node.inputs), *map(_essentials, analysis.inputs(node))
            form = key, node.attributes, len(node.outputs), operands
            if form in sound_forms:
                sound[node] = True
            elif use := _use(analysis, scope, node):
                faults = _faults(use, node in conflicted)
                yield from (_finding(analysis, node, fault, node in conflicted) for fault in faults)
                if not faults and not use.looked_upstream and node not in conflicted:
                    sound[node] = True
                    sound_forms.update(() if use.read_floats else (form,))


def _essentials(fact: Fact) -> Hashable:
    """Without the numbers of floats, which differ from layer to layer. A limit that reads them says so."""
    return fact.dtype, fact.shape, None if dtypes.is_float(fact.dtype) else fact.items


def _use(analysis: Analysis, scope: Scope, node: Node) -> Use | None:
    """None for a node whose form or opset is a finding already, or whose attributes differ from call to call."""
    opset = scope.opsets.get(node.domain, 1 if node.domain else 0)
    defined = signature(node.domain, node.op, opset)
    if defined is None or len(node.inputs) not in defined.input_counts or (opset < OLDEST_TARGET and not node.domain):
        return None
    if not kernels(node.domain, node.op, opset):
        return None  # The runtime then runs the operator's function, which has none of these limits.
    try:
        bound = resolved(node, analysis)
    except Refusal:
        return None
    given = {attribute.name: attribute for attribute in bound.attributes}
    if any(one.ref or defined.attributes.get(name) != one.kind for name, one in given.items()):
        return None
    required = (name for name, formal in zip(node.inputs, defined.inputs, strict=False) if not formal.optional)
    return Use(bound, node, analysis, defined) if all(required) and given.keys() >= {*defined.required} else None


def _faults(use: Use, is_conflicted: bool) -> list[Fault]:
    """Beside a shape conflict, only a bad attribute or a repair is news. Kernels leave early on an empty input."""
    faults: list[Fault] = []
    reached, is_empty = 0, 0 in (use.fact(0).shape or ())
    for stage, check in _LIMITS[use.node.domain, use.node.op]:
        if stage > reached and (faults or is_empty):
            break
        reached = stage
        faults += (fault for fault in check(use) if not (is_conflicted and stage and fault.repair is None))
    return faults


def _finding(analysis: Analysis, node: Node, fault: Fault, is_conflicted: bool) -> Finding:
    names = [node.inputs[position] for position in fault.operands]
    text = fault.text + caveat() if fault.severity == "error" and not fault.was_tried else fault.text
    found = finding(fault.code, f"{node.label} {text}", node, values=names, severity=fault.severity)
    found = found.superseding() if is_conflicted and fault.repair else found.superseding("invalid-node")
    if fault.repair is None:
        return found
    return offer(found, analysis, node, fault.fix, fault.repair, fault.remedy.format(node.label))
