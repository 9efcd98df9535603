"""What an exporter fixes as it traces: the branch that Python took, an argument, a table made of constants."""

from collections.abc import Iterator, Mapping

import numpy as np

from graphkit.blame.attribution.sides import EXPORT, Sides, is_data
from graphkit.blame.evaluation import Evaluation, Slot, steps_for
from graphkit.blame.explanation import Clue, leading_step
from graphkit.blame.forms import Form
from graphkit.blame.measures import error_between, is_numeric
from graphkit.blame.recognition import MOVING
from graphkit.blame.recording import PYTHON_READ, enclosing
from graphkit.ir.traversal import ancestors
from graphkit.messages import listed, percentage

_BAKED = "forward reads a tensor's value into Python here, and tracing keeps the example's branch or number"
# Two layers that were initialised apart differ by 141%, and a stale one by less.
_ANOTHER_LAYER = 0.8


def baked_branch(sides: Sides) -> Iterator[Clue]:
    """Between the last sound value and these steps, a module around them looked at a tensor that follows the inputs."""
    site, wiring = sides.site, sides.site.pairing.old.program.wiring
    steps = site.old_steps or site.target.readers[:1]
    if not steps or _is_same_module(sides) or not _is_other_code(sides):
        return
    order = wiring.main.order
    rows = {node: row for row, node in enumerate(order)}
    start = max((rows[slot.step.node] for slot in site.anchors.values() if slot.step.node), default=-1)
    end = max(rows[step.node] for step in steps if step.node)
    for node in (node for node in reversed(order[start + 1 : end]) if node.op == PYTHON_READ):
        calls = sides.recording.places[node.name]
        if any(len(enclosing(calls, own)) == len(calls) for own in map(sides.calls, steps) if own) and any(
            value.origin == "input" for value in ancestors(wiring, filter(None, wiring.reads[node]))
        ):
            yield Clue(_BAKED, place=calls[-1])
            return


def _is_same_module(sides: Sides) -> bool:
    """Whether the export names the same modules here as those that ran, and none of them made a choice."""
    modules = {calls[-1].module for calls in map(sides.calls, sides.olds) if calls}
    old = leading_step(sides.olds)
    stated = {place and place.module for place in (sides.stated_place(step, [old]) for step in sides.news if old)}
    reads = (node for node in sides.site.pairing.old.program.wiring.nodes() if node.op == PYTHON_READ)
    return bool(modules) and stated == modules and modules.isdisjoint(map(sides.recording.module, reads))


def _is_other_code(sides: Sides) -> bool:
    """Whether the export has other operators or numbers here, or weights that are unrelated to the module's."""
    if not (sides.old_weights and sides.new_weights):
        return True
    if sides.weights_agree:
        return bool(sides.lacking or sides.added)
    largest = max(sides.old_weights, key=lambda one: np.size(one.real))
    return sides.weight_error(largest) > _ANOTHER_LAYER and not any(
        step.op == "BatchNormalization" for step in sides.olds
    )


def baked_constant(sides: Sides) -> Iterator[Clue]:
    """An operand that the inputs' numbers do not reach, and that the export has otherwise."""
    site, dropped = sides.site, sides.recording.dropped
    news = (slot for step in filter(is_data, site.steps) for slot in step.sources if not slot.is_data)
    arrays = [array for slot in dict.fromkeys(news) if is_numeric(array := sides.values[slot])]
    for step, slot in [(one, slot) for one in site.old_steps for slot in one.sources if not slot.is_data]:
        if slot in site.anchors.values() or not is_numeric(want := sides.recorded[slot]):
            continue
        errors = [error_between(want, got).relative for got in arrays if got.size == want.size]
        if min(errors, default=np.inf) <= site.noise:
            continue
        origins = (steps_for([slot], lambda _: False) or ()) if dropped else ()
        if names := [repr(one.node.name) for one in origins if one.node and one.node.name in dropped]:
            yield Clue(f"{EXPORT} has no input for {listed(names)}, and keeps the example's numbers", step)
        maker = _before_rearranging(slot).step
        is_foreign = sides.recording.module(maker.node) not in (None, sides.recording.module(step.node))
        if errors and want.size > 1 and is_foreign and not _is_read_elsewhere(sides, want):
            yield Clue(f"the constant that it computes is {percentage(min(errors))} off in {EXPORT}", maker)


def _is_read_elsewhere(sides: Sides, table: np.ndarray) -> bool:
    """If another node of the export reads the right one, the fault is this reader's."""
    pairing, values = sides.site.pairing, Evaluation()
    read = (slot for step in filter(is_data, pairing.new.steps) for slot in step.sources if not slot.is_data)
    alike = (slot for slot in dict.fromkeys(read) if _size(slot, pairing.forms) in (table.size, None))
    return any(error_between(table, values[slot]).relative <= sides.site.noise for slot in alike)


def _size(slot: Slot, forms: Mapping[Slot, Form]) -> int | None:
    """Where that is known without reading a weight."""
    if slot in forms:
        return forms[slot].size
    return tensor.size if slot.value and (tensor := slot.value.constant) else None


def _before_rearranging(slot: Slot) -> Slot:
    """An embedding's Gather is work of its own."""
    while slot.step.op in MOVING - {"Gather"} and slot.step.sources:
        slot = slot.step.sources[0]
    return slot
