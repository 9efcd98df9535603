"""Which rule lowers which operator."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from graphkit.formats import dialect_of, formats

RuleT = TypeVar("RuleT", bound=Callable[..., Any])


@dataclass(frozen=True, slots=True)
class LoweringRule:
    domain: str
    op: str
    function: Callable[..., Any]
    shapes_only: bool = False


_rules: dict[tuple[str, str], LoweringRule] = {}


def _is_built_in(function: Callable[..., Any]) -> bool:
    return function.__module__.startswith(f"{__package__}.")


def user_rules() -> list[LoweringRule]:
    return [rule for rule in _rules.values() if not _is_built_in(rule.function)]


def lowering(domain: str, *ops: str, shapes_only: bool = False) -> Callable[[RuleT], RuleT]:
    """Registers `rule(builder, node, *operands)` as the meaning of the operators, in place of any earlier rule.

    The rule returns its output, or a tuple of them. With `shapes_only` it may return Facts: the graph then gets its
    shapes and dtypes, but cannot be converted.
    """

    def register(function: RuleT) -> RuleT:
        if not _is_built_in(function):
            load_rules(domain)  # Or the built-in rule, loaded later, would replace this one.
        for op in ops:
            _rules[domain, op] = LoweringRule(domain, op, function, shapes_only)
        return function

    return register


def load_rules(domain: str) -> None:
    """Imports the rules that come with the domain's dialect."""
    if (dialect := dialect_of(domain)) and dialect.rules:
        _import_modules(dialect.rules)


@cache
def _import_modules(name: str) -> None:
    package = importlib.import_module(name)
    for module in pkgutil.iter_modules(getattr(package, "__path__", ())):
        importlib.import_module(f"{package.__name__}.{module.name}")


def find_rule(domain: str, op: str) -> LoweringRule | None:
    load_rules(domain)
    return _rules.get((domain, op))


def coverage() -> list[LoweringRule]:
    """Every rule, by domain and operator."""
    for format in formats():
        load_rules(format.dialect.domains[0])
    return [_rules[key] for key in sorted(_rules)]
