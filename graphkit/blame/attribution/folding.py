"""Which of a Conv and a BatchNorm is at fault, where the export has folded them into one node."""

from collections.abc import Iterator

import numpy as np

from graphkit.blame.attribution.sides import EXPORT, Sides
from graphkit.blame.evaluation import Step
from graphkit.blame.explanation import Clue
from graphkit.blame.measures import error_between, is_numeric
from graphkit.messages import percentage


def folded_steps(sides: Sides) -> tuple[Step, Step, Step] | None:
    """The module's Conv and BatchNorm, and the export's Conv."""
    olds, news = sides.olds, {step.op: step for step in reversed(sides.news)}
    is_folded = "Conv" in news and "BatchNormalization" not in news
    if is_folded and [step.op for step in olds[:2]] == ["Conv", "BatchNormalization"] and len(olds[1].sources) > 2:
        return olds[0], olds[1], news["Conv"]
    return None


def folded_weights(sides: Sides, conv: Step, norm: Step, folded: Step) -> Iterator[Clue]:
    """A BatchNorm can only scale and shift each channel. One factor for all, and no shift, is taken for the Conv's."""
    assert norm.node is not None
    (kernel, *bias), (*affine, mean, variance) = (
        [sides.recorded[slot] for slot in one.sources[1:]] for one in (conv, norm)
    )
    got, *got_bias = (sides.values[slot] for slot in folded.sources[1:])
    if not all(map(is_numeric, (kernel, got, mean, variance, *bias, *affine, *got_bias))) or got.shape != kernel.shape:
        return
    kernel, got = (one.astype(np.float32).reshape(len(one), -1) for one in (kernel, got))
    scale = (affine[0] if affine else 1) / np.sqrt(variance.astype(np.float32) + norm.node.attr("epsilon", 1e-5))
    shift = (sum(bias) - mean) * scale + sum(affine[1:])
    noise, want = sides.site.noise, kernel * scale[:, None]
    error = error_between(want, got).relative
    is_shifted = error_between(shift, sum(got_bias, np.zeros_like(shift))).relative > noise
    factors = (want * got).sum(1) / np.maximum((want * want).sum(1), 1e-30)
    is_rescaled = error_between(want * factors[:, None], got).relative <= noise
    first, second = (repr(sides.recording.module(step.node)) for step in (conv, norm))
    if error > noise and not (is_rescaled and (is_shifted or factors.std() > noise)):
        yield Clue(f"its weight is {percentage(error)} off in {EXPORT}, where {second} is folded into it", conv, folded)
    elif error > noise:
        yield Clue(f"{EXPORT} has it folded into {first} with other statistics, or another eps or weight", norm, folded)
    elif is_shifted:
        either = f", unless the bias of {first} differs" if bias else ""
        yield Clue(f"{EXPORT} has it folded into {first} with another mean or bias{either}", norm, folded)
