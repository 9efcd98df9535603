"""Lists, tuples, dicts and strings.

A list is a Python list while its length is known. Past a loop or a branch that changes the length, it is an ONNX
sequence of tensors or a vector of numbers.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from graphkit.ir import Fact, Node
from graphkit.limits import MAX_NESTING
from graphkit.lower import END, Builder, CannotLower, Malformed, Size, Wire, is_number, is_sequence
from graphkit.lower.aten.aliasing import tensors_in
from graphkit.lower.aten.operands import Ignored, Opaque, bounded, constant, integer, kind_of, members, size, tensor
from graphkit.lower.aten.rules import Sharing, aten
from graphkit.lower.aten.state import state


def _holding(b: Builder, holder: Any, items: Any) -> Any:
    state(b).aliases.may_share(b, holder, tensors_in(items))
    return holder


def _expect(operand: Any, *kinds: type) -> None:
    if not isinstance(operand, kinds):
        raise Malformed(f"it was given {kind_of(operand)} where it needs a {kinds[0].__name__}")


def _check_nesting(b: Builder, holder: Any, items: Iterable[Any]) -> None:
    """Containers that hold each other, or hold one another many times over, could not be walked in good time."""
    level = [item for item in items if isinstance(item, list | tuple | dict)]
    if not level:
        return
    nested, count = state(b).nested_containers, 0
    nested.update((id(origin), origin) for origin in map(b.mutations.origin, level))
    if id(b.mutations.origin(holder)) in nested:
        raise CannotLower("it adds a container to one that is itself in a container")
    for _ in range(MAX_NESTING):
        count = bounded(count + sum(map(len, level)))
        parts = (part for item in level for part in (item.values() if isinstance(item, dict) else item))
        level = [part for part in parts if isinstance(part, list | tuple | dict)]
    if level:
        raise CannotLower(f"containers nest more than {MAX_NESTING} deep")


@aten("prim::ListConstruct", "_construct_empty_tensor_list", "_construct_empty_int_list", result=Sharing.AS_RETURNED)
def list_construct(b: Builder, node: Node, *items: Any) -> Any:
    _check_nesting(b, None, items)
    return _holding(b, list(items), items)


@aten("prim::TupleConstruct", result=Sharing.AS_RETURNED)
def tuple_construct(b: Builder, node: Node, *items: Any) -> tuple[Any]:
    _check_nesting(b, None, items)
    is_left_out = b.declared_output().spelling.endswith("?") and all(
        item is None for item in items
    )  # An optional input.
    return (None if is_left_out else items,)


@aten("prim::DictConstruct", result=Sharing.AS_RETURNED)
def dict_construct(b: Builder, node: Node, *items: Any) -> dict[Any, Any]:
    _check_nesting(b, None, items)
    if len(items) % 2:
        raise Malformed("its last key has no value")
    return {_key(key): value for key, value in zip(items[::2], items[1::2], strict=True)}


def _key(key: Any) -> Any:
    return key if isinstance(key, str) else constant(key, "a key")


@aten("prim::ListUnpack", "prim::TupleUnpack", result=Sharing.AS_RETURNED)
def unpack(b: Builder, node: Node, items: Any) -> tuple[Any, ...]:
    places = range(len(node.outputs))
    if isinstance(items, Opaque) and items.spelling == "Tuple":  # In 2018 a tuple input showed no members.
        return tuple(b.input(f"{items.name}.{place}", b.declared_output(place).type) for place in places)
    if isinstance(items, Wire):
        return tuple(item_at(b, items, place) for place in places)
    if len(members(b, items)) != len(places):
        raise Malformed(f"it unpacks {len(items)} values into {len(places)}")
    return tuple(items)


def item_at(b: Builder, items: Any, index: Size) -> Any:
    _expect(items, list, tuple, str, Wire)
    if not isinstance(items, Wire) and isinstance(index, int):
        if not -len(items) <= index < len(items):
            raise Malformed(f"index {index} is out of range for {len(items)} items")
        return items[index]
    wire = b.wire(list(items) if isinstance(items, tuple) else items)
    if is_sequence(wire):
        return _holding(b, b.op("SequenceAt", wire, index), items)
    return replace(b.op("Gather", wire, index), scalar=True)


@aten("__getitem__", "prim::TupleIndex", result=Sharing.AS_RETURNED)
def get_item(b: Builder, node: Node, items: Any, index: Any) -> tuple[Any]:
    if isinstance(items, Opaque):
        raise CannotLower(f"{items.name!r} is a {items.spelling}, which ONNX has no value for")
    if isinstance(items, dict):
        if _key(index) not in items:
            raise Malformed(f"the dict has no key {_key(index)!r}")
        return (state(b).aliases.read(b, b.mutations.current(items[_key(index)])),)
    return (item_at(b, items, size(b, index)),)


@aten("prim::TupleSlice", result=Sharing.AS_RETURNED)
def tuple_slice(b: Builder, node: Node, items: Any, beg: int, end: int) -> tuple[Any]:
    _expect(items, tuple)
    return (items[beg:end],)


def slice_list(b: Builder, items: Any, start: Any = None, end: Any = None, step: Any = 1) -> Any:
    if isinstance(items, Wire) and not is_sequence(items):
        bounds = (0 if start is None else start, END if end is None else end)
        if constant(step) < 0:
            raise CannotLower("it reverses a list whose length is known only at run time")
        return b.op("Slice", items, [size(b, bounds[0])], [size(b, bounds[1])], [0], [constant(step)])
    window = slice(*(None if bound is None else integer(bound, "a list's bound") for bound in (start, end, step)))
    if window.step == 0:
        raise Malformed("its step is 0")
    return items[window] if isinstance(items, str) else members(b, items)[window]


@aten("len")
def length(b: Builder, node: Node, items: Any) -> Size:
    if isinstance(items, Wire):
        return size(b, b.op("SequenceLength", items) if is_sequence(items) else b.size(items, 0))
    _expect(items, list, tuple, dict, str)
    return len(items)


@aten("list", result=Sharing.AS_RETURNED)
def copy_list(b: Builder, node: Node, items: Any) -> Any:
    _expect(items, list, tuple, str, Wire)
    return _holding(b, replace(items) if isinstance(items, Wire) else list(items), items)


def concatenate_lists(b: Builder, first: Any, second: Any) -> Any:
    for items in (first, second):
        _expect(items, list, Wire)
    if isinstance(first, list) and isinstance(second, list):
        bounded(len(first) + len(second))
        _check_nesting(b, first, second)
        return [*first, *second]
    if is_sequence(first):
        for item in members(b, second):
            first = b.op("SequenceInsert", first, item)
        return first
    like = Fact((first if isinstance(first, Wire) else second).dtype, (None,))
    return b.op("Concat", b.wire(first, like), b.wire(second, like), axis=0)


@aten("append", "extend", result=Sharing.AS_RETURNED)
def append(b: Builder, node: Node, items: Any, added: Any) -> Any:
    grown = concatenate_lists(b, items, [added] if node.op == "append" else added)
    return _holding(b, b.rebind(items, grown), added)


@aten("insert", result=Sharing.AS_RETURNED)
def insert(b: Builder, node: Node, items: Any, index: int, item: Any) -> Any:
    _check_nesting(b, items, [item])
    listed = members(b, items)
    listed.insert(index, item)
    return _holding(b, b.rebind(items, listed), item)


@aten("_set_item", result=Sharing.AS_RETURNED)
def set_item(b: Builder, node: Node, items: Any, index: Any, item: Any) -> Any:
    _check_nesting(b, items, [item])
    if isinstance(items, dict):
        if state(b).run_time_branches:
            raise CannotLower("it changes a dict inside a branch or a loop")
        return b.rebind(items, {**items, _key(index): item})
    index = size(b, index)
    if isinstance(items, list) and isinstance(index, int):
        item_at(b, items, index)
        changed: Any = list(items)
        changed[index] = item
    elif is_sequence(wire := b.wire(items)):
        place = b.op("Mod", index, b.op("SequenceLength", wire))
        changed = b.op("SequenceInsert", b.op("SequenceErase", wire, place), item, place)
    else:
        changed = b.op("ScatterElements", wire, [index], b.op("Reshape", tensor(b, item, wire.dtype), [1]))
    return _holding(b, b.rebind(items, changed), item)


@aten("pop", result=Sharing.AS_RETURNED)
def pop(b: Builder, node: Node, items: Any, index: int = -1) -> tuple[Any]:
    item = item_at(b, items, index)
    if is_sequence(items):
        b.rebind(items, b.op("SequenceErase", items, index))
    else:
        listed = members(b, items)
        del listed[index]
        b.rebind(items, listed)
    return (item,)


@aten("reverse", "clear", result=Sharing.AS_RETURNED)
def rearrange(b: Builder, node: Node, items: Any) -> Any:
    return b.rebind(items, members(b, items)[::-1] if node.op == "reverse" else [])


@aten("keys", "values", result=Sharing.AS_RETURNED)
def dict_part(b: Builder, node: Node, mapping: Any) -> list[Any]:
    if not isinstance(mapping, dict):
        raise CannotLower("the dict's content is known only at run time")
    return list(mapping if node.op == "keys" else map(b.mutations.current, mapping.values()))


@aten("__contains__")
def contains(b: Builder, node: Node, items: Any, item: Any) -> Any:
    if isinstance(items, list) and is_number(item) and any(isinstance(part, Wire) for part in (item, *items)):
        matches = b.op("Equal", b.wire(items, Fact(tensor(b, item).dtype, (None,))), item)
        return b.cast(b.op("ReduceSum", b.cast(matches, "int64"), keepdims=0), "bool")
    _expect(items, *((str,) if isinstance(items, str) and isinstance(item, str) else (list, tuple, dict, Wire)))
    return _key(item) in (members(b, items) if isinstance(items, Wire) else items)


@aten("format", "str", "percentFormat", "prim::ToString")
def format_(b: Builder, node: Node, template: Any, *values: Any) -> Any:
    """Mostly the message of an exception. What is not known while lowering shows as `?`."""
    shown = [repr(value) if isinstance(value, int | float) else value for value in (template, *values)]
    first, *rest = [text[:200] if isinstance(text, str) else "?" for text in shown]
    pieces = first.split("{}")
    return "".join(piece + text for piece, text in zip(pieces, [*rest, *[""] * len(pieces)], strict=False))


@aten("list_with_default")
def list_with_default(b: Builder, node: Node, items: Any, defaults: Ignored) -> Any:
    """In a script no item can be None, so no default is ever used."""
    return items


@aten("__range_length")
def range_length(b: Builder, node: Node, low: Size, high: Size, step: int) -> Size:
    if step == 0:
        raise Malformed("its step is 0")
    if isinstance(low, int) and isinstance(high, int):
        return max(-((low - high) // step), 0)
    span = b.op("Sub", high, low) if step > 0 else b.op("Sub", low, high)
    return b.op("Max", b.op("Div", b.op("Add", span, abs(step) - 1), abs(step)), 0)


@aten("__derive_index")
def derive_index(b: Builder, node: Node, index: Size, start: Size, step: int) -> Size:
    offset = index * step if isinstance(index, int) else b.op("Mul", index, step)
    return offset + start if isinstance(offset, int) and isinstance(start, int) else b.op("Add", offset, start)
