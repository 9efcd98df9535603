"""An analysis with numbers for its named sizes: those that a user supposes, or those that a run saw."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.engine import analyze
from graphkit.infer.fact_sizes import map_sizes
from graphkit.infer.requirements import requirements
from graphkit.infer.size_labels import labels_without_modules, named_sizes, with_facts, with_labels
from graphkit.infer.what_if import supposing
from graphkit.ir import Dim, Expr, Fact, Shape, Value, symbol
from graphkit.ir.dims import evaluated
from graphkit.messages import did_you_mean, listed


def with_sizes(analysis: Analysis, sizes: Mapping[str, int] | None) -> Analysis:
    """The same nodes and values at these sizes, each given by its label or its name."""
    numbers = {} if sizes is None else read_sizes(analysis, sizes)
    if not numbers:
        return analysis
    needed = requirements(analysis)
    if refusal := needed.refusal({name: numbers[name] for name in needed.names if name in numbers}):
        raise GraphkitError(refusal)
    supposed = _inferred_again(analysis, numbers)
    for name, number in _implied(analysis, supposed).items():
        if numbers.setdefault(name, number) != number:
            label = named_sizes(analysis)[name].label
            raise GraphkitError(f"{label} cannot be {numbers[name]}: the other sizes make it {number}")
    facts = _substituted(analysis, numbers)
    for value, fact in supposed.items():
        facts[value] = _overlaid(facts.get(value, fact), _at(fact, numbers).shape)
    return with_facts(analysis, facts)


def with_shapes(analysis: Analysis, sizes: Mapping[str, int], shapes: Mapping[Value, Shape | None]) -> Analysis:
    """As a run saw it. Its shapes also fill in the sizes that have no name."""
    facts = _substituted(analysis, read_sizes(analysis, sizes))
    for value, shape in shapes.items():
        facts[value] = _overlaid(facts.get(value, Fact()), shape)
    return with_facts(analysis, facts)


def sizes_in(analysis: Analysis, shapes: Mapping[Value, Shape]) -> dict[str, int]:
    """The number that each named size has in these shapes, if it has only one."""
    seen: dict[str, set[Dim]] = defaultdict(set)
    for value, shape in shapes.items():
        fact = analysis.fact(value)
        for size, number in zip(fact.shape or (), shape, strict=False) if fact.rank == len(shape) else ():
            if isinstance(size, Expr) and str(size) in analysis.origins:
                seen[str(size)].add(number)
    return {name: number for name, (number, *others) in seen.items() if isinstance(number, int) and not others}


def read_sizes(analysis: Analysis, sizes: Mapping[str, int]) -> dict[str, int]:
    """A user's sizes, by the names in the facts."""
    if not isinstance(sizes, Mapping):
        raise GraphkitError(f"sizes= takes a mapping from a size's name to a number, not a {type(sizes).__name__}")
    names = {size.label: name for name, size in named_sizes(analysis).items()}
    numbers: dict[str, int] = {}
    for key, number in sizes.items():
        name = names.get(key) or str(symbol(str(key)))
        if name not in analysis.origins and (name := labels_without_modules(analysis).get(key, "")) == "":
            known = f"; the named sizes are {listed(names)}" if names else "; the model has no named sizes"
            raise GraphkitError(f"there is no size {key!r}{did_you_mean(str(key), [*names, *names.values()]) or known}")
        if isinstance(number, bool) or not isinstance(number, Integral) or not 0 <= int(number) < 2**63:
            raise GraphkitError(f"the size {key!r} must be a whole number, 0 or more, not {number!r}")
        if numbers.setdefault(name, int(number)) != number:
            raise GraphkitError(f"the size {key!r} is given twice, as {numbers[name]} and as {number}")
    return numbers


def _at(fact: Fact, numbers: Mapping[str, int]) -> Fact:
    fact = map_sizes(fact, lambda size: evaluated(size, numbers))
    if any(isinstance(size, int) and size < 0 for size in fact.shape or ()):
        shape = tuple(None if isinstance(size, int) and size < 0 else size for size in fact.shape or ())
        return replace(fact, shape=shape, items=None)
    return fact


def _substituted(analysis: Analysis, numbers: Mapping[str, int]) -> dict[Value, Fact]:
    distinct = {fact: _at(fact, numbers) for fact in set(analysis.facts.values())}
    return {value: distinct[fact] for value, fact in analysis.facts.items()}


def _overlaid(fact: Fact, shape: Shape | None) -> Fact:
    """With the numbers in `shape`."""
    if shape is None or shape == fact.shape or fact.container:
        return fact
    own = fact.shape if fact.shape is not None and len(fact.shape) == len(shape) else (None,) * len(shape)
    return Fact(fact.dtype, tuple(new if isinstance(new, int) else old for old, new in zip(own, shape, strict=True)))


def _inferred_again(analysis: Analysis, numbers: Mapping[str, int]) -> dict[Value, Fact]:
    """Numbers for the inputs' sizes settle more than substitution does, such as a size that a float scales."""
    main = analysis.wiring.main
    inputs = {value: _input_at(analysis, value, numbers) for value in main.inputs}
    if all(fact == analysis.fact(value) for value, fact in inputs.items()):
        return {}
    if analysis.document.is_onnx:
        other = supposing(analysis, inputs)
    else:
        ports = tuple(replace(main.graph.inputs[value.position], type=fact) for value, fact in inputs.items())
        other = analyze(replace(analysis.document, graph=replace(main.graph, inputs=ports)))
    faulty = {conflict.node for conflict in analysis.conflicts}
    for conflict in other.conflicts:
        # A branch may be one that these sizes do not take.
        is_reached = conflict.node is not None and other.wiring.scope_of[conflict.node] is other.wiring.main
        if is_reached and conflict.severity == "error" and conflict.node not in faulty:
            raise GraphkitError(f"the model cannot run at these sizes: {with_labels(analysis, conflict.message)}")
    return dict(zip(analysis.wiring.values(), map(other.fact, other.wiring.values()), strict=True))


def _input_at(analysis: Analysis, value: Value, numbers: Mapping[str, int]) -> Fact:
    """Exporters write "past + 1" for what is past + sequence, so a number for the formula itself comes first."""
    declared = value.scope.graph.inputs[value.position].type.shape
    given = declared and tuple(numbers.get(str(size)) if isinstance(size, Expr) else None for size in declared)
    fact = _at(analysis.fact(value), numbers)
    return _overlaid(fact, given) if any(size is not None for size in given or ()) else fact


def _implied(analysis: Analysis, supposed: Mapping[Value, Fact]) -> dict[str, int]:
    """The computed sizes that turn out to follow from the inputs'."""
    implied: dict[str, Dim] = {}
    for name, size in named_sizes(analysis).items():
        for value in filter(None, analysis.wiring.writes[size.node] if size.node else ()):
            if value in supposed and str(analysis.fact(value).size(size.axis)) == name:
                implied[name] = supposed[value].size(size.axis)
    return {name: number for name, number in implied.items() if isinstance(number, int)}
