"""What tracing assumed of the inputs' sizes, beyond their ranges, as in `L['x'].size()[0] % 4 == 0`.

The graph holds no trace of the `if` that made a guard, so at other sizes it computes the wrong branch.
"""

import ast
import operator
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from graphkit.formats.export.program import Program
from graphkit.formats.export.stated_types import parse_expression, parse_size
from graphkit.ir import Dim, Expr, Fact, dims

_SIZE = re.compile(r"\bL((?:\[(?:'[^']++'|\d{1,6})\]|\.(?!size\()\w++)++)\.size\(\)\[(\d{1,3})\]")
_LONGEST = 2000
_SIGNS = {
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}


class Guard(NamedTuple):
    """One guard at the sizes that the inputs now have. `holds` is None while it depends on open sizes."""

    condition: tuple[Dim, str, Dim]
    holds: bool | None
    inputs: tuple[str, ...]
    stated: str


def by_input_names(program: Program) -> tuple[str, ...]:
    """torch names a tensor by its place among forward's arguments. A guard on one that is not certain is dropped."""
    roles = program.input_roles
    inputs = [name for name in program.body.inputs if name not in roles or roles[name].kind == "user_input"]

    def input_at(path: str) -> str | None:
        keys = re.findall(r"\w+", path)
        if len(keys) == 2 and keys[0] == "flat_args" and keys[1].isdecimal():  # A strict export.
            return next(iter(inputs[int(keys[1]) :]), None)
        name = "_".join(keys).lower()
        return name if name in inputs and f"{name}_1" not in inputs else None  # `x_1` may be `X`.

    guards = (guard for guard in program.guards if len(guard) <= _LONGEST)
    return tuple(
        _SIZE.sub(lambda size: f"L['{input_at(size[1])}'].size()[{size[2]}]", guard)
        for guard in guards
        if all(input_at(path) for path, _ in _SIZE.findall(guard))
    )


def with_input_renamed(guards: Iterable[str], old: str, new: str) -> tuple[str, ...]:
    return tuple(guard.replace(f"L['{old}']", f"L[{new!r}]") for guard in guards)


def guards_at(guards: Iterable[str], inputs: Mapping[str, Fact]) -> Iterator[Guard]:
    """Those that compare sizes in integer arithmetic, and that no range states already."""
    for guard in guards:
        if (found := _guard_at(guard, inputs)) is not None:
            yield found


def _guard_at(guard: str, inputs: Mapping[str, Fact]) -> Guard | None:
    axes = [(path[2:-2], int(axis)) for path, axis in _SIZE.findall(guard)]
    sizes: dict[str, int | Expr] = {}
    for name, axis in axes:
        shape = (inputs[name].shape or ()) if name in inputs else ()
        if axis >= len(shape) or (size := shape[axis]) is None:
            return None
        sizes[f"size{len(sizes)}"] = size
    names = iter(sizes)
    match parse_expression(_SIZE.sub(lambda _: next(names), guard)):
        case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _SIGNS:
            sign, compare = _SIGNS[type(op)]
        case _:
            return None
    if sign not in ("==", "!=") and {type(left), type(right)} == {ast.Name, ast.Constant}:
        return None
    first, second = _side(left, sizes), _side(right, sizes)
    if (gap := dims.sub(first, second)) is None:
        return None
    stated = _SIZE.sub(lambda size: f"{size[1][2:-2]}.shape[{size[2]}]", guard)
    holds = compare(gap, 0) if isinstance(gap, int) else None
    return Guard((first, sign, second), holds, tuple(dict(axes)), stated)


def _side(tree: ast.expr, sizes: Mapping[str, int | Expr]) -> Dim:
    try:
        size = parse_size(ast.unparse(tree))
    except RecursionError:
        return None
    return None if isinstance(size, Expr) and not size.names <= sizes.keys() else dims.evaluated(size, sizes)
