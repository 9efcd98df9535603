"""The module of every node of a document, those that do not state one included. No source line is guessed."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary

from graphkit.ir.graph import Node
from graphkit.ir.module_names import common_path, enclosing_paths, module_name, path_of, renumbered_slices
from graphkit.ir.modules import module_path, stated_modules
from graphkit.ir.wiring import Value, Wiring

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
_INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")
_FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"
_PARAMETER = re.compile(r"(\w+(?:\.\w+)*)\.\w*(?:weight|bias)\w*")
_MOST_SOURCES = 8
_PLACED = WeakKeyDictionary[Wiring, dict[Node, str | None]]()
_CLASSES = WeakKeyDictionary[Wiring, dict[str, str]]()


def module_paths(wiring: Wiring) -> Mapping[Node, str | None]:
    """Each node's `module_path`, or else the one that its weights or neighbours give it; None where they do not."""
    if wiring not in _PLACED:
        _PLACED[wiring] = _Placement(wiring).completed()
    return _PLACED[wiring]


def module_classes(wiring: Wiring) -> Mapping[str, str]:
    """Each module's full class name by its path, where the file states it."""
    if wiring not in _CLASSES:
        classes = _CLASSES[wiring] = {}
        for node in wiring.nodes():
            if node.details and (stated := stated_modules(node)) and stated.path not in classes:
                classes.update(stated.classes)
        classes |= {true: classes[path] for path, true in renumbered_slices(classes).items()}
    return _CLASSES[wiring]


class _Placement:
    """From the surest evidence to the least: each step fills in only what the earlier ones left open."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._paths = {node: module_path(node) for scope in wiring.scopes for node in scope.order}
        if true := renumbered_slices(filter(None, set(self._paths.values()))):
            self._paths = {node: path and true.get(path, path) for node, path in self._paths.items()}

    def completed(self) -> dict[Node, str | None]:
        paths = self._paths
        quantisers = [node for node in paths if node.op in _QUANTISERS and _was_added_by_a_tool(node)]
        if not quantisers and None not in paths.values():
            return paths
        named = {node: paths[node] for node in quantisers}
        paths.update(dict.fromkeys(quantisers))
        if any(path is not None for path in paths.values()):
            for node in self._open():
                paths[node] = None if node in named else self._by_name_or_weight(node)
            for node in [node for node in paths if node.op in _INTEGER_PRODUCTS]:
                self._gather_rescaling(node)
            self._by_neighbours(passing=named)
            self._by_service(quantisers)
            for node in self._open():
                owner = self._wiring.scope_of[node].owner
                paths[node] = paths.get(owner) if owner else named.get(node)
        return paths

    def _open(self) -> list[Node]:
        return [node for node, path in self._paths.items() if path is None]

    def _producers(self, node: Node) -> list[Node]:
        return [value.producer for value in self._wiring.reads[node] if value and value.producer]

    def _consumers(self, node: Node) -> list[Node]:
        return [consumer for value in self._wiring.writes[node] if value for consumer in value.consumers]

    @cached_property
    def _modules(self) -> dict[str, str]:
        """The path of each module that some node is in, by its dotted name."""
        stated = dict.fromkeys(path for path in self._paths.values() if path)
        return {module_name(outer): outer for path in stated for outer in enclosing_paths(path)}

    def _by_name_or_weight(self, node: Node) -> str | None:
        if self._modules.get(module_name(node.handle)) == node.handle:
            return node.handle
        owners = {name for value in self._wiring.reads[node][:16] if value for name in self._weights_modules(value)}
        if len(owners) != 1:
            return None
        name = owners.pop()
        # The module may have lost all its nodes. Where modules are only in names, one around it must be known.
        is_here = name.partition(".")[0] in self._modules or bool(module_classes(self._wiring))
        return self._modules.get(name) or (path_of(name, self._modules) if is_here else None)

    def _weights_modules(self, value: Value) -> Iterator[str]:
        """An exporter names a weight after its module. One that several nodes read may be a merged copy."""
        if value.tensor is None or len(value.consumers) != 1:
            return
        names, original = [value.name], value.name.removesuffix("_quantized")
        # A quantiser keeps the declaration of a transposed weight, and with it the name that the weight had.
        with suppress(KeyError, AttributeError):
            notes = value.scope.declared[original].proto.metadata_props
            names += [name for note in notes if note.key == _FOLDED_FROM for name in str(note.value).split("'")]
        yield from (match[1] for name in names if len(name) < 500 and (match := _PARAMETER.fullmatch(name)))

    def _gather_rescaling(self, product: Node) -> None:
        """Dynamic quantisation turns one node into an integer product, a Cast, and a Mul by a Mul of two scales."""
        chain = [product]
        for op in ("Cast", "Mul"):
            chain += [node for node in self._consumers(chain[-1])[:1] if node.op == op]
        if len(chain) == 3:
            chain += [node for node in self._producers(chain[-1]) if node.op == "Mul"]
        for node in chain if self._paths[product] is not None else ():
            if self._paths[node] is None:
                self._paths[node] = self._paths[product]

    def _by_neighbours(self, passing: Mapping[Node, object]) -> None:
        """A node joins the innermost module that holds all that it feeds and something that it reads."""
        pending = self._open()
        after = self._nearest(reversed(pending), self._consumers)
        passed: dict[Node, list[str | None]] = {}
        for node in pending:
            sources = [other for other in self._producers(node) if other.op != "Constant"]
            reached = (path for other in sources for path in passed.get(other) or [self._paths[other]])
            before = [path for path in dict.fromkeys(reached) if path is not None]
            is_result = any(value and value.returned for value in self._wiring.writes[node])
            if node in passing:
                passed[node] = [*before[:_MOST_SOURCES]]
            elif node in after and not is_result:
                self._paths[node] = max(
                    (common_path([after[node], path]) for path in before), key=len, default=after[node]
                )

    def _nearest(self, nodes: Iterable[Node], neighbours: Callable[[Node], list[Node]]) -> dict[Node, str]:
        """What holds the placed nodes that each one reaches through unplaced ones. A constant says nothing."""
        found: dict[Node, str] = {}
        for node in nodes:
            reached = (found.get(other, self._paths[other]) for other in neighbours(node) if other.op != "Constant")
            if paths := [path for path in reached if path is not None]:
                found[node] = common_path(paths)
        return found

    def _by_service(self, quantisers: list[Node]) -> None:
        """A layer is its operator, what dequantises its operands and weights, and what quantises its results."""
        paths, added = self._paths, set(quantisers)
        before = self._nearest(quantisers, self._producers)
        for node in reversed(quantisers):
            readers = [path for other in self._consumers(node) if (path := paths[other]) is not None]
            writer, shared = before.get(node), common_path(readers)
            is_operand = node.op == "DynamicQuantizeLinear" or not added.issuperset(self._consumers(node))
            if writer is None:  # A weight or an input. A shared one goes with its first reader, as its cost does.
                paths[node] = next(iter(readers), None)
            elif readers and is_operand and (shared in readers or shared not in enclosing_paths(writer)):
                paths[node] = shared
            elif readers and node.op == "DynamicQuantizeLinear":
                paths[node] = readers[0]
            else:
                paths[node] = writer


def _was_added_by_a_tool(node: Node) -> bool:
    """A quantising tool names its nodes after a tensor; an exporter states their module, or names them after it."""
    is_exported = "/" in node.name and re.fullmatch(rf"{node.op}(_\d+)?", node.name.rpartition("/")[2])
    return not is_exported and not (node.details and stated_modules(node))
