"""Values that are read or returned, and that nothing defines."""

from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.ir import Node, Value
from graphkit.ir.ordering import grouped
from graphkit.messages import NameIndex, did_you_mean, listed
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, dialect_free_check

UNDEFINED = code("undefined-value", "A value is read or returned that nothing defines.")

_MAX_ADVICE = 100


@dialect_free_check
def undefined_values(analysis: Analysis) -> Iterator[Finding]:
    missing = grouped(analysis.wiring.undefined, lambda value: value.name)
    if not missing:
        return
    defined = {value.name: value for value in analysis.wiring.values() if value.origin != "undefined"}
    unused = [name for name, value in defined.items() if not value.is_used]
    indexes = NameIndex(unused), NameIndex(defined)
    for number, (name, values) in enumerate(missing.items()):
        if name in defined:
            home = defined[name].scope.path or "the main graph"
            advice = f"; it exists only in {home}, which cannot be seen from there"
        else:
            advice = _suggestion(name, indexes, unused) if number < _MAX_ADVICE else ""
        users, nodes = _users(values)
        message = f"{users} {name!r}, which no input, initializer or node defines{advice}"
        yield finding(UNDEFINED, message, *nodes, values=[name])


def _users(values: list[Value]) -> tuple[str, list[Node]]:
    """The start of a sentence about what uses the values, and the nodes that it concerns."""
    if nodes := list(dict.fromkeys(node for value in values for node in value.consumers)):
        return f"{listed((node.label for node in nodes), limit=3)} read{'s' if len(nodes) == 1 else ''}", nodes
    owners = [value.scope.owner for value in values if value.scope.owner]
    return f"{values[0].scope.path or 'the model'} returns", owners


def _suggestion(name: str, indexes: tuple[NameIndex, ...], unused: list[str]) -> str:
    for index in indexes:
        if advice := did_you_mean(name, index.around(name)):
            return advice
    return f"; nothing uses {listed(map(repr, unused))}, which may be what was meant" if 0 < len(unused) <= 3 else ""
