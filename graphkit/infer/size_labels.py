"""Short labels for the sizes that only a run can tell, and where each named size comes from.

A label is made of its node's module and name, so edits elsewhere leave it alone. Facts keep the names that `symbols`
gives.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from graphkit.infer.analysis import Analysis, Origin
from graphkit.infer.fact_sizes import symbols_in
from graphkit.ir import Fact, Node, Value
from graphkit.ir.dims import is_identifier
from graphkit.ir.modules import module_path, path_in_name
from graphkit.ir.traversal import ancestors
from graphkit.messages import listed
from graphkit.ops.traits import is_random, is_shape_result

_PathOf: TypeAlias = Callable[[Node], str | None]

_MAX_WORD = 14
_WORDS = {"NonMaxSuppression": "nms", "If": "branch", "ConstantOfShape": "fill", "Upsample": "resize"}
_UNQUOTED_NAME = re.compile(r"(?<![\w'\"/.])\w+")
_NUMBER = re.compile(r"(?:^|[_.])(\d{1,6})$")
# What the size is, with the operands' names by position; and the operands whose contents decide it.
_MEANINGS = {
    "Range": ("the length of the range from {0} to {1}", slice(None)),
    "NonZero": ("the number of non-zero elements in {0}", slice(None)),
    "NonMaxSuppression": ("the number of the boxes {0} that are kept", slice(None)),
    "Compress": ("the number of true elements in {1}", slice(1, 2)),
    "Unique": ("the number of distinct elements in {0}", slice(None)),
    "TopK": ("the count {1}", slice(1, 2)),
    "Reshape": ("a size in the target shape {1}", slice(1, 2)),
    "Expand": ("a size in the target shape {1}", slice(1, 2)),
    "ConstantOfShape": ("a size in the shape {0}", slice(None)),
    "Slice": ("the length of the slice from {1} to {2}", slice(1, None)),
    "Pad": ("the size of {0} once it is padded by {1}", slice(1, 2)),
    "Tile": ("the size of {0} once it is repeated {1} times", slice(1, 2)),
    "Resize": ("the size that {0} is resized to", slice(1, None)),
    "Upsample": ("the size that {0} is resized to", slice(1, None)),
    "Split": ("the length of a part, as {1} gives it", slice(1, 2)),
    "OneHot": ("the depth {1}", slice(1, 2)),
    "If": ("whatever the branch that {0} chooses gives", slice(None)),
    "Loop": ("whatever the loop's trips give", slice(None)),
}


@dataclass(frozen=True, slots=True)
class NamedSize:
    """`name` is how facts spell it. It first stands on `axis` of `value`, which is an input if there is no `node`."""

    name: str
    label: str
    node: Node | None
    value: str
    axis: int


def named_sizes(analysis: Analysis) -> dict[str, NamedSize]:
    """Each symbol in the facts, by its name, the inputs' first. An input's size is its own label."""
    if _find_sizes not in analysis.cache:
        analysis.cache[_find_sizes] = _find_sizes(analysis)
    sizes: dict[str, NamedSize] = analysis.cache[_find_sizes]
    return sizes


def with_facts(analysis: Analysis, facts: dict[Value, Fact]) -> Analysis:
    """For facts in which some sizes have numbers. All keep their labels, though fewer are left to tell apart."""
    changed = Analysis(analysis.document, analysis.wiring, facts, analysis.conflicts, analysis.origins)
    changed.cache[_find_sizes] = named_sizes(analysis)
    return changed


def _find_sizes(analysis: Analysis) -> dict[str, NamedSize]:
    origins = analysis.origins
    has_computed = any(origin.node is not None for origin in origins.values())
    facts = analysis.facts.values() if has_computed else map(analysis.fact, analysis.wiring.main.inputs)
    used = {name for fact in {id(fact): fact for fact in facts}.values() for name in symbols_in(fact)}
    origins = {name: origin for name, origin in origins.items() if name in used}
    labels = dict(_labels(origins, module_path))
    uses = Counter([*labels.values(), *analysis.origins])
    labels = {name: label for name, label in labels.items() if uses[label] == 1 and is_identifier(label)}
    return {name: NamedSize(name, labels.get(name, name), at.node, at.value, at.axis) for name, at in origins.items()}


def labels_without_modules(analysis: Analysis) -> dict[str, str]:
    """Each size's name by the label that it has when only nodes' names are read. Programs may hold these."""
    origins = {name: analysis.origins[name] for name in named_sizes(analysis)}
    return {label: name for name, label in _labels(origins, path_in_name)}


def with_labels(analysis: Analysis, shown: object) -> str:
    """A fact, a size or a message as text, with labels in place of the names."""
    text, sizes = str(shown), named_sizes(analysis)
    return _UNQUOTED_NAME.sub(lambda word: sizes[word[0]].label if word[0] in sizes else word[0], text)


def _labels(origins: dict[str, Origin], path_of: _PathOf) -> Iterator[tuple[str, str]]:
    by_node: dict[Node, dict[str, Origin]] = defaultdict(dict)
    for name, origin in origins.items():
        if origin.node is not None:
            by_node[origin.node][name] = origin
    for node, stem in _stems(list(by_node), path_of).items():
        values = list(dict.fromkeys(origin.value for origin in by_node[node].values()))
        axes = Counter(origin.value for origin in by_node[node].values())
        for name, origin in by_node[node].items():
            which = "" if len(values) == 1 else f"_{_port(node, origin.value)}"
            yield name, stem + which + (f"_dim{origin.axis}" if axes[origin.value] > 1 else "")


def _port(node: Node, value: str) -> str:
    """A value that is no output is an input of the node's body."""
    return f"out{node.outputs.index(value)}" if value in node.outputs else _word(value)


