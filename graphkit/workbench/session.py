"""All that a workbench knows and can do, with no widget in sight."""

import gc
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from graphkit.display.comparison_state import ComparisonExplorer
from graphkit.display.explorer import Explorer
from graphkit.display.readings import Readings
from graphkit.draw import node_id
from graphkit.draw.metrics.difference import DIFFERENCE
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.size_labels import named_sizes
from graphkit.model import Model, analysis_of, findings_of, inputs_for, without_caches
from graphkit.repairs.weights.non_finite import NOT_SCANNED
from graphkit.rewrite import Finding
from graphkit.verification import Verification, verify
from graphkit.workbench.comparing import Baseline, Before, BeforeAfter, Lineage
from graphkit.workbench.feeding import Feeding
from graphkit.workbench.history import History, HistoryStep, Opening
from graphkit.workbench.listing import code_of
from graphkit.workbench.paging import Table
from graphkit.workbench.replay import statement
from graphkit.workbench.results import RunReport, Runs, verification_report
from graphkit.workbench.steps import Proposal, first_step, proposal_of
from graphkit.workbench.trial import Trial, try_model
from graphkit.workbench.wording import reworded_findings

_NODES_WORTH_A_COLLECTION = 2000
_NO_READINGS = Readings()
_AGAINST_ITSELF = "No step has been taken, so the model was compared with itself."


