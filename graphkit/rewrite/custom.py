"""A user's own pass or check: one decorated function."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, get_args, overload

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import GraphEdit, Node, Patch, Severity
from graphkit.messages import listed
from graphkit.rewrite import registry
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.opsets.conversion import opset_at
from graphkit.rewrite.view import GraphView, inheriting

Replacement: TypeAlias = Node | Iterable[Node] | Patch | None
PassT = TypeVar("PassT", bound=Callable[..., Replacement])
CheckT = TypeVar("CheckT", bound=Callable[[Node, GraphView], str | None])


@overload
def graph_pass(rule: PassT, /) -> PassT: ...
@overload
def graph_pass(*ops: str) -> Callable[[PassT], PassT]: ...
def graph_pass(*ops: Any) -> Any:
    """Makes `rule(node, graph, **options)` a pass, named after the function and summed up by its docstring.

    The rule is called once for each node of the named operators (for every node if none is named), in subgraphs and
    functions too; `graph` is a GraphView. It returns None to leave the node alone, the node or nodes that replace it,
    or a Patch. Its further parameters are the pass's options. `fix()` never runs it.
    """

    def register(rule: PassT, ops: tuple[str, ...]) -> PassT:
        name, signature = rule.__name__, inspect.signature(rule)
        if name in registry.PASSES and registry.PASSES[name].built_in:
            raise GraphkitError(f"{name} is the name of a built-in pass; give the function another")

        def run(analysis: Analysis, /, **options: Any) -> Iterator[Patch]:
            for node, view in _views(analysis, ops):
                result = rule(node, view, **options)
                if result is not None and result is not node:
                    yield _patch(view, result, name)

        parameters = list(signature.parameters.values())[1:]
        run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        # Once only: a rule whose replacement matches it again would otherwise never end.
        registry.define_pass(name, _summary(rule), safe=False, run=run, repeats=False, built_in=False)
        return rule

    return _decorator("graph_pass", register, ops)


@overload
def graph_check(check: CheckT, /) -> CheckT: ...
@overload
def graph_check(*ops: str, severity: Severity = ..., fix: str | None = ...) -> Callable[[CheckT], CheckT]: ...
def graph_check(*ops: Any, severity: Severity = "warning", fix: str | None = None) -> Any:
    """Makes `check(node, graph)`, which returns a message or None, a source of findings in models opened afterwards.

    It is called as a pass's rule is. The finding's code is the function's name with dashes. `fix` names a pass.
    """
    if severity not in get_args(Severity):
        raise GraphkitError(f"a severity is {listed(map(repr, get_args(Severity)), 'or')}, not {severity!r}")
    if fix is not None and fix not in registry.PASSES:
        raise GraphkitError(f"fix= takes the name of a pass, and there is none called {fix!r}; define that first")

    def register(check: CheckT, ops: tuple[str, ...]) -> CheckT:
        code = check.__name__.replace("_", "-")
        if code in registry.CODES:
            raise GraphkitError(f"{code} is the code of a built-in finding; give the function another name")

        def findings(analysis: Analysis) -> Iterator[Finding]:
            for node, view in _views(analysis, ops):
                if message := _message(check, node, view):
                    yield replace(finding(code, message, node, severity=severity), fix=fix)

        findings.__name__ = check.__name__
        registry.USER_CHECKS[code] = findings
        return check

    return _decorator("graph_check", register, ops)


def _decorator(name: str, register: Callable[[Any, tuple[str, ...]], Any], ops: tuple[Any, ...]) -> Any:
    """Serves both `@name` and `@name("Op", ...)`."""
    if len(ops) == 1 and callable(ops[0]):
        return _decorator(name, register, ())(ops[0])
    if not all(isinstance(op, str) for op in ops):
        raise GraphkitError(f'{name} takes operator names, as in @{name}("Relu", "Tanh")')

    def decorate(function: Callable[..., Any]) -> Any:
        if len(inspect.signature(function).parameters) < 2:
            raise GraphkitError(
                f"{function.__name__} must take a node and the graph: def {function.__name__}(node, graph)"
            )
        return register(function, ops)

    return decorate


def _views(analysis: Analysis, ops: tuple[str, ...]) -> Iterator[tuple[Node, GraphView]]:
    for node in analysis.wiring.nodes():
        if not ops or node.op in ops:
            yield node, GraphView(analysis, node, None, opset_at(analysis, node))


def _summary(function: Callable[..., Any]) -> str:
    return " ".join((function.__doc__ or "").strip().split("\n\n")[0].split())


def _message(check: Callable[[Node, GraphView], object], node: Node, view: GraphView) -> str | None:
    try:
        message = check(node, view)
    except Exception as error:
        raise GraphkitError(f"at {node.label} it raised {type(error).__name__}: {error}") from error
    if message is not None and not isinstance(message, str):
        raise GraphkitError(f"for {node.label} it returned a {type(message).__name__}; return a message or None")
    return message


def _patch(view: GraphView, result: Replacement, pass_name: str) -> Patch:
    node, added = view.origin, [new for new, _ in view.emitted]
    nodes: list[Any]
    if isinstance(result, Patch):
        nodes = [one for old, new in (*result.replacements, *result.insertions) for one in (old, *new)]
    else:
        nodes = list(result) if isinstance(result, Iterable) and not isinstance(result, str) else [result]
    if strays := [item for item in nodes if not isinstance(item, Node)]:
        raise GraphkitError(
            f"{pass_name} returned a {type(strays[0]).__name__} for {node.label}; "
            "return a Node, a list of them, a Patch of Nodes or None"
        )
    if isinstance(result, Patch):
        return _with_added(view, result, added)
    return Patch.replace(node, *inheriting(node, [*added, *nodes]))


def _with_added(view: GraphView, patch: Patch, added: list[Node]) -> Patch:
    """Constants go first in the graph, and other new nodes before the view's node unless they need its outputs."""
    node, later = view.origin, set(view.origin.outputs)
    before, after = [], []
    for new in added:
        if not later.isdisjoint(filter(None, new.inputs)):
            later.update(new.outputs)
            after.append(new)
        elif new.inputs:
            before.append(new)
    if before:
        others = dict(patch.replacements)
        others[node] = (*before, *others.get(node, (node,)))
        patch = replace(patch, replacements=tuple(others.items()))
    constants = GraphEdit(first=[new for new in added if not new.inputs])
    return Patch.insert_after(node, *after) + patch + constants.on(view.analysis.wiring.scope_of[node].graph)
