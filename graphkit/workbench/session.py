"""All that a workbench knows and can do, with no widget in sight."""

import gc
import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from graphkit.diff import Comparison, compare
from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.readings import Readings
from graphkit.draw import node_id
from graphkit.draw.metrics.difference import DIFFERENCE
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.size_labels import named_sizes
from graphkit.model import Model, analysis_of, findings_of, load
from graphkit.repairs.weights.non_finite import NOT_SCANNED
from graphkit.rewrite import Finding
from graphkit.verification import Verification, verify
from graphkit.workbench.checkpoint import Checkpoint
from graphkit.workbench.feeding import Feeding
from graphkit.workbench.history import History, HistoryStep, Opening
from graphkit.workbench.opening import name_of, opened, opening_statement
from graphkit.workbench.paging import Table
from graphkit.workbench.replay import Variable, optional, script, statement
from graphkit.workbench.steps import STEP_LABELS

Baseline: TypeAlias = Literal["opened", "previous", "other"]

_NODES_WORTH_A_COLLECTION = 2000


@dataclass(eq=False)
class BeforeAfter:
    """Two models side by side. Nothing is compared or drawn until someone looks."""

    before: Model
    after: Model
    revision: int

    @cached_property
    def comparison(self) -> Comparison:
        return compare(analysis_of(self.before), analysis_of(self.after))

    @cached_property
    def explorer(self) -> ComparisonExplorer:
        return ComparisonExplorer(self.comparison, findings_of(self.before), findings_of(self.after))


@dataclass(frozen=True, slots=True)
class Proposal:
    """A step that has been worked out and not yet taken. `model` still has its caches."""

    model: Model
    step: HistoryStep


@dataclass(frozen=True, slots=True)
class RunReport:
    """What running the current model showed. Its findings, marks and code join the model's until the next step."""

    value: Any = None
    findings: Sequence[Finding] = ()
    marks: Mapping[int, str] = field(default_factory=dict)
    uses_baseline: bool = False
    statement: str = ""
    feeding: Feeding | None = None


