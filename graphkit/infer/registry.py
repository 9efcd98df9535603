"""Where shape rules are declared."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from graphkit.errors import GraphkitError
from graphkit.infer.call import ABSENT, Call, ShapeConflict
from graphkit.ir import Dim, Expr, Fact, dtypes, symbol

Result: TypeAlias = Fact | Sequence[Fact]
RuleFunction = TypeVar("RuleFunction", bound=Callable[..., Result])


@dataclass(frozen=True, slots=True, eq=False)
class ShapeRule:
    """`arity` counts the named operands. A `data_dependent` operator's unknown sizes always get fresh names."""

    function: Callable[..., Result]
    arity: int
    variadic: bool
    data_dependent: bool = False
    unstated_from: int | None = None

    def apply(self, call: Call) -> Result:
        if self.unstated_from is not None:
            call.leave_open(self.unstated_from)
        operands = call.inputs
        if (missing := self.arity - len(operands)) > 0:
            operands = [*operands, *[ABSENT] * missing]
        elif missing and not self.variadic:
            operands = operands[: self.arity]
        return self.function(call, *operands)


RULES: dict[tuple[str, str], ShapeRule] = {}
USER_RULES: dict[tuple[str, str], Callable[..., Result]] = {}


def rule(
    *ops: str, domain: str = "", data_dependent: bool = False, unstated_from: int | None = None
) -> Callable[[RuleFunction], RuleFunction]:
    """Declares `function(call, *operands)`. Omitted operands are ABSENT; outputs that it leaves out are unknown.

    With `unstated_from`, the rule does not state all that the operator needs of the sizes from that axis on.
    """

    def register(function: RuleFunction) -> RuleFunction:
        code = function.__code__
        entry = ShapeRule(
            function, code.co_argcount - 1, bool(code.co_flags & inspect.CO_VARARGS), data_dependent, unstated_from
        )
        RULES.update({(domain, op): entry for op in ops})
        return function

    return register


def shape_rule(*ops: str, domain: str = "") -> Callable[[RuleFunction], RuleFunction]:
    """Teaches inference an operator: `function(node, *facts)` returns a Fact, or one for each output.

    An omitted operand is None. The rule raises ShapeConflict when the operands provably do not fit. It applies to
    models opened or changed afterwards, and replaces any earlier rule for the operator.
    """
    if not ops or not all(isinstance(op, str) for op in ops):
        raise GraphkitError('shape_rule takes operator names, as in @shape_rule("MyOp", domain="com.example")')

    def register(function: RuleFunction) -> RuleFunction:
        def adapted(call: Call, *operands: Fact) -> Result:
            try:
                result = function(call.node, *(None if fact is ABSENT else fact for fact in operands))
                return [_checked(fact) for fact in ([result] if isinstance(result, Fact) else result)]
            except ShapeConflict as conflict:
                raise call.refuse("shape-mismatch", str(conflict), *range(len(operands))) from conflict
            except Exception as error:
                if any(fact is not ABSENT and (fact.shape is None or None in fact.shape) for fact in operands):
                    return ()  # A rule need not provide for operands that an earlier fault left unknown.
                raise GraphkitError(f"the shape rule for {call.node.label} failed: {error!r}") from error

        rule(*ops, domain="" if domain == "ai.onnx" else domain, unstated_from=0)(adapted)
        USER_RULES.update({(domain, op): function for op in ops})
        return function

    return register


def _checked(fact: Fact) -> Fact:
    if fact.dtype is not None and fact.dtype not in dtypes.ALL:
        raise ValueError(f"{fact.dtype!r} is not the name of a dtype")
    shape = None if fact.shape is None else tuple(map(_checked_size, fact.shape))
    return Fact(fact.dtype, shape, fact.items, fact.container, fact.members)


def _checked_size(size: object) -> Dim:
    if size is None or isinstance(size, Expr):
        return size
    if isinstance(size, str):
        return symbol(size)
    if isinstance(size, int | np.integer):
        return int(size)
    raise ValueError(f"{size!r} is not a size")
