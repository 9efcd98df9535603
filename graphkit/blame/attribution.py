"""Which module a wrong part of an export belongs to, and why it is wrong, where the first model is a recording."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from graphkit.blame.evaluation import Slot, Step, steps_for
from graphkit.blame.explanation import Clue, Explainer, computing, leading_step
from graphkit.blame.forms import stored
from graphkit.blame.measures import error_between, is_discrete, is_numeric
from graphkit.blame.recognition import MOVING, UNRELATED
from graphkit.blame.recording import PYTHON_READ, WEIGHT, Place, Recording, enclosing
from graphkit.blame.sites import Site
from graphkit.blame.weights import Weight, weights
from graphkit.diff.matching import operator_family
from graphkit.ir import Node
from graphkit.ir.module_names import module_name
from graphkit.ir.modules import module_path
from graphkit.ir.traversal import ancestors
from graphkit.messages import listed, percentage

EXPORT = "the export"
_BAKED = "forward reads a tensor's value into Python here, and tracing keeps the example's branch or number"
# Exporters write these as several operators, so other operators in their place show nothing.
_COMPOSITE = ("normalization", "attention", "gelu", "swish", "mish", "gru", "lstm")


class Attribution(Explainer):
    """Each clue has the module's step to name, or the `place` if the fault lies between steps."""

    def __init__(self, site: Site, recording: Recording) -> None:
        super().__init__(site, EXPORT)
        self._recording = recording
        self._olds, self._news = computing(site.old_steps), computing(site.steps)
        self._old_weights = list(weights(site.old_steps, self._old.values))
        self._new_weights = list(weights(site.steps, self._values))

    def clues(self) -> Iterator[Clue]:
        yield from self._failure()
        yield from self._baked_branch()
        yield from self._folded_normalization()
        yield from self._changed_constant()
        yield from self._added_steps()
        step = self._unlike_step()
        for clue in (*super().clues(), Clue("")):
            yield clue if clue.step and self._calls(clue.step) else clue._replace(step=step)

    def _calls(self, step: Step) -> tuple[Place, ...]:
        return self._recording.places.get(step.node.name, ()) if step.node else ()

    def _failure(self) -> Iterator[Clue]:
        """No value after a node that fails is paired, so the part reaches to an output. Its start is at fault."""
        if failed := next((step for step in self._site.steps if step.failure), None):
            olds = [step for step in self._site.old_steps if self._calls(step)]
            akin = (step for step in olds if operator_family(step.op) == operator_family(failed.op))
            step = next(akin, olds[0] if olds else None)
            yield Clue(failed.failure, step, failed, self._stated_place(failed, [step] if step else []))

    def _baked_branch(self) -> Iterator[Clue]:
        """Just before these steps, Python looked at a tensor that they, or those in their place, depend on."""
        site, wiring = self._site, self._old.program.wiring
        if not self._is_other_code():
            return
        anchors = {slot.value for slot in site.anchors.values()}
        rows = {node: row for row, node in enumerate(wiring.main.order)}
        start = max((rows[value.producer] for value in anchors if value and value.producer), default=-1)
        last = site.target.step.node
        end = rows[last] if site.old_steps and last else start + 1
        around = [self._calls(step) for step in site.old_steps or site.target.readers]
        for node in reversed(wiring.main.order[start + 1 : end + (0 if site.old_steps else 8)]):
            calls = self._recording.places.get(node.name, ())
            if node.op == PYTHON_READ and any(len(enclosing(calls, own)) == len(calls) for own in around if own):
                sources = ancestors(wiring, filter(None, wiring.reads[node]))
                if any(value.origin == "input" for value in sources):
                    yield Clue(_BAKED, place=calls[-1])
                    return

    def _is_other_code(self) -> bool:
        """Whether the export has other operators or numbers here, or weights that are unrelated to the module's."""
        olds, news = (
            [one.real for one in side if one.real is not None and one.real.size > 1]
            for side in (self._old_weights, self._new_weights)
        )
        if not (olds and news):
            return True
        errors = [error_between(old, new).relative for old in olds for new in news]
        return min(errors) > 2 * UNRELATED or (
            max(map(self._weight_error, self._old_weights)) <= self._site.noise
            and bool(self._surplus(self._olds, self._news) or self._surplus(self._news, self._olds))
        )

    def _weight_error(self, old: Weight) -> float:
        if old.real is None:
            return 0
        parts = (part for new in self._new_weights for part in new.parts(old.real.size))
        return min((error_between(old.real, part).relative for part in parts), default=np.inf)

    def _folded_normalization(self) -> Iterator[Clue]:
        """A BatchNorm can only scale and shift each channel of the Conv that it was folded into."""
        ops = [step.op for step in self._olds]
        if ops[:2] != ["Conv", "BatchNormalization"] or any(step.op == "BatchNormalization" for step in self._news):
            return
        (conv, norm), folded = self._olds[:2], next((step for step in self._news if step.op == "Conv"), None)
        assert norm.node is not None
        kernel, *bias = (self._old.values[slot] for slot in conv.sources[1:])
        *affine, mean, variance = (
            (self._old.values[slot] for slot in norm.sources[1:]) if len(norm.sources) > 2 else (None, None)
        )
        got, *got_bias = [self._values[slot] for slot in folded.sources[1:]] if folded else [None]
        if (
            not all(map(is_numeric, (kernel, got, mean, variance, *bias, *affine, *got_bias)))
            or got.shape != kernel.shape
        ):
            return
        kernel, got = (one.astype(np.float32).reshape(len(one), -1) for one in (kernel, got))
        scale = (affine[0] if affine else 1) / np.sqrt(variance.astype(np.float32) + norm.node.attr("epsilon", 1e-5))
        shift = (sum(bias) - mean) * scale + sum(affine[1:])
        noise, want = self._site.noise, kernel * scale[:, None]
        error = error_between(want, got).relative
        is_shifted = error_between(shift, sum(got_bias, np.zeros_like(shift))).relative > noise
        factors = (want * got).sum(1) / np.maximum((want * want).sum(1), 1e-30)
        is_rescaled = error_between(want * factors[:, None], got).relative <= noise
        first, second = (repr(self._recording.module(step.node)) for step in (conv, norm))
        if error > noise and not (is_rescaled and (is_shifted or factors.std() > noise)):
            yield Clue(
                f"its weight is {percentage(error)} off in {EXPORT}, where {second} is folded into it", conv, folded
            )
        elif error > noise or is_shifted:
            what = "statistics, eps or scale" if error > noise else "mean or bias"
            yield Clue(f"{EXPORT} has it folded into {first}, whose weight is right, with another {what}", norm, folded)
        elif folded and (clue := next(self._changed_attributes(conv, folded), None)):
            yield Clue(clue.text, conv, folded)
        elif len(self._olds) > 2:
            self._olds, self._news = self._olds[2:], [step for step in self._news if step is not folded]
            yield next(self._changed_kinds(self._olds, self._news), Clue(""))._replace(step=self._olds[0])

    def _changed_constant(self) -> Iterator[Clue]:
        """A table that another module makes without the inputs' numbers, or an argument that was baked in."""
        site = self._site
        news = [slot for step in site.steps for slot in step.sources if not slot.is_data and _feeds_data(step)]
        arrays = [array for slot in dict.fromkeys(news) if is_numeric(array := self._values[slot])]
        for step, slot in [(one, slot) for one in site.old_steps for slot in one.sources if not slot.is_data]:
            want, source = self._old.values[slot], _source(slot)
            if not is_numeric(want) or slot in site.anchors.values() or source.value is None:
                continue
            errors = [error_between(want, got).relative for got in arrays if got.size == want.size]
            if min(errors, default=np.inf) <= site.noise:
                continue
            if dropped := self._dropped_arguments(slot):
                yield Clue(f"{EXPORT} has no input for {listed(dropped)}, and keeps the example's numbers", step)
            elif errors and want.size > 1 and source.step.op != WEIGHT and not is_discrete(want):
                yield Clue(f"the table that it computes is {percentage(min(errors))} off in {EXPORT}", source.step)

    def _dropped_arguments(self, slot: Slot) -> list[str]:
        steps = steps_for([slot], lambda _: False) if self._recording.dropped else ()
        return [repr(step.node.name) for step in steps or () if step.node and step.node.name in self._recording.dropped]

    def _added_steps(self) -> Iterator[Clue]:
        """The export does all that the module does here, and more: that is the doing of whoever calls those modules."""
        site = self._site
        olds, news = ([step for step in steps if step.op not in MOVING] for steps in (self._olds, self._news))
        if self._surplus(olds, news) or any(
            self._weight_error(one) > site.noise
            for one in self._old_weights
            if one.real is not None and one.real.size > 1
        ):
            return
        if added := self._surplus(news, olds):
            writers = [slot.step for slot in site.anchors.values()]
            is_first = not any(slot.step in news for slot in added[0].sources)
            near = (
                [*writers, *site.old_steps[:1]]
                if is_first and site.old_steps
                else [site.target.step, *site.target.readers[:1]]
            )
            text = f"{EXPORT} adds {listed(dict.fromkeys(step.op for step in added))} here"
            yield Clue(text, None, added[0], self._stated_place(added[0], near) or self._around(near))

    def _around(self, steps: list[Step]) -> Place | None:
        calls = [self._calls(step) for step in reversed(steps) if step.op != WEIGHT]
        is_outermost = not all(calls)  # An input's step lies in no module.
        return enclosing(*filter(None, calls))[0 if is_outermost else -1] if any(calls) else None

    def _stated_place(self, step: Step, near: list[Step]) -> Place | None:
        """The module that the export's node names, if there is such a one."""
        path = module_path(step.node) if step.node else None
        if path is None or (name := self._recording.module_named(module_name(path))) is None:
            return None
        places = (place for one in reversed(near) for place in self._calls(one) if place.module == name)
        return next(places, Place(name, self._recording.kinds[name]))

    def _unlike_step(self) -> Step | None:
        """Of the module's steps, one that the export has no like of; else the one to name the part after."""
        olds = [step for step in self._olds if self._calls(step)]
        lacking = [step for step in self._surplus(olds, self._news) if step.op not in MOVING]
        plain = [step for step in lacking if not _is_composite(step)]
        return leading_step(plain or lacking or olds)

    def _surplus(self, steps: list[Step], others: list[Step]) -> list[Step]:
        """Those whose operator the others lack, or have fewer of. An Add of a weight is a product's bias."""

        def is_bias(step: Step) -> bool:
            operators = {operator_family(slot.step.op) for slot in step.sources if slot.is_data}
            return step.op == "Add" and operators == {"matmul"} and any(slot.is_weight for slot in step.sources)

        left, found = Counter(operator_family(step.op) for step in others if not is_bias(step)), []
        for step in (step for step in reversed(steps) if step.results[0].is_data and not is_bias(step)):
            left[family := operator_family(step.op)] -= 1
            found += [step] if left[family] < 0 and step.op not in MOVING else []
        return found[::-1]

    def _changed_attributes(self, old: Step, new: Step) -> Iterator[Clue]:
        """A recorded step states only some."""
        assert old.node is not None and new.node is not None
        rank = len(self._old.forms[old.results[0]].shape) if old.results[0] in self._old.forms else 0
        for item in (item for item in old.node.attributes if item.name != "transB"):
            was, now = _plain(old.node, item.name, rank), _plain(new.node, item.name, rank)
            if now is not None and was != now:
                yield Clue(f"its {item.name} is {now} in {EXPORT}, not {was}", old)

    def _changed_kinds(self, olds: list[Step], news: list[Step]) -> Iterator[Clue]:
        olds, news = ([step for step in steps if step.results[0].is_data] for steps in (olds, news))
        if not (any(map(_is_composite, olds)) and len(news) > len(olds)):
            yield from super()._changed_kinds(olds, news)


def _is_composite(step: Step) -> bool:
    return operator_family(step.op).endswith(_COMPOSITE)


def _feeds_data(step: Step) -> bool:
    return any(slot.is_data for slot in step.results)


def _source(slot: Slot) -> Slot:
    """Before it was rearranged."""
    while slot.step.op in MOVING and slot.step.sources:
        slot = slot.step.sources[0]
    return stored(slot) if slot.is_weight else slot


def _plain(node: Node, name: str, rank: int) -> Any:
    value = node.attr(name)
    if name == "axis" and isinstance(value, int) and rank:
        return value % rank
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:g}" if isinstance(value, float) else list(value) if isinstance(value, tuple) else value
