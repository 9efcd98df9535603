"""The one way to rewrite a graph: build patches, then apply them as a batch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import reduce
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from graphkit.ir.graph import Attribute, Document, Function, Graph, Node, Remark, ValueInfo
from graphkit.ir.tensors import Tensor

Role: TypeAlias = Literal["inputs", "outputs", "value_info"]
T = TypeVar("T")


@dataclass(slots=True)
class GraphEdit:
    """Changes to one graph other than replacing its nodes. In each mapping, None removes the entry.

    `dtypes` corrects every declaration of a name. Ports go by their position before the edit, and `value_info` by
    name. `first` and `last` are new nodes; `order` lists the graph's present nodes in another order.
    """

    dtypes: dict[str, str] = field(default_factory=dict)
    inputs: dict[int, ValueInfo | None] = field(default_factory=dict)
    outputs: dict[int, ValueInfo | None] = field(default_factory=dict)
    initializers: dict[Tensor, Tensor | None] = field(default_factory=dict)
    value_info: dict[str, ValueInfo | None] = field(default_factory=dict)
    new_inputs: list[ValueInfo] = field(default_factory=list)
    new_outputs: list[ValueInfo] = field(default_factory=list)
    new_initializers: list[Tensor] = field(default_factory=list)
    first: list[Node] = field(default_factory=list)
    last: list[Node] = field(default_factory=list)
    order: tuple[Node, ...] | None = None
    name: str | None = None
    callbacks: list[Callable[[Graph], Graph]] = field(default_factory=list)

    @classmethod
    def redeclaring(cls, graph: Graph, change: Callable[[Role, ValueInfo], ValueInfo | None]) -> "GraphEdit":
        """Passes each declaration through `change`, with the name of the list that it stands in."""
        edit = cls()
        for role in get_args(Role):
            for position, info in enumerate(getattr(graph, role)):
                if (new := change(role, info)) is not info:
                    getattr(edit, role)[info.name if role == "value_info" else position] = new
        return edit

    def on(self, graph: Graph) -> "Patch":
        return Patch(graph_edits=((graph, self),))


@dataclass(slots=True)
class DocumentEdit:
    """`opsets` and `function_opsets` set the imports that they name, and leave the others."""

    opsets: dict[str, int] = field(default_factory=dict)
    function_opsets: dict[tuple[Function, str], int] = field(default_factory=dict)
    removed_functions: list[Function] = field(default_factory=list)
    new_functions: list[Function] = field(default_factory=list)
    ir_version: int | None = None
    remarks: tuple[Remark, ...] | None = None
    callbacks: list[Callable[[Document], Document]] = field(default_factory=list)

    def patch(self) -> "Patch":
        return Patch(document_edits=(self,))


@dataclass(frozen=True, slots=True)
class Patch:
    """Edits that stand or fall together; `+` joins patches. Nodes and graphs are named by identity, at any depth."""

    replacements: tuple[tuple[Node, tuple[Node, ...]], ...] = ()
    insertions: tuple[tuple[Node, tuple[Node, ...]], ...] = ()
    graph_edits: tuple[tuple[Graph, GraphEdit], ...] = ()
    document_edits: tuple[DocumentEdit, ...] = ()

    @classmethod
    def replace(cls, node: Node, *new: Node) -> "Patch":
        """With no new nodes, removes `node`."""
        return cls(replacements=((node, new),))

    @classmethod
    def replace_all(cls, replacements: Mapping[Node, Sequence[Node]]) -> "Patch":
        return cls(replacements=tuple((node, tuple(new)) for node, new in replacements.items()))

    @classmethod
    def insert_after(cls, node: Node, *new: Node) -> "Patch":
        """Does not clash with another patch that replaces `node`."""
        return cls(insertions=((node, new),))

    # Users' passes may call these two. graphkit's own do not, since the runner cannot see what a callback will do.
    @classmethod
    def edit_graph(cls, graph: Graph, edit: Callable[[Graph], Graph]) -> "Patch":
        return GraphEdit(callbacks=[edit]).on(graph)

    @classmethod
    def edit_document(cls, edit: Callable[[Document], Document]) -> "Patch":
        return DocumentEdit(callbacks=[edit]).patch()

    def __add__(self, other: "Patch") -> "Patch":
        return Patch(
            self.replacements + other.replacements,
            self.insertions + other.insertions,
            self.graph_edits + other.graph_edits,
            self.document_edits + other.document_edits,
        )


def apply_patches(document: Document, patches: Iterable[Patch]) -> Document:
    """A new document that shares all that is untouched; the same object if nothing changed."""
    return Batch(patches).applied_to(document)


class Batch:
    """Patches merged, so that thousands of them cost one pass over the graph."""

    def __init__(self, patches: Iterable[Patch]) -> None:
        self.replacements: dict[Node, tuple[Node, ...]] = {}
        self.insertions: dict[Node, list[Node]] = defaultdict(list)
        self.graph_edits: dict[Graph, GraphEdit] = defaultdict(GraphEdit)
        self.document_edit = DocumentEdit()
        for patch in patches:
            self._add(patch)

    def _add(self, patch: Patch) -> None:
        """Skips a patch that replaces a node which an earlier one replaced: it was built for a graph that is gone."""
        if any(node in self.replacements for node, _ in patch.replacements):
            return
        self.replacements.update(patch.replacements)
        for node, new in patch.insertions:
            self.insertions[node] += new
        for graph, edit in patch.graph_edits:
            _merge(self.graph_edits[graph], edit)
        for document_edit in patch.document_edits:
            _merge(self.document_edit, document_edit)

    def applied_to(self, document: Document) -> Document:
        edit = self.document_edit
        removed = set(edit.removed_functions)
        imports: dict[Function, dict[str, int]] = defaultdict(dict)
        for (function, domain), version in edit.function_opsets.items():
            imports[function][domain] = version
        functions = [
            _changed(function, body=self._graph(function.body), opsets={**function.opsets, **imports[function]})
            for function in document.functions
            if function not in removed
        ]
        document = _changed(
            document,
            graph=self._graph(document.graph),
            functions=(*functions, *edit.new_functions),
            opsets={**document.opsets, **edit.opsets},
            ir_version=document.ir_version if edit.ir_version is None else edit.ir_version,
            remarks=document.remarks if edit.remarks is None else edit.remarks,
        )
        return reduce(lambda edited, callback: callback(edited), edit.callbacks, document)

    def _graph(self, graph: Graph) -> Graph:
        edit = self.graph_edits.get(graph)
        listed: list[Node] = []
        for node in (edit and edit.order) or graph.nodes:
            if node in self.replacements:
                listed += self.replacements[node]
            else:
                listed.append(node)
            if node in self.insertions:
                listed += self.insertions[node]
        nodes = tuple([map_subgraphs(node, self._graph) if node.attributes else node for node in listed])
        return _changed(graph, nodes=nodes) if edit is None else _edited(graph, nodes, edit)


def _edited(graph: Graph, nodes: tuple[Node, ...], edit: GraphEdit) -> Graph:
    def declared(infos: Iterable[tuple[Any, ValueInfo]], new: Mapping[Any, ValueInfo | None]) -> tuple[ValueInfo, ...]:
        return tuple(filter(None, [new[key] if key in new else corrected(info) for key, info in infos]))

    def corrected(info: ValueInfo) -> ValueInfo:
        return info.with_dtype(edit.dtypes[info.name]) if info.name in edit.dtypes and info.type.dtype else info

    initializers = filter(None, [edit.initializers.get(tensor, tensor) for tensor in graph.initializers])
    graph = _changed(
        graph,
        nodes=(*edit.first, *nodes, *edit.last),
        inputs=(*declared(enumerate(graph.inputs), edit.inputs), *edit.new_inputs),
        outputs=(*declared(enumerate(graph.outputs), edit.outputs), *edit.new_outputs),
        initializers=(*initializers, *edit.new_initializers),
        value_info=declared(((info.name, info) for info in graph.value_info), edit.value_info),
        name=graph.name if edit.name is None else edit.name,
    )
    return reduce(lambda edited, callback: callback(edited), edit.callbacks, graph)


def _changed(element: T, /, **parts: Any) -> T:
    """The same object if it has these parts already."""
    is_same = all(getattr(element, name) == part for name, part in parts.items())
    return element if is_same else replace(element, **parts)  # type: ignore[type-var]


def _merge(total: GraphEdit | DocumentEdit, edit: GraphEdit | DocumentEdit) -> None:
    """Mappings and lists add up; of a single value, the later one holds."""
    for slot in fields(edit):
        part = getattr(edit, slot.name)
        if isinstance(part, dict):
            getattr(total, slot.name).update(part)
        elif isinstance(part, list):
            getattr(total, slot.name).extend(part)
        elif part is not None:
            setattr(total, slot.name, part)


def bind_attributes(node: Node, bindings: Mapping[str, Attribute]) -> Node:
    """The node with the caller's value for each attribute that refers to one; those without are left out."""
    if not any(attribute.ref for attribute in node.attributes):
        return node
    bound = [
        replace(bindings[attribute.ref], name=attribute.name, proto=None) if attribute.ref else attribute
        for attribute in node.attributes
        if not attribute.ref or attribute.ref in bindings
    ]
    return replace(node, attributes=tuple(bound))


def map_subgraphs(node: Node, rewrite: Callable[[Graph], Graph]) -> Node:
    """The node with each directly nested graph rewritten; the same object if none changed."""
    changed: dict[int, Attribute] = {}
    for position, attribute in enumerate(node.attributes):
        if before := attribute.graphs:
            after = tuple(rewrite(graph) for graph in before)
            if after != before:
                changed[position] = replace(attribute, value=after[0] if attribute.kind == "graph" else after)
    if not changed:
        return node
    return replace(node, attributes=tuple(changed.get(position, old) for position, old in enumerate(node.attributes)))
