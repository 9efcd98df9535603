"""A run on another runtime than the default: whole for its outputs, and node by node for the values on the way."""

from dataclasses import dataclass, field
from typing import Any

from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.ir import Wiring
from graphkit.runtime.alone import AloneRunner
from graphkit.runtime.base import Failure, Feeds, Run, Runtime
from graphkit.runtime.staging import DEFAULT_RUNTIME, staged
from graphkit.runtime.stepping import Visit
from graphkit.runtime.tolerance import Tolerance, closeness


@dataclass(frozen=True, slots=True)
class Engine:
    """`whole` is what the runtime made of the model in one piece. The default runtime is not asked."""

    runtime: Runtime = DEFAULT_RUNTIME
    whole: Run | Failure | None = field(default=None, repr=False)

    @property
    def is_default(self) -> bool:
        return self.whole is None

    @classmethod
    def of(cls, runtime: Runtime, analysis: Analysis, feeds: Feeds, timeout: float | None) -> "Engine":
        if runtime is DEFAULT_RUNTIME:
            return cls()
        with staged(analysis.document, runtime) as model:
            (whole,) = model.run([feeds], timeout=timeout)
        if isinstance(whole, Failure) and whole.stage == "limit":
            raise GraphkitError(f"the run in {runtime.name} did not finish: {whole.message}")
        return cls(runtime, whole)


class EngineRunner(AloneRunner):
    """The model's outputs are those of the whole run. `unlike` names those that came out otherwise node by node."""

    def __init__(self, wiring: Wiring, engine: Engine, seed: int) -> None:
        whole = engine.whole if isinstance(engine.whole, Run) else None
        super().__init__(wiring, engine.runtime, seed, runs_whole=whole is not None)
        self._outputs = dict(zip(wiring.main.results, whole.outputs, strict=False)) if whole else {}
        self.unlike: list[str] = []

    def as_whole(self, visit: Visit | None, results: list[Any]) -> None:
        """Changes the results of a step in place."""
        written = self._wiring.writes[visit.node] if visit and self._outputs else ()
        for place, value in enumerate(written[: len(results)]):
            if value is not None and value in self._outputs:
                if closeness(results[place], self._outputs[value], Tolerance(), same_dtype=False).status == "different":
                    self.unlike.append(value.name)
                results[place] = self._outputs[value]