class Session:
    """A step that fails leaves the session as it was.

    `revision` grows whenever a table may differ, `looks` when only the view may, `openings` with each other model,
    and `state` whenever the model or its preview is another. `pushed_at` and `opened_at` are the states at which a step
    was last added and another model last came.
    """

    def __init__(self) -> None:
        self.history = History()
        self.revision = self.looks = self.openings = self.state = 0
        self.pushed_at = self.opened_at = 0
        self.before = Before(self.history)
        self.comparing = False
        self.feeding = Feeding()
        self.has_outdated_runs = False
        self.refusal = ""
        self.preview: Proposal | None = None
        self.runs = Runs()
        self.tables: dict[str, Table] = {}
        self.snapshot_parts: tuple[str, str] | None = None
        self._discarded_nodes = 0
        self._model: Model | None = None
        self._part: Model | None = None
        self._brought: Any = None
        self._findings: list[Finding] = []
        self._explorer: Explorer | None = None
        self._before_after: BeforeAfter | None = None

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
        own = self._findings
        if "runtime check" in self.runs:  # It reads every weight.
            own = [found for found in own if found.code != NOT_SCANNED]
        return [found for run in self.runs.values() for found in run.findings] + own

    @property
    def lineage(self) -> Lineage:
        return Lineage(self.model, self.history.since_opening())

    @property
    def verification(self) -> Verification | None:
        if self.preview is None:
            return self.runs.verification
        return self.preview.verified.value if self.preview.verified else None

    @property
    def trial(self) -> Trial | None:
        return None if self.preview else self.runs.trial

    @property
    def readings(self) -> Readings:
        """A preview shows another model, of which the runs say nothing."""
        return _NO_READINGS if self.preview else self.runs.readings

    @property
    def given_sizes(self) -> Mapping[str, int]:
        return self._explorer.sizes if self._explorer else {}

    @property
    def code(self) -> str:
        return code_of(self.history.since_opening(), self.before.steps, self.runs, self.given_sizes)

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
        """The last step at which the current model was still a graph of another dialect."""
        steps = self.history.since_opening()
        foreign = [step for step in steps if not step.result.is_onnx]
        return foreign[-1] if foreign and steps[-1].result.is_onnx else None

    # Steps

    def open(self, opening: Opening) -> None:
        model, step = first_step(opening)
        self._push(step)
        self.before.analysed = (step, model)
        self._arrive(model, anew=True)

    def choose_graph(self, index: int) -> None:
        opening = self.history.since_opening()[0].opening
        assert opening is not None
        kept = {key: value for key, value in opening.options.items() if key == "opset"}
        self.open(Opening(opening.source, {**kept, "graph": index}, opening.uploaded))

    def propose(self, method: str, /, *arguments: Any, **options: Any) -> Proposal | None:
        """Works out a step. None if it changes nothing; `refusal` then has the reason, if the method gave one."""
        proposal = proposal_of(self.lineage, method, arguments, options)
        self.refusal = proposal if isinstance(proposal, str) else ""
        return None if isinstance(proposal, str) else proposal

    def step(self, method: str, /, *arguments: Any, **options: Any) -> Proposal | None:
        """Takes a step. During a preview, only the step that it shows can be taken."""
        if self.preview is not None and self.preview.is_call(method, arguments, options):
            proposal: Proposal | None = self.preview
        else:
            self.require_no_preview()
            proposal = self.propose(method, *arguments, **options)
        if proposal is not None:
            self.take(proposal)
        return proposal

    def take(self, proposal: Proposal) -> None:
        """A preview's verdict stands if the model that it started from is "before"."""
        start = self.history.since_opening()[-1]
        self._push(proposal.step)
        self._arrive(proposal.model)
        if proposal.verified and self.before.steps[-1] is start:
            self.record("verification", proposal.verified)

    def _push(self, step: HistoryStep) -> None:
        self.history.push(step)
        self.pushed_at = self.state + 1

    def show_preview(self, proposal: Proposal | None) -> None:
        self.preview = proposal
        self._before_after = None
        self.state += 1
        self.revise()

    def require_no_preview(self) -> None:
        """Two models are on screen then, and acting on either could be taken for acting on the other."""
        if self.preview is not None:
            raise GraphkitError(f"{self.preview.step.label} is only previewed. Apply or cancel the preview first.")

    def move(self, by: int) -> None:
        """Undo takes back a preview before it takes back a step."""
        if self.preview is not None and by < 0:
            self.show_preview(None)
        else:
            self.go_to(self.history.position + by)

    def go_to(self, position: int) -> None:
        """Undoes or redoes up to a step, if there is such a step."""
        history = self.history
        if not 0 <= position < len(history.steps) or position == history.position:
            return
        first, model = history.since_opening()[0], self.model_after(history.steps[position])
        findings_of(model)
        left, other = self.lineage, self.before.chosen_other
        history.position = position
        opening = history.since_opening()[0]
        if opening is not first and other is not None and opening is other.steps[0]:
            self._arrive_swapped(model, left)
        else:
            self._arrive(model, anew=opening is not first)

    def model_after(self, step: HistoryStep) -> Model:
        return self.before.model_after(step, like=self.model)

    def feeding_of(self, inputs: Any, seed: int, sizes: Mapping[str, int] | None) -> Feeding:
        return Feeding(self._brought if inputs is None and not sizes else inputs, seed, sizes or {})

    def _arrive(self, model: Model, *, anew: bool = False) -> None:
        if self.is_open:
            self._discarded_nodes += len(self.analysis.wiring.reads)
        self._model, self._findings = model, reworded_findings(model)
        self.state += 1
        self.preview = self._before_after = None
        self.has_outdated_runs = not anew and (self.has_outdated_runs or bool(self.runs.keys() & {"run", "profile"}))
        self.runs.clear()
        if anew:
            self._explorer, self.comparing, self.before.choice = None, False, "opened"
            self.feeding, self._brought = Feeding(), None
            self._part = without_caches(model) if inputs_for(model, None, None) else None
            self.openings += 1
            self.opened_at = self.state
        # A part that `reduce` cut brings its inputs, of which an edit may leave fewer that fit.
        earlier, self._brought = self._brought, self._part and inputs_for(model, None, None, source=self._part)
        if self.feeding.inputs is earlier:
            self.feeding = self.feeding_of(None, self.feeding.seed, self.feeding.sizes)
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
        return self.before.exists

    @property
    def before_after(self) -> BeforeAfter:
        """The baseline and the model; in a preview, the model and what it would become."""
        if self._before_after is None:
            pair = (self.model, self.preview.model) if self.preview else (self.before.model(self.model), self.model)
            self._before_after = BeforeAfter(*pair, self.revision)
        return self._before_after

    @property
    def labels(self) -> tuple[str, str]:
        """What the two sides of `before_after` are."""
        if self.preview is not None:
            return "the model without the preview", f"the preview of {self.preview.step.label}"
        return self.before.labels(self.lineage)

    @property
    def verified_pair(self) -> str:
        """A verdict speaks of a first and a second model."""
        if self.verification is None or self.verification.judge == "expected":
            return ""
        return "The first model is {}; the second is {}.".format(*self.labels)

    def compare_with(self, baseline: Baseline, other: Opening | None = None) -> None:
        self.require_no_preview()
        if other is not None:
            model, step = first_step(other, "before")
            self.before.other, self.comparing = Lineage(model, [step]), True
        self.before.choice, self._before_after = baseline, None
        self.runs.drop_comparisons()
        self._redraw()

    def swap(self) -> None:
        """Goes on with the compared model, so that "after" is always the one that is edited, run and exported."""
        self.require_no_preview()
        if (other := self.before.chosen_other) is None:
            raise GraphkitError("there is nothing to swap with: compare with another model first")
        left, history = self.lineage, self.history
        if other.steps[-1] in history.steps:
            history.position = history.steps.index(other.steps[-1])
        else:
            for step in other.steps:
                self._push(step)
        self._arrive_swapped(other.model, left)

    def _arrive_swapped(self, model: Model, left: Lineage) -> None:
        comparing = self.comparing
        self._arrive(model, anew=True)
        self.before.other, self.before.choice, self.comparing = left, "other", comparing

    def show_comparison(self, shown: bool) -> None:
        """The selection goes along to the other canvas, where that has it."""
        selected = self.stage.selected
        if self.preview is not None:
            self.show_preview(None)
        self.comparing = shown
        self.looks += 1
        if selected != self.stage.selected and self.resolve(selected) is not None:
            self.stage.act({"type": "reveal", "id": selected})

    # Running

    def record(self, name: str, result: RunReport) -> None:
        self.runs.pop(name, None)
        self.runs[name] = result
        self._redraw()

    def verify(self, **options: Any) -> Verification:
        """Runs the model against its baseline, and goes to the node where they first part.

        During a preview, runs what the preview shows: the model, against what it would become.
        """
        if (preview := self.preview) is not None:
            result = verify(self.analysis, analysis_of(preview.model), **options)
            preview.verified = verification_report(result, options)
            self.revise()
            return result
        result = verify(analysis_of(self.before_after.before), self.analysis, **options)
        is_across = isinstance(runtime := options.get("runtime"), tuple | list) and runtime[0] != runtime[1]
        if not (self.has_baseline or is_across) and options.get("expected") is None:
            result = replace(result, warning=f"{_AGAINST_ITSELF} {result.warning}".rstrip())
        self.show_comparison(False)
        self.runs.pop("blame", None)
        self.record("verification", verification_report(result, options))
        if item := self.divergent_item():
            self.act({"type": "reveal", "id": item})
        return result

    def divergent_item(self) -> str | None:
        if (result := self.verification) is None:
            return None
        outline = (self.before_after.explorer.after if self.preview else self.explorer).outline
        by_name = outline.find_value(result.first_divergence) if result.first_divergence else None
        return next(filter(outline.resolve, map(node_id, result.divergent_uids)), by_name)

    def try_in_runtime(self) -> None:
        self.require_no_preview()
        feeding = replace(self.feeding, seed=0)  # diagnose takes no seed.
        trial = try_model(self.model, feeding)
        code = statement("model.diagnose", (), {"runtime": True, **feeding.options}, "findings")
        self.record("runtime check", RunReport(trial, reworded_findings(trial.added), statement=code, feeding=feeding))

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
        self.snapshot_parts = None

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
