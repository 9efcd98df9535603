"""The least and greatest number of a value that has too many for inference to follow, such as 600 positions."""

from graphkit.infer.analysis import Analysis, Memo
from graphkit.infer.call import scalar_of
from graphkit.infer.constants import is_overridable, small_array
from graphkit.ir import Node, Tensor, Value, dtypes
from graphkit.ops.traits import REARRANGING

_MAX_READ_BYTES = 2**20
_MAX_STEPS = 8
_EXTREMES = Memo[Tensor, tuple[float, ...]]()


def extremes(analysis: Analysis, value: Value | None, steps: int = _MAX_STEPS) -> tuple[float, ...]:
    """Two numbers that the value holds in every run where it is not empty, or none."""
    fact = analysis.fact(value)
    if value is None or not steps or 0 in (fact.shape or ()):
        return ()
    if numbers := [item for item in fact.items or () if isinstance(item, int | float)]:
        return min(numbers), max(numbers)
    if not dtypes.is_integer(fact.dtype):
        return ()
    if (tensor := value.constant) is None or is_overridable(value, analysis.document.ir_version):
        return () if value.producer is None or value.producer.domain else _computed(analysis, value.producer, steps - 1)
    known = _EXTREMES.of(analysis)
    if tensor not in known and (stored := small_array(tensor, _MAX_READ_BYTES)) is not None and stored.size:
        known[tensor] = int(stored.min()), int(stored.max())
    return known.get(tensor, ())


def _computed(analysis: Analysis, node: Node, steps: int) -> tuple[float, ...]:
    reads, facts = analysis.wiring.reads[node], analysis.inputs(node)
    scalars = [scalar_of(fact) for fact in facts]
    if node.op == "Range" and [type(item) for item in scalars] == [int] * 3 and scalars[2]:
        numbers = range(*scalars)
        return (numbers[0], numbers[-1]) if numbers else ()
    if reads and (node.op in REARRANGING or (node.op == "Cast" and _is_exact(analysis, node))):
        return extremes(analysis, reads[0], steps)
    if node.op in ("Add", "Sub") and len(reads) == 2:
        if type(scalars[1]) is int:
            shift = scalars[1] if node.op == "Add" else -scalars[1]
            return tuple(number + shift for number in extremes(analysis, reads[0], steps))
        if type(scalars[0]) is int and node.op == "Add":
            return tuple(number + scalars[0] for number in extremes(analysis, reads[1], steps))
    return ()


def _is_exact(analysis: Analysis, cast: Node) -> bool:
    return all(fact.dtype in ("int32", "int64") for fact in (*analysis.inputs(cast), *analysis.outputs(cast)))
