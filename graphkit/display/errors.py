"""A verification's errors and worst layers, placed in the second model as the user has it."""

from dataclasses import dataclass, replace

from graphkit.blame import Deviation, Suspect
from graphkit.draw import node_id
from graphkit.infer.analysis import Analysis
from graphkit.ir import Value, dtypes
from graphkit.messages import percentage
from graphkit.verification import Verification


@dataclass(frozen=True, eq=False)
class Errors:
    analysis: Analysis
    deviations: tuple[Deviation, ...]
    suspects: tuple[Suspect, ...]
    unmatched: tuple[str, ...]

    @classmethod
    def of(cls, result: Verification) -> "Errors":
        """Runs both models again, the first time. Where the second one's lowering ran, its values go by name."""
        suspects = () if result.given else result.suspects
        if result.after.document.is_onnx:
            return cls(result.after, result.deviations, suspects, result.unmatched)
        named = {value.name: value for value in result.after.wiring.values()}

        def placed(suspect: Suspect) -> Suspect:
            value = named.get(suspect.own.after.name)
            if value is None or value.producer is None:
                return replace(suspect, nodes_after=())
            return replace(suspect, nodes_after=(value.producer,), own=suspect.own._replace(after=value))

        deviations = (one._replace(after=named[one.after.name]) for one in result.deviations if one.after.name in named)
        return cls(result.after, tuple(deviations), tuple(map(placed, suspects)), result.unmatched)

    def is_activation(self, value: Value) -> bool:
        return value.constant is None and dtypes.is_float(self.analysis.fact(value).dtype)


def suspect_item(suspect: Suspect) -> str | None:
    return node_id(suspect.nodes_after[0]) if suspect.nodes_after else None


def harm_text(suspect: Suspect) -> str:
    """An estimate is marked as one."""
    return f"{'' if suspect.is_measured else '≈'}{percentage(suspect.harm)}"
