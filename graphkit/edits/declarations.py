"""The types that an edited graph declares."""

from dataclasses import replace
from functools import partial

from graphkit import infer
from graphkit.infer.analysis import Analysis
from graphkit.ir import Document, Fact, GraphEdit, Value, ValueInfo, apply_patches


def port_type(analysis: Analysis, value: Value) -> Fact:
    """What inference knows of the value, filled in from its declaration."""
    fact = analysis.fact(value)
    declared = value.scope.declared.get(value.name, ValueInfo(value.name)).type
    shape = declared.shape if fact.shape is None else fact.shape
    return Fact(fact.dtype or declared.dtype, shape, container=fact.container or declared.container)


def with_declarations_updated(before: Analysis, edited: Document) -> Document:
    """Retypes the declarations that the edit made false, which `fix()` would otherwise try to restore."""
    after = infer.analyze(edited, before)
    earlier = {scope.path: scope for scope in before.wiring.scopes}
    patches = []
    for scope in after.wiring.scopes:
        if scope.path not in earlier:
            continue
        old_facts = {value.name: before.fact(value) for value in earlier[scope.path].values}
        retyped = {}
        for value in scope.values:
            info, fact = scope.declared.get(value.name), after.fact(value)
            if value.producer and info and _contradicts(info.type, fact) and fact != old_facts.get(value.name):
                retyped[value.name] = port_type(after, value)
        if retyped:
            patches.append(GraphEdit.redeclaring(scope.graph, partial(_retype, retyped)).on(scope.graph))
    return apply_patches(edited, patches)


def _contradicts(declared: Fact, fact: Fact) -> bool:
    if declared.dtype and fact.dtype and declared.dtype != fact.dtype:
        return True
    if declared.shape is None or fact.shape is None:
        return False
    return declared.rank != fact.rank or any(
        None not in (claimed, size) and claimed != size
        for claimed, size in zip(declared.shape, fact.shape, strict=True)
    )


def _retype(types: dict[str, Fact], role: str, info: ValueInfo) -> ValueInfo:
    return replace(info, type=types[info.name], spelling="") if role != "inputs" and info.name in types else info
