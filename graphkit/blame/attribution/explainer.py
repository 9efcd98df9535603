"""The clues for a part of an export, each with the module's step to name, or the place if it lies between steps."""

from collections.abc import Iterator
from typing import Any

from graphkit.blame.attribution.folding import folded_steps, folded_weights
from graphkit.blame.attribution.sides import EXPORT, Sides, follows_product, is_data
from graphkit.blame.attribution.tracing import baked_branch, baked_constant
from graphkit.blame.evaluation import Step
from graphkit.blame.explanation import Clue, Explainer, leading_step
from graphkit.blame.recognition import MOVING, are_akin
from graphkit.blame.recording import Recording
from graphkit.blame.sites import Site
from graphkit.blame.weights import Weight
from graphkit.diff.matching import operator_family
from graphkit.ir import Node
from graphkit.messages import listed
from graphkit.ops.traits import RECURRENT

# Exporters write these as several operators, so other operators in their place show nothing.
_COMPOSITE = ("normalization", "attention", "gelu", "swish", "mish")


class ModuleExplainer(Explainer):
    def __init__(self, site: Site, recording: Recording) -> None:
        super().__init__(site, EXPORT)
        self._sides = Sides(site, recording, self._values)

    def clues(self) -> Iterator[Clue]:
        sides = self._sides
        yield from self._failure()
        yield from baked_branch(sides)
        if self._is_quantized:  # Its operators and weights are others by design.
            yield from super().clues()
            return
        if recurrent := next((step for step in sides.olds if step.op in RECURRENT), None):
            yield Clue("", recurrent)  # Exporters join its weights and reorder its gates, so those tell nothing.
        yield from self._folded()
        yield from baked_constant(sides)
        self._clear_products()
        yield from self._added_steps()
        plain = [step for step in sides.lacking if not _is_composite(step)]
        step = leading_step(plain or sides.lacking or sides.olds)
        # What nothing pins on one step lies in the module that holds all the steps that it may be in.
        place = sides.around([one for one in sides.lacking or sides.olds if one.op not in MOVING])
        place = None if step and place and place.module == sides.recording.module(step.node) else place
        for clue in (*super().clues(), Clue("")):
            if clue.step and sides.calls(clue.step):
                yield clue._replace(place=clue.place or sides.owner(clue.step, clue.weight))
            else:
                yield clue._replace(step=step, place=place)

    def _failure(self) -> Iterator[Clue]:
        """No value after a node that fails is paired, so the part reaches to an output. Its start is at fault."""
        if failed := next((step for step in self._site.steps if step.failure), None):
            olds = list(filter(self._sides.calls, self._site.old_steps))
            near = [*(step for step in olds if are_akin(step, failed)), *olds][:1]
            yield Clue(failed.failure, next(iter(near), None), failed, self._sides.stated_place(failed, near))

    def _folded(self) -> Iterator[Clue]:
        """If the two are sound, the rest of the part is left to look at."""
        sides = self._sides
        if steps := folded_steps(sides):
            conv, _, folded = steps
            yield from folded_weights(sides, *steps)
            yield from self._changed_attributes(conv, folded)
            if len(sides.olds) > 2 or len(sides.news) > 1:
                self._clear(steps)

    def _clear_products(self) -> None:
        """A Linear is sound if the export has its weights in a plain product, and then whatever else is here is not."""
        sides = self._sides
        olds, news = _products(sides.old_weights), _products(sides.new_weights)
        biases = [one.step for one in sides.new_weights if follows_product(one.step)]
        is_plain = all(step.op == "Add" for step in biases) and not any(map(_is_scaled, news))
        is_even = len(olds) == len(news) > 0 and len(sides.old_weights) == len(sides.new_weights)
        if is_plain and is_even and sides.weights_agree and len(sides.olds + sides.news) > len(olds + news + biases):
            self._clear((*olds, *news, *biases))

    def _clear(self, steps: tuple[Step, ...]) -> None:
        sides = self._sides
        sides.olds, sides.news = ([step for step in own if step not in steps] for own in (sides.olds, sides.news))
        sides.old_weights, sides.new_weights = (
            [one for one in own if one.step not in steps] for own in (sides.old_weights, sides.new_weights)
        )

    def _added_steps(self) -> Iterator[Clue]:
        """The export does all that the module does here, and more: that is the doing of whoever calls those modules."""
        sides, site = self._sides, self._site
        added = sides.added if sides.olds else sides.added or sides.news
        if not added or sides.lacking or not sides.weights_agree:
            return
        if owner := next(
            (old.step for old in sides.old_weights if follows_product(added[0]) and old.step.op == "Gemm"), None
        ):
            yield Clue(f"{EXPORT} has {added[0].op} in the place of its bias's Add", owner, added[0])
            return
        is_first = not any(is_data(one) and one.op not in MOVING for one in site.steps if one.order < added[0].order)
        if is_first and site.old_steps:
            latest = sorted((slot.step for slot in site.anchors.values()), key=lambda step: step.order)[-1:]
            near = [*latest, *[step for step in site.old_steps if is_data(step)][:1]]
        else:
            near = [site.target.step, *site.target.readers[:1]]
        text = f"{EXPORT} adds {_operators(added)} here"
        yield Clue(text, None, added[0], sides.stated_place(added[0], near) or sides.around(near))

    def _changed_operators(self) -> Iterator[Clue]:
        if self._is_quantized:
            return
        olds, news, lacking, added = self._sides.olds, self._sides.news, self._sides.lacking, self._sides.added
        for old, new in zip(olds, news, strict=True) if [s.op for s in olds] == [s.op for s in news] else ():
            yield from self._changed_attributes(old, new)
        if any(map(_is_composite, lacking)) and len(added) > len(lacking):
            return
        if lacking and added:
            yield Clue(f"{EXPORT} has {_operators(added)} in the place of {_operators(lacking)}", None, added[0])
        elif gone := lacking or (olds if not news else []):
            yield Clue(f"{EXPORT} lacks {_operators(gone)}")

    def _changed_attributes(self, old: Step, new: Step) -> Iterator[Clue]:
        """A recorded step states only some."""
        assert old.node is not None and new.node is not None
        rank = len(form.shape) if (form := self._old.forms.get(old.results[0])) else 0
        for item in (item for item in old.node.attributes if item.name != "transB"):
            was, now = _plain(old.node, item.name, rank), _plain(new.node, item.name, rank)
            if now is not None and was != now:
                yield Clue(f"its {item.name} is {now} in {EXPORT}, not {was}", old, new)
        if _is_scaled(new):
            yield Clue(f"{EXPORT} scales it, with alpha or beta", old, new)


def _products(weights: list[Weight]) -> list[Step]:
    return list(dict.fromkeys(one.step for one in weights if operator_family(one.step.op) == "matmul"))


def _operators(steps: list[Step]) -> str:
    return listed(dict.fromkeys(step.op for step in steps), limit=5)


def _is_composite(step: Step) -> bool:
    return operator_family(step.op).endswith(_COMPOSITE)


def _is_scaled(step: Step) -> bool:
    return bool(step.node and step.op == "Gemm" and {step.node.attr("alpha", 1), step.node.attr("beta", 1)} != {1})


def _plain(node: Node, name: str, rank: int) -> Any:
    value = node.attr(name)
    if name == "axis" and isinstance(value, int) and rank:
        return value % rank
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:g}" if isinstance(value, float) else list(value) if isinstance(value, tuple) else value
