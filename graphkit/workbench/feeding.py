"""The inputs that a workbench runs its model on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from graphkit.display.sections import Json
from graphkit.display.sizes import conditions_on
from graphkit.infer.analysis import Analysis
from graphkit.infer.requirements import requirements
from graphkit.infer.size_labels import named_sizes
from graphkit.verification.result import sentence
from graphkit.workbench.paging import shortened
from graphkit.workbench.replay import Upload
from graphkit.workbench.wording import said

_LISTED_SIZES = 24


@dataclass(frozen=True)
class Feeding:
    """The arguments of `Model.run`."""

    inputs: Any = None
    seed: int = 0
    sizes: Mapping[str, int] = field(default_factory=dict)

    @property
    def options(self) -> dict[str, Any]:
        """Without those that are at their default."""
        given = {"inputs": self.inputs, "seed": self.seed or None, "sizes": dict(self.sizes) or None}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def source(self) -> str:
        if isinstance(self.inputs, str | os.PathLike):
            return shortened(os.path.basename(self.inputs))
        return f"seed {self.seed}" if self.inputs is None else "arrays given from Python"

    def same(self, other: "Feeding") -> bool:
        """Arrays are not compared, as they may be large."""
        is_path = isinstance(self.inputs, str | os.PathLike) and isinstance(other.inputs, str | os.PathLike)
        has_same_inputs = self.inputs is other.inputs or (is_path and self.inputs == other.inputs)
        return has_same_inputs and (self.seed, dict(self.sizes)) == (other.seed, dict(other.sizes))

    def kept_for(self, analysis: Analysis) -> "Feeding":
        """Without the sizes that an edit has fixed or renamed."""
        return replace(self, sizes={name: size for name, size in self.sizes.items() if name in analysis.origins})

    def described(self, analysis: Analysis) -> Json:
        """`held` names inputs that are not a path for the user to edit."""
        is_path = isinstance(self.inputs, str | os.PathLike) and not isinstance(self.inputs, Upload)
        return {
            "seed": self.seed,
            "sizes": [
                [shortened(name), self.sizes.get(name), _needs(analysis, name)] for name in input_sizes(analysis)
            ],
            "refusal": said(sentence(requirements(analysis).refusal(self.sizes)), 1000) if self.sizes else "",
            "path": shortened(os.fspath(self.inputs)) if is_path else "",
            "held": "" if is_path or self.inputs is None else self.source,
        }


def _needs(analysis: Analysis, name: str) -> str:
    return shortened(", ".join(one.condition for one in conditions_on(analysis, {name}) if not one.when))


def input_sizes(analysis: Analysis) -> list[str]:
    return [name for name, size in named_sizes(analysis).items() if size.node is None][:_LISTED_SIZES]