def _stems(nodes: list[Node], path_of: _PathOf) -> dict[Node, str]:
    """Nodes that would share a stem name one more module, and failing that are numbered."""
    stems = {node: _stem(node, path_of(node), 1) for node in nodes}
    for depth in (2, 3):
        uses = Counter(stems.values())
        stems = {node: _stem(node, path_of(node), depth) if uses[stem] > 1 else stem for node, stem in stems.items()}
    uses, seen = Counter(stems.values()), Counter[str]()
    for node, stem in stems.items():
        if uses[stem] > 1:
            seen[stem] += 1
            stems[node] = f"{stem}{'_' * stem[-1].isdigit()}{seen[stem]}"
    return stems


def _stem(node: Node, path: str | None, depth: int) -> str:
    """Like "rpn_nonzero_1" for /net/rpn/NonZero_1."""
    modules = [_word(level) for level in (path or "").split("/")[-depth:]]
    number = _NUMBER.search(re.sub(r"_output_\d+$", "", node.handle))
    op = _WORDS.get(node.op) or _word(node.op) or "size"
    return "_".join(filter(None, [*modules, op, number and number[1]])).lstrip("0123456789_")


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9_]", "", text.lower())[:_MAX_WORD].strip("_")


def origin_sentence(analysis: Analysis, size: NamedSize) -> str:
    """What the size is, and what decides it."""
    node, place = size.node, f"axis {size.axis} of {size.value!r}"
    if node is None:
        return f"Axis {size.axis} of the input {size.value!r}."
    if size.value not in node.outputs:
        return f"The size of {place} in the body of {node.label}. It may change from one trip to the next."
    operands = analysis.wiring.reads[node]
    template, deciding = _MEANINGS.get("" if node.domain else node.op, ("", slice(None)))
    names = [_operand_text(analysis, value) for value in operands] + ["its default"] * 3
    meaning = template.format(*names) or f"the size of {place}"
    causes = [*operands[deciding], *analysis.wiring.needs(node)[len(list(filter(None, operands))) :]]
    return f"In {node.label}, {meaning}.{_dependence(analysis, causes, size.name)}"


def _operand_text(analysis: Analysis, value: Value | None) -> str:
    if value is None:
        return "its default"
    items = analysis.fact(value).items or ()
    return with_labels(analysis, items[0]) if len(items) == 1 and _is_known(analysis, value) else repr(value.name)


def _is_known(analysis: Analysis, value: Value) -> bool:
    fact = analysis.fact(value)
    return not fact.container and fact.items is not None and None not in fact.items


def _dependence(analysis: Analysis, causes: list[Value | None], own: str) -> str:
    """A sentence on the inputs whose contents reach these values; failing those, the sizes that do."""
    is_known = partial(_is_known, analysis)
    reached = ancestors(analysis.wiring, causes, stop=lambda one: is_known(one) or is_shape_result(one), deep=True)
    inputs = [value for value in analysis.wiring.main.inputs if value in reached and value.tensor is None]
    sources = [f"the contents of {listed(repr(value.name) for value in inputs)}"] if inputs else []
    if any(is_random(node, analysis.inputs(node)) for value in reached if (node := value.producer)):
        sources.append("random numbers")
    if sources:
        return f" It depends on {', and on '.join(sources)}."
    names = {name for value in filter(is_known, reached) for name in symbols_in(analysis.fact(value))} - {own}
    labels = [size.label for name, size in named_sizes(analysis).items() if name in names]
    return f" It depends on {listed(labels)}." if labels else ""
