"""Whether a part fails as the whole model did, going by the runtime's words."""

import re

from graphkit.ir import Document
from graphkit.runtime.base import Failure

_WORD = re.compile(r"[\w/.:-]*\w")
_NUMBER = re.compile(r"0x[0-9a-f]+|\d+")
_SIZES = re.compile(r"(?<!\w)[{\[(]-?\d+(?:[,.] ?-?\d+)*[}\])]|=-?\d+")
# OpenVINO tells which nodes a node's operands come from, and a cut changes that.
_OPERANDS = re.compile(r"\(\w+::\w+ [^()]*\) -> \([^()]*\)")


class Symptom:
    """A later message is the same if it says nothing new. It may say less, as when a list of faults shrinks.

    Runtimes count nodes and number those without a name, so only the numbers in names, shapes and indices matter.
    """

    def __init__(self, failure: Failure, document: Document) -> None:
        self._failure = failure
        nodes = [node for graph in document.graphs() for node in graph.nodes]
        self._ops = {name: node.op for node in nodes for name in (node.name, *node.outputs) if name}
        self._said = self._words(failure.message)
        blamed = {node.op for node in nodes}.intersection(re.findall(r"\w+", failure.message))
        named = {self._ops[word] for word in self._said if word in self._ops}
        # A fused kernel takes the name of its last node, so that name changes as the part shrinks.
        self._is_misnamed = bool(blamed and named) and blamed.isdisjoint(named)

    def _words(self, message: str) -> set[str]:
        message = _OPERANDS.sub("", message)
        found = {word if word in self._ops else _NUMBER.sub("#", word) for word in _WORD.findall(message)}
        return found.union(_SIZES.findall(message))

    def is_shown_by(self, failure: Failure) -> bool:
        new = self._words(failure.message) - self._said
        return failure.stage == self._failure.stage and all(map(self._is_other_name, new))

    def _is_other_name(self, word: str) -> bool:
        """onnxruntime puts a function's name before those of the nodes in it."""
        is_inlined = re.search(rf"_inlfunc_\S*_{re.escape(word)}\b", self._failure.message)
        return word in self._ops and (self._is_misnamed or bool(is_inlined))
