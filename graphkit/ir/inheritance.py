"""A node that a pass, an edit or a conversion makes takes the origin of the node that it was made for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from graphkit.ir.editor import Patch, apply_patches
from graphkit.ir.graph import Document, Graph, Node
from graphkit.ir.modules import MODULES, Modules, module_path, stated_modules
from graphkit.ir.origins import STACK, stack_of
from graphkit.ir.stacks import write_stack


def with_inherited_origins(
    before: Document,
    after: Document,
    made_for: Mapping[int, Node] | None = None,
    path_of: Callable[[Node], str | None] = module_path,
) -> Document:
    """`after`, in which each node that `before` lacks has an origin, if the node that it stands for had one.

    `made_for` gives that node by the new one's uid. Failing that it is the one that wrote the same value, or else
    the one that the new node feeds, reads from or lies inside. `path_of` gives the module of a node that states none.
    """
    olds = {node.uid: node for graph in before.graphs() for node in graph.nodes}
    if after is before or not any(node.details or module_path(node) is not None for node in olds.values()):
        return after
    donors, stack_text = _Donors(olds, made_for or {}), cache(lambda donor: write_stack(stack_of(donor)))
    heirs = {
        node: (replace(node, details=node.details + added),)
        for graph in (after.graph, *(function.body for function in after.functions))
        for node, donor in donors.of_new_nodes(graph, None)
        if (added := _modules_detail(node, donor, path_of(donor)) + _stack_detail(node, stack_text(donor)))
    }
    return apply_patches(after, [Patch.replace_all(heirs)]) if heirs else after


class _Donors:
    def __init__(self, olds: Mapping[int, Node], made_for: Mapping[int, Node]) -> None:
        self._olds, self._made_for = olds, made_for

    @cached_property
    def _writers(self) -> dict[str, Node | None]:
        """None for a name that several nodes write."""
        writers: dict[str, Node | None] = {}
        for node in self._olds.values():
            writers.update({name: None if name in writers else node for name in node.outputs if name})
        return writers

    def of_new_nodes(self, graph: Graph, owner: Node | None) -> Iterator[tuple[Node, Node]]:
        found = {node: self._direct(node) for node in graph.nodes if self._olds.get(node.uid) is not node}
        if None in found.values():
            self._spread(found, graph.nodes[::-1], downstream=False)
            self._spread(found, graph.nodes, downstream=True)
        for node, near in found.items():
            if donor := near or owner:
                yield node, donor
            for _, body in node.subgraphs():
                yield from self.of_new_nodes(body, donor)

    def _direct(self, node: Node) -> Node | None:
        known = self._olds.get(node.uid) or self._made_for.get(node.uid)
        return known or next(filter(None, map(self._writers.get, node.outputs)), None)

    @staticmethod
    def _spread(found: dict[Node, Node | None], nodes: tuple[Node, ...], downstream: bool) -> None:
        """Along the values, to the new nodes that have no donor yet. Of several readers, the first one gives."""
        given: dict[str, Node] = {}
        for node in nodes:
            taken, passed = (node.inputs, node.outputs) if downstream else (node.outputs, node.inputs)
            if (donor := found.get(node, node)) is None:
                donor = found[node] = next(filter(None, map(given.get, taken)), None)
            if donor is not None:
                given.update((name, donor) for name in passed if name)


def _modules_detail(node: Node, donor: Node, path: str | None) -> tuple[tuple[str, str], ...]:
    """Where modules are only in names, a new node's own name stands, and its output's does if it agrees."""
    if node.details and stated_modules(node):
        return ()
    if stated := stated_modules(donor):
        return ((MODULES, stated.text),)
    own = module_path(node)
    if path is None or own == path or (node.name and own is not None):
        return ()
    return ((MODULES, Modules(path, {}).text),)


def _stack_detail(node: Node, text: str) -> tuple[tuple[str, str], ...]:
    return ((STACK, text),) if text and not stack_of(node) else ()
