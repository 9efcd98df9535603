"""A `torch.Graph`, ScriptFunction or ScriptModule, read through its IR text without importing torch."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from sys import intern
from typing import Any

from graphkit.errors import LoadError
from graphkit.formats.jit.held_values import MISSING, Held
from graphkit.formats.jit.reader import read_jit
from graphkit.ir import Document, Patch, Tensor, apply_patches, dtypes
from graphkit.ir.origins import origin_details


def read_live(source: Any, *, opset: int | None = None) -> Document | None:
    """A module's weights become initializers, and constants keep their exact numbers. None for any other object."""
    lineage = {cls.__name__ for cls in type(source).__mro__ if cls.__module__.startswith("torch")}
    if "Graph" in lineage and hasattr(source, "findAllNodes"):
        graph, module = source, None
    elif lineage & {"ScriptModule", "ScriptFunction", "ScriptMethod"}:
        try:
            graph = source.inlined_graph
        except (AttributeError, RuntimeError) as error:
            raise LoadError("the module has no compiled forward(); pass one of its methods") from error
        module = source.owner if "ScriptMethod" in lineage else source
    elif "Module" in lineage:
        raise LoadError(
            "a torch.nn.Module has no graph; pass torch.export.export(module, example_inputs), "
            "or what torch.fx.symbolic_trace or torch.jit.trace makes of it"
        )
    else:
        return None
    state = module.state_dict(keep_vars=True) if module is not None and hasattr(module, "state_dict") else {}
    names = {id(tensor): name for name, tensor in state.items()}
    held = Held(dict(_constants(graph)), partial(_attribute, module, names))
    document = read_jit(str(graph), opset=opset, held=held)
    return document and _with_stacks(document, dict(_stacks(graph)))


def _with_stacks(document: Document, stacks: dict[str, str]) -> Document:
    """The text has only the innermost frame, which is mostly torch's own."""
    stated = {
        node: [replace(node, details=node.details + origin_details(stack=stack))]
        for graph in document.graphs()
        for node in graph.nodes
        if node.outputs and (stack := stacks.get(node.outputs[0]))
    }
    return apply_patches(document, [Patch.replace_all(stated)])


def _stacks(block: Any) -> Iterator[tuple[str, str]]:
    for node in block.nodes():
        if hasattr(node, "sourceRange") and node.outputsSize():
            yield node.outputsAt(0).debugName(), intern(node.sourceRange())
        for inner in node.blocks():
            yield from _stacks(inner)


def _constants(block: Any) -> Iterator[tuple[str, Any]]:
    for node in block.nodes():
        if node.kind().endswith("::Constant") and node.hasAttribute("value"):
            value = node.t("value") if node.kindOf("value") == "t" else MISSING
            if str(node.output().type()) == "List[Tensor]":
                value = node.output().toIValue()
            if isinstance(exact := _plain(value, {}), Tensor | list):
                yield node.output().debugName(), exact
        for inner in node.blocks():
            yield from _constants(inner)


def _attribute(module: Any, names: dict[int, str], path: str) -> Any:
    if module is None:
        return MISSING
    # The compiled module, whose attributes no Python property can hide.
    value = getattr(module, "_c", module)
    for name in path.split("."):
        value = getattr(value, name, MISSING)
    return _plain(value, names)


def _plain(value: Any, names: dict[int, str]) -> Any:
    """The value free of torch's types, or MISSING."""
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [_plain(item, names) for item in value]
        kinds = {float if isinstance(item, int) else type(item) for item in items}
        is_uniform = kinds in ({float}, {str}, {Tensor}, set())
        return type(value)(items) if is_uniform and type(value) in (list, tuple) else MISSING
    dtype = str(getattr(value, "dtype", "")).removeprefix("torch.")
    if dtype not in dtypes.ALL or value.is_meta or str(value.layout) != "torch.strided":
        return MISSING
    dense = value.detach().cpu()
    # NumPy lacks the narrow floats, which float32 holds exactly.
    array = (dense.float() if dtype == "bfloat16" or dtype.startswith("float8") else dense).numpy(force=True)
    return replace(Tensor.of(array, dtype), name=names.get(id(value), ""))