class Session:
    """A step that fails leaves the session as it was.

    `revision` grows whenever a table may differ, `looks` when only the view may, `openings` with each other model.
    """

    def __init__(self) -> None:
        self.history = History()
        self.revision = self.looks = self.openings = 0
        self.baseline: Baseline = "opened"
        self.other: Model | None = None
        self.comparing = False
        self.feeding = Feeding()
        self.has_outdated_runs = False
        self.refusal = ""
        self._readings: Readings | None = None
        self.preview: Proposal | None = None
        self.runs: dict[str, RunReport] = {}
        self.tables: dict[str, Table] = {}
        self._discarded_nodes = 0
        self._other_statement = ""
        self._model: Model | None = None
        self._explorer: Explorer | None = None
        self._before_after: BeforeAfter | None = None
        # The baseline is compared again after every step, so it alone among earlier models keeps its analysis.
        self._analysed_baseline: tuple[HistoryStep, Model] | None = None

    @property
    def is_open(self) -> bool:
        return self._model is not None

    @property
    def model(self) -> Model:
        if self._model is None:
            raise GraphkitError("no model is open in this workbench yet")
        return self._model

    @property
    def analysis(self) -> Analysis:
        return analysis_of(self.model)

    @property
    def findings(self) -> list[Finding]:
        own = findings_of(self.model)
        if "runtime check" in self.runs:  # It reads every weight.
            own = [found for found in own if found.code != NOT_SCANNED]
        return [found for run in self.runs.values() for found in run.findings] + own

    @property
    def verification(self) -> Verification | None:
        result: Verification | None = self._result("verification")
        return result

    @property
    def readings(self) -> Readings:
        results = self._result("run"), self._result("profile"), self._result("blame")
        if (kept := self._readings) is None or not all(
            map(operator.is_, results, (kept.run, kept.profile, kept.errors))
        ):
            kept = self._readings = Readings(*results)
        return kept

    @property
    def given_sizes(self) -> Mapping[str, int]:
        return self._explorer.sizes if self._explorer else {}

    def _result(self, name: str) -> Any:
        """A preview shows another model, of which the runs say nothing."""
        return self.runs[name].value if name in self.runs and self.preview is None else None

    @property
    def code(self) -> str:
        """The steps, and then the runs of the model that they lead to."""
        lines = [step.statement for step in self.history.since_opening()]
        comparing = [run.statement for run in self.runs.values() if run.uses_baseline]
        if "verification" in self.runs and self.baseline == "other":
            comparing.insert(0, self._other_statement)
        elif "verification" in self.runs:
            lines.insert(max(1, len(lines) - 1) if self.baseline == "previous" else 1, "before = model")
        lines += [run.statement for run in self.runs.values() if not run.uses_baseline] + optional(comparing)
        if self.given_sizes:
            lines.append(statement("model.costs", (), {"sizes": dict(self.given_sizes)}, "costs"))
        return script(lines)

    @property
    def explorer(self) -> Explorer:
        if self._explorer is None:
            self._explorer = Explorer(self.analysis, self.findings, marks={})
        return self._explorer

    @property
    def stage(self) -> Explorer | ComparisonExplorer:
        """What the canvas shows."""
        return self.before_after.explorer if self.comparing or self.preview else self.explorer

    def converted_from(self) -> HistoryStep | None:
        """The last step at which the current model was still a Caffe2 or TorchScript graph."""
        steps = self.history.since_opening()
        foreign = [step for step in steps if not step.result.is_onnx]
        return foreign[-1] if foreign and steps[-1].result.is_onnx else None

    # Steps

    def open(self, opening: Opening) -> None:
        model, step = opened(opening)
        findings_of(model)
        self.history.push(step)
        self._analysed_baseline = (step, model)
        self._arrive(model, anew=True)

    def choose_graph(self, index: int) -> None:
        opening = self.history.since_opening()[0].opening
        assert opening is not None
        kept = {key: value for key, value in opening.options.items() if key == "opset"}
        self.open(Opening(opening.source, {**kept, "graph": index}, opening.uploaded))

    def propose(self, method: str, /, *arguments: Any, **options: Any) -> Proposal | None:
        """Calls a method of the model, and records that very call as code. None if it changed nothing.

        `refusal` then has the reason, if the method gave one.
        """
        result: Model = getattr(self.model, method)(*arguments, **options)
        changes = tuple(change.message for change in result.changes[len(self.model.changes) :])
        if analysis_of(result).document is self.analysis.document:
            self.refusal = " ".join(changes)
            return None
        findings_of(result)
        label = STEP_LABELS[method](*arguments, **options)
        kept = Checkpoint(result, self.history.steps[self.history.position].result)
        return Proposal(result, HistoryStep(label, kept, statement(f"model.{method}", arguments, options), changes))

    def take(self, proposal: Proposal) -> None:
        self.history.push(proposal.step)
        self._arrive(proposal.model)

    def show_preview(self, proposal: Proposal | None) -> None:
        self.preview = proposal
        self._before_after = None
        self.revise()

    def go_to(self, position: int) -> None:
        """Undoes or redoes up to a step, if there is such a step."""
        history = self.history
        if not 0 <= position < len(history.steps) or position == history.position:
            return
        first, model = history.since_opening()[0], self.model_after(history.steps[position])
        findings_of(model)
        history.position = position
        self._arrive(model, anew=history.since_opening()[0] is not first)

    def model_after(self, step: HistoryStep) -> Model:
        if self._analysed_baseline is not None and self._analysed_baseline[0] is step:
            return self._analysed_baseline[1]
        return step.result.restored(like=self.model)

    def _arrive(self, model: Model, *, anew: bool = False) -> None:
        if self.is_open:
            self._discarded_nodes += len(self.analysis.wiring.reads)
        self._model = model
        self.preview = self._before_after = None
        self.has_outdated_runs = not anew and (self.has_outdated_runs or bool(self.runs.keys() & {"run", "profile"}))
        self.runs.clear()
        if anew:
            self._explorer, self.comparing, self.baseline = None, False, "opened"
            self.feeding = Feeding()
            self.openings += 1
        self.feeding = self.feeding.kept_for(self.analysis)
        labels = {size.label for size in named_sizes(self.analysis).values()} if self.given_sizes else set()
        sizes = {label: number for label, number in self.given_sizes.items() if label in labels}
        self._redraw()
        if sizes:
            with suppress(GraphkitError):  # The edited model does not take them, so its sizes show as names again.
                self.explorer.suppose(sizes)

    @property
    def has_garbage(self) -> bool:
        return self._discarded_nodes >= _NODES_WORTH_A_COLLECTION

    def collect_garbage(self) -> None:
        """An analysis is full of cycles and long-lived, so Python's collector would leave several of them lying."""
        if self.has_garbage:
            self._discarded_nodes = 0
            gc.collect()

    # Comparing

    @property
    def has_baseline(self) -> bool:
        return self.baseline == "other" or len(self.history.since_opening()) > 1

    @property
    def before_after(self) -> BeforeAfter:
        """The baseline and the model; in a preview, the model and what it would become."""
        if self._before_after is None:
            pair = (self.model, self.preview.model) if self.preview else (self._baseline_model(), self.model)
            self._before_after = BeforeAfter(*pair, self.revision)
        return self._before_after

    @property
    def baseline_label(self) -> str:
        if self.baseline == "other" and self.other is not None:
            return name_of(self.other)
        return "the previous step" if self.baseline == "previous" else "the model as opened"

    def compare_with(self, baseline: Baseline, other: Opening | None = None) -> None:
        if other is not None:
            findings_of(model := load(other.source, **other.options))
            self.other, self.comparing, self._other_statement = model, True, opening_statement(other, "before")
        self.baseline = baseline
        self.preview = self._before_after = None
        self.runs = {name: run for name, run in self.runs.items() if not run.uses_baseline}
        self._redraw()

    def show_comparison(self, shown: bool) -> None:
        """The selection goes along to the other canvas, where that has it."""
        selected = self.stage.selected
        if self.preview is not None:
            self.show_preview(None)
        self.comparing = shown
        self.looks += 1
        if selected != self.stage.selected and self.resolve(selected) is not None:
            self.stage.act({"type": "reveal", "id": selected})

    def _baseline_model(self) -> Model:
        if self.baseline == "other" and self.other is not None:
            return self.other
        steps = self.history.since_opening()
        if len(steps) == 1:
            return self.model
        step = steps[0] if self.baseline == "opened" else steps[-2]
        self._analysed_baseline = (step, self.model_after(step))
        return self._analysed_baseline[1]

    # Running

    def record(self, name: str, result: RunReport) -> None:
        self.runs.pop(name, None)
        self.runs[name] = result
        self._redraw()

    def verify(self, **options: Any) -> Verification:
        """Runs the model against its baseline, and goes to the node where they first part."""
        self.show_comparison(False)
        result = verify(analysis_of(self.before_after.before), self.analysis, **options)
        marks = dict.fromkeys(result.divergent_uids, "divergent")
        code = statement("gk.verify", [Variable("before"), Variable("model")], options, "result")
        self.runs.pop("blame", None)
        self.record("verification", RunReport(result, marks=marks, uses_baseline=True, statement=code))
        if item := self.divergent_item():
            self.act({"type": "reveal", "id": item})
        return result

    def divergent_item(self) -> str | None:
        uids = self.verification.divergent_uids if self.verification else ()
        name = self.verification and self.verification.first_divergence
        by_name = self.explorer.outline.find_value(name) if name else None
        return next(filter(self.resolve, map(node_id, uids)), by_name)

    def try_in_runtime(self) -> None:
        feeding, known = replace(self.feeding, seed=0), set(findings_of(self.model))  # diagnose takes no seed.
        options: dict[str, Any] = {"runtime": True, **feeding.options}
        found = [one for one in self.model.diagnose(**options) if one not in known]
        code = statement("model.diagnose", (), options, "findings")
        self.record("runtime check", RunReport(findings=found, statement=code, feeding=feeding))

    # The picture

    def act(self, action: Mapping[str, Any]) -> None:
        """An action of the canvas: select, reveal, unfold and so on."""
        if action.get("type") == "reveal" and self.stage is self.explorer and self.resolve(action.get("id")) is None:
            self.show_comparison(self.has_baseline)  # What a step removed can only be seen there.
        self.looks += 1
        self.stage.act(action)
        if action.get("type") in ("color_by", "reset"):
            self._mark()
        elif action.get("type") == "size":
            self.revise()

    def resolve(self, item: str | None) -> object:
        """The node, value, port or group of the current model that has this id, or None."""
        return self.explorer.outline.resolve(item)

    def revise(self) -> None:
        self.revision += 1
        self.tables.clear()

    def _redraw(self) -> None:
        self.revise()
        self._mark()
        if self._explorer is not None and self._explorer.readings is not self.readings:
            self._explorer.read(self.readings)

    def _mark(self) -> None:
        if self._explorer is None and not self.runs:
            return
        marks: dict[int, Any] = {}
        if self.explorer.view.metric is DIFFERENCE and self.preview is None:
            marks |= self.before_after.comparison.status_after
        for run in self.runs.values():
            marks |= run.marks
        self.explorer.show(self.analysis, self.findings, marks)
