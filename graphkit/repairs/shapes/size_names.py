"""One name declared for sizes that differ. The runtime takes values of one declared shape to fit one buffer."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial

from graphkit.infer.analysis import Analysis
from graphkit.ir import Dim, Expr, Scope, Shape, Value, dtypes
from graphkit.ir.dims import dim_param, provably_differ, substitute
from graphkit.ops.traits import RESHAPING
from graphkit.repairs.loading.view import load_view
from graphkit.repairs.queries import follows_inputs
from graphkit.repairs.shapes.declared_shapes import Declaration, declarations
from graphkit.rewrite.finding import Finding
from graphkit.rewrite.registry import code, define_pass, document_check

REUSED_NAME = code("reused-dim-name", "One name is declared for sizes that differ, such as T for past + T.")
SEPARATE_NAMES = define_pass(
    "separate_dim_names", "Declares the true size wherever a dimension's name is used for another size than its own."
)

# Sizes that agree at one of these may agree wherever the model is meant to run: 2*(H//2) and H, or min(N, 512) and N.
_SAMPLE_SIZES = (2, 3, 64, 720720 * 2**10)
# As the last consumer of its first operand, such a node writes into that operand's buffer.
_IN_PLACE = RESHAPING | {"Identity", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "Elu", "Clip", "Softmax", "LogSoftmax"}


@lru_cache(maxsize=4096)
def _differ(left: Dim, right: Dim) -> bool:
    """Sizes in unrelated names, such as `total` and `past + new`, may be equal in every valid run."""
    if not isinstance(left, Expr) or not isinstance(right, Expr) or left == right:
        return False
    if not (left.names <= right.names or right.names <= left.names):
        return False
    points = [dict.fromkeys(left.names | right.names, size) for size in _SAMPLE_SIZES]
    try:
        return all(substitute(left, point) != substitute(right, point) for point in points)
    except ZeroDivisionError:
        return False


def _misnamed(analysis: Analysis) -> Iterator[tuple[Declaration, Shape, Expr, str]]:
    """Each with its corrected shape, the first misused name, and what that is there.

    A name means the first size that it is declared for; the model's inputs come first.
    """
    meanings: dict[Expr, Expr] = {}
    for declaration in declarations(analysis):
        claimed, actual = declaration.shape, analysis.fact(declaration.value).shape
        if declaration.scope.function is not None or actual is None or len(actual) != len(claimed):
            continue
        wrong = {}
        for axis, (name, size) in enumerate(zip(claimed, actual, strict=True)):
            if not (isinstance(name, Expr) and isinstance(size, Expr)):
                continue
            if meanings.get(name) != size and follows_inputs(analysis, size):
                is_stale = follows_inputs(analysis, name) and provably_differ(name, size)
                if _differ(meanings.setdefault(name, size), size) and not is_stale:
                    meant = meanings[name]
                    wrong[axis] = name, f"{size}" if meant == name else f"{size} here and {meant} elsewhere"
        if wrong:
            shape = tuple(actual[axis] if axis in wrong else size for axis, size in enumerate(claimed))
            yield declaration, shape, *wrong[min(wrong)]


def _overwritten(analysis: Analysis, scope: Scope) -> Iterator[Value]:
    """The values of each pair in which the later would be given the free buffer of the earlier, and not fit it."""
    view, wiring = load_view(analysis), analysis.wiring
    unread: dict[Value | None, int] = {
        value: len(value.consumers) for value in scope.values if value.producer and not value.returned
    }
    free: dict[tuple[int, Shape], dict[Shape, Value]] = defaultdict(dict)

    def buffers(value: Value) -> dict[Shape, Value]:
        believed = view.fact(value)
        if believed.dtype is None or believed.shape is None or None in believed.shape or believed.container:
            return {}
        return free[dtypes.bits(believed.dtype), believed.shape]

    for node in scope.order:
        if node.op in _IN_PLACE and node.inputs and unread.get(wiring.reads[node][0]) == 1:
            continue
        for value in wiring.writes[node]:
            if value and value in unread and (shape := analysis.fact(value).shape):
                for other_shape, other in buffers(value).items():
                    if any(map(_differ, shape, other_shape)):
                        yield from (value, other)
        for value in wiring.needs(node):
            if value in unread:
                unread[value] -= 1
                if unread[value] == 0 and (shape := analysis.fact(value).shape):
                    buffers(value)[shape] = value


@document_check
def reused_dim_names(analysis: Analysis) -> Iterator[Finding]:
    misnamed = list(_misnamed(analysis))
    clashing = (value for scope in {one.scope for one, *_ in misnamed} for value in _overwritten(analysis, scope))
    harmful = {size for value in clashing for size in load_view(analysis).fact(value).shape or ()}
    for one, shape, name, actual in misnamed:
        objection = f", but its size {dim_param(name)!r} is {actual}"
        is_error = name in harmful and one.value is not None and bool(one.value.consumers)
        if is_error:
            objection += "; the runtime reuses a buffer of that shape, and fails when the sizes differ"
        found = one.finding(REUSED_NAME, objection, is_error)
        yield found.fixed_by(SEPARATE_NAMES, partial(one.with_shape, shape), one.remedy(shape))
