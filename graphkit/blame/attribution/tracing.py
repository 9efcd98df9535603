"""What an exporter fixes as it traces: the branch that Python took, an argument, a table made of constants."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from graphkit.blame.attribution.sides import EXPORT, Sides, is_data
from graphkit.blame.evaluation import Evaluation, Slot, Step, steps_for
from graphkit.blame.explanation import Clue
from graphkit.blame.forms import Form, stored
from graphkit.blame.measures import error_between, is_numeric
from graphkit.blame.recognition import MOVING
from graphkit.blame.recording import PYTHON_READ, enclosing
from graphkit.ir import Value, Wiring
from graphkit.ir.traversal import ancestors
from graphkit.messages import listed, percentage

_BAKED = "forward reads a tensor's value into Python here, and tracing keeps the example's branch or number"
# Two layers that were initialised apart differ by 141%, and a stale one by less.
_ANOTHER_LAYER = 0.8


def baked_branch(sides: Sides) -> Iterator[Clue]:
    """Between the last sound value and these steps, a module around them looked at a tensor that follows the inputs."""
    site, wiring = sides.site, sides.site.pairing.old.program.wiring
    steps = sides.olds or site.old_steps or site.target.readers[:1]
    if not steps or _is_same_module(sides):
        return
    rows = {node: row for row, node in enumerate(wiring.main.order)}
    own = [rows[step.node] for step in steps if step.node]
    sound = (rows[slot.step.node] for slot in site.anchors.values() if slot.step.node)
    start = max((row for row in sound if row < min(own)), default=-1)
    for node in (node for node in reversed(wiring.main.order[start + 1 : max(own)]) if node.op == PYTHON_READ):
        calls = sides.recording.places[node.name]
        is_around = any(len(enclosing(calls, one)) == len(calls) for one in map(sides.calls, steps) if one)
        if is_around and _may_explain(sides, calls[-1].module, _inputs_behind(wiring, wiring.reads[node])):
            yield Clue(_BAKED, place=calls[-1])
            return


def _is_same_module(sides: Sides) -> bool:
    """Whether the export names the same modules here as those that ran, and none of them made a choice."""
    modules = {calls[-1].module for calls in map(sides.calls, sides.olds) if calls}
    stated = {place and place.module for place in (sides.stated_place(step, sides.olds) for step in sides.news)}
    reads = (node for node in sides.site.pairing.old.program.wiring.nodes() if node.op == PYTHON_READ)
    return bool(modules) and stated == modules and modules.isdisjoint(map(sides.recording.module, reads))


def _may_explain(sides: Sides, module: str, inputs: set[Value]) -> bool:
    """Whether `module`, by looking at those inputs, can have made the difference. Most such looks are mere checks."""
    if not inputs or (sides.old_weights and sides.new_weights and not sides.weights_agree):
        return bool(inputs) and _is_another_layer(sides)
    if any(sides.recording.module(step.node) == module for step in sides.olds):
        return True
    wiring, anchors = sides.site.pairing.old.program.wiring, sides.site.anchors.values()
    is_related = not inputs.isdisjoint(_inputs_behind(wiring, (slot.value for slot in anchors)))
    return is_related and bool(sides.lacking or sides.added)


def _is_another_layer(sides: Sides) -> bool:
    largest = max(sides.old_weights, key=lambda one: 0 if one.real is None else one.real.size)
    is_folded = any(step.op == "BatchNormalization" for step in sides.lacking)
    return sides.weight_error(largest) > _ANOTHER_LAYER and not is_folded


def _inputs_behind(wiring: Wiring, values: Iterable[Value | None]) -> set[Value]:
    start = list(filter(None, values))
    return {value for value in (*start, *ancestors(wiring, start)) if value.origin == "input"}


def baked_constant(sides: Sides) -> Iterator[Clue]:
    """An operand that the inputs' numbers do not reach, and that the export has otherwise."""
    site, module = sides.site, sides.recording.module
    arrays = [array for _, slot in _constants(site.steps) if is_numeric(array := sides.values[slot])]
    for step, slot in _constants(site.old_steps):
        if slot in site.anchors.values() or not is_numeric(want := sides.recorded[slot]):
            continue
        error = min((error_between(want, got).relative for got in arrays if got.size == want.size), default=np.inf)
        if error <= site.noise:
            continue
        if names := _dropped_arguments(slot, sides.recording.dropped):
            yield Clue(f"{EXPORT} has no input for {listed(names)}, and keeps the example's numbers", step)
        maker = _before_rearranging(slot).step
        is_foreign = module(maker.node) not in (None, module(step.node))
        if error < np.inf and want.size > 1 and is_foreign and not _is_read_elsewhere(sides, want):
            yield Clue(f"the constant that it computes is {percentage(error)} off in {EXPORT}", maker)


def _constants(steps: Iterable[Step]) -> list[tuple[Step, Slot]]:
    """Each with the step in which it meets the inputs' numbers."""
    return [(step, slot) for step in filter(is_data, steps) for slot in step.sources if not slot.is_data]


def _dropped_arguments(slot: Slot, dropped: set[str]) -> list[str]:
    origins = steps_for([slot], lambda _: False) if dropped else ()
    return [repr(step.node.name) for step in origins or () if step.node and step.node.name in dropped]


def _is_read_elsewhere(sides: Sides, table: np.ndarray) -> bool:
    """If another node of the export reads the right one, the fault is this reader's."""
    pairing, values = sides.site.pairing, Evaluation()
    read = (slot for _, slot in _constants(pairing.new.steps))
    alike = (slot for slot in dict.fromkeys(read) if _size(slot, pairing.forms) in (table.size, None))
    return any(error_between(table, values[slot]).relative <= sides.site.noise for slot in alike)


def _size(slot: Slot, forms: Mapping[Slot, Form]) -> int | None:
    """Where that is known without reading a weight."""
    if slot in forms:
        return forms[slot].size
    return tensor.size if (value := stored(slot).value) and (tensor := value.constant) else None


def _before_rearranging(slot: Slot) -> Slot:
    """An embedding's Gather is work of its own."""
    while slot.step.op in MOVING - {"Gather"} and slot.step.sources:
        slot = slot.step.sources[0]
    return slot
