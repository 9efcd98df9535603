"""The shapes that onnxruntime believes when it loads a model: ONNX's own inference, merged with the declarations.

It knows less than an `Analysis`, and trusts a declared size unless it infers another.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from graphkit.infer.analysis import Analysis, per_analysis
from graphkit.infer.call import ABSENT
from graphkit.infer.constants import is_overridable
from graphkit.infer.fallback import InferenceFailure, onnx_inference
from graphkit.ir import UNKNOWN, Attribute, Fact, Node, Scope, Shape, Value
from graphkit.ir.lists import PackedList
from graphkit.limits import MAX_FOLDED_BYTES
from graphkit.repairs.queries import numbers_differ
from graphkit.runtime.schemas import signature

# The runtime has no kernel for the key, and infers the operator that it expands to.
_EXPANDS_TO = {"SoftmaxCrossEntropyLoss": "NegativeLogLikelihoodLoss"}


class LoadView:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._wiring = analysis, analysis.wiring
        self._facts: dict[Value, Fact] = {}
        self._forms: dict[Hashable, list[Fact] | InferenceFailure] = {}
        self._faulty = {conflict.node for conflict in analysis.conflicts}

    def fact(self, value: Value | None) -> Fact:
        if value is None:
            return ABSENT
        if not self._facts:
            for scope in self._wiring.scopes:
                if scope.parent is None:
                    self._walk(scope)
        return self._facts.get(value, UNKNOWN)

    def infer(self, node: Node, operands: Sequence[Fact]) -> list[Fact] | InferenceFailure:
        """What ONNX makes of a standard node without subgraphs; nothing for any other."""
        opset = self._analysis.document.opsets.get(node.domain)
        defined = signature(node.domain, _EXPANDS_TO.get(node.op, node.op), opset)
        if defined is None or defined.schema is None or node in self._faulty or node in self._wiring.children:
            return []
        if node.domain and any(map(_is_large, node.attributes)):
            return []
        types = [fact is not ABSENT and (fact.dtype, fact.shape, fact.items, fact.container) for fact in operands]
        form = defined, node.op, node.attributes, tuple(types), tuple(map(bool, node.outputs))
        found = self._forms.get(form)
        if found is None:
            is_known = all(fact.dtype or fact is ABSENT for fact in operands)
            is_bound = not any(attribute.ref for attribute in node.attributes)
            plain = node if defined.op == node.op else replace(node, op=defined.op, outputs=node.outputs[:1])
            found = self._forms[form] = onnx_inference(defined.schema, plain, operands) if is_known and is_bound else []
        return found

    def _walk(self, scope: Scope) -> None:
        analysis, facts = self._analysis, self._facts
        for value in scope.values:
            if value.tensor is not None and not is_overridable(value, analysis.document.ir_version):
                facts[value] = analysis.fact(value)
            elif value.origin == "input":
                facts[value] = self._merged(value, None)
        for node in scope.order:
            writes = self._wiring.writes[node]
            if (node.domain, node.op) == ("", "Constant"):
                facts.update((value, analysis.fact(value)) for value in writes if value)
                continue
            results = self._results(node)
            for position, result in enumerate(writes):
                if result is not None:
                    facts[result] = self._merged(result, results[position].shape if position < len(results) else None)

    def _results(self, node: Node) -> list[Fact]:
        children = self._wiring.children.get(node, ())
        for child in children:
            self._walk(child)
        if node.op == "If" and len(children) == 2:
            branches = ([self._facts.get(value, UNKNOWN) for value in one.results] for one in children)
            return list(map(Fact.join, *branches))
        operands = [ABSENT if value is None else self._facts.get(value, UNKNOWN) for value in self._wiring.reads[node]]
        found = self.infer(node, operands)
        return [] if isinstance(found, InferenceFailure) else found

    def _merged(self, value: Value, inferred: Shape | None) -> Fact:
        known, info = self._analysis.fact(value), value.scope.declared.get(value.name)
        declared = info.type.shape if info else None
        claimed = declared and tuple(None if isinstance(size, int) and size < 0 else size for size in declared)
        return Fact(known.dtype, _merged_shape(inferred, claimed), container=known.container)


def _is_large(attribute: Attribute) -> bool:
    """The classical operators keep their weights in attributes, which are not to be copied."""
    return isinstance(attribute, PackedList) or any(tensor.nbytes > MAX_FOLDED_BYTES for tensor in attribute.tensors)


def _merged_shape(inferred: Shape | None, claimed: Shape | None) -> Shape | None:
    """Where the two clash, the runtime logs a warning and keeps only what they have in common."""
    if inferred is None or claimed is None:
        return claimed if inferred is None else inferred
    if len(inferred) != len(claimed):
        return None
    pairs = zip(inferred, claimed, strict=True)
    if numbers_differ(inferred, claimed):
        return tuple(size if size == claim else None for size, claim in pairs)
    return tuple(size if isinstance(size, int) or claim is None else claim for size, claim in pairs)


load_view = per_analysis(LoadView)
