"""The Model that users hold: a thin front over the rest.

The shape rules, and what needs pandas, Graphviz, widgets or onnxruntime, are imported where they are used, to keep
opening a model quick.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

import onnx

from graphkit.errors import GraphkitError
from graphkit.formats import ONNX_FORMAT, format_of, load_document, writer_for
from graphkit.formats.fingerprints import Stamp, stamp_of
from graphkit.formats.loading import path_of
from graphkit.formats.onnx import to_proto
from graphkit.ir import ONNX, Document, Severity
from graphkit.ir.inheritance import with_inherited_origins

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from graphkit.display import ComparisonView, Diagram, FindingList, RunView, VerificationView
    from graphkit.infer import Analysis
    from graphkit.rewrite import Change, Finding, Outcome


class Recipe(NamedTuple):
    """The call of a public function that opens a model again, as long as the files in `stamps` are unchanged."""

    function: str
    argument: Any
    options: Mapping[str, Any] = {}
    stamps: Mapping[Path, Stamp] = {}


class Model:
    """A graph, as `gk.load` returns it. It never changes: each repair or edit returns a new one that shares weights."""

    def __init__(
        self,
        document: Document,
        changes: "tuple[Change, ...]" = (),
        known: "Analysis | None" = None,
        recipe: Recipe | None = None,
        feeds: Mapping[str, Any] | None = None,
    ) -> None:
        self._document = document
        self._changes = changes
        self._known = known
        self._recipe = recipe
        self._feeds = feeds  # Only a part that `reduce` cut, and what is made of it, brings its inputs.

    @property
    def _analysis(self) -> "Analysis":
        # Until first use, `_known` may be the analysis of the model before an edit, most of which still holds.
        if self._known is None or self._known.document is not self._document:
            from graphkit.infer import analyze

            self._known = analyze(self._document, self._known)
        return self._known

    @cached_property
    def _findings(self) -> "list[Finding]":
        from graphkit.repairs import diagnose

        return diagnose(self._analysis)

    def _edited(self, document: Document) -> "Model":
        return Model(with_inherited_origins(self._document, document), self._changes, self._known, feeds=self._feeds)

    def _after(self, outcome: "Outcome") -> "Model":
        return Model(outcome.analysis.document, self._changes + outcome.changes, outcome.analysis, feeds=self._feeds)

    @property
    def format(self) -> str:
        """What was read: "onnx", "jit", "netdef", or the name of a registered format."""
        return self._document.format

    @property
    def changes(self) -> "tuple[Change, ...]":
        """What passes have done since the model was loaded: each a `pass_name` and a `message`."""
        return self._changes

    def nodes(self) -> "pd.DataFrame":
        """A row for each node, in subgraphs and functions too: name, op, domain, graph, inputs, outputs."""
        from graphkit.tables import nodes_table

        return nodes_table(self._analysis)

    def values(self, sizes: Mapping[str, int] | None = None) -> "pd.DataFrame":
        """A row for each value: name, graph, dtype, shape, producer. What is unknown is None.

        `sizes` gives numbers to any of those that `sizes()` lists, by label or by name.
        """
        from graphkit.tables import values_table

        return values_table(self._analysis, sizes)

    def sources(self) -> "pd.DataFrame":
        """Where each row of `nodes()` came from in PyTorch: node, module, file, line, code. What is unknown is None."""
        from graphkit.tables import sources_table

        return sources_table(self._analysis)

    def sizes(self) -> "pd.DataFrame":
        """A row for each named size, an input's or a computed one: label, name, node, value, axis, origin."""
        from graphkit.tables import sizes_table

        return sizes_table(self._analysis)

    def costs(self, by: str = "node", sizes: Mapping[str, int] | None = None) -> "pd.DataFrame":
        """Parameters, their bytes, output bytes and multiply-adds of each "node" or each "scope", at these `sizes`."""
        from graphkit.tables import costs_table

        return costs_table(self._analysis, by, sizes)

    def requirements(self) -> "pd.DataFrame":
        """What the operators demand of the inputs' sizes: condition, when, node, message."""
        from graphkit.convert.size_conditions import size_conditions

        return size_conditions(self._analysis).table()

    def explain(self, value: str, axis: int | None = None) -> "pd.DataFrame":
        """The chain of nodes that decided a value's dtype, or the size of one axis, from the value to the cause."""
        from graphkit.tables import explanation_table

        return explanation_table(self._analysis, value, axis)

    def counterparts(self) -> "pd.DataFrame":
        """For each value of a PyTorch or Caffe2 graph, the value of `lower()` that holds the same numbers."""
        from graphkit.tables import counterparts_table

        return counterparts_table(self._analysis)

    def draw(
        self,
        *,
        unfold: str | Iterable[str] | None = None,
        focus: str | None = None,
        trace: str | None = None,
        hide_shapes: bool = False,
        color_by: "str | Mapping[Any, float] | pd.Series | pd.DataFrame" = "family",
        combine: Literal["sum", "max", "min", "mean"] = "sum",
        sizes: Mapping[str, int] | None = None,
    ) -> "Diagram":
        """The diagram, with `.svg`, `.dot` and `.save(path)`.

        `unfold` is "all" or names of scopes; `focus` and `trace` name a node or a value.
        `color_by` is the name of a metric, a profile, or a number for each node, which a folded group shows after
        `combine`. `sizes` gives numbers to named sizes.
        """
        from graphkit.display import Diagram

        view: dict[str, Any] = {"focus": focus, "trace": trace, "hide_shapes": hide_shapes, "color_by": color_by}
        view |= {"unfold": unfold or (), "combine": combine, "sizes": sizes}
        return Diagram(self._analysis, self._findings, title=repr(self), **view)

    def diagnose(
        self, *, runtime: bool | str = False, inputs: Any = None, sizes: Mapping[str, int] | None = None
    ) -> "FindingList":
        """Every finding, errors first. The model is also tried in `runtime`, if one is named; True is onnxruntime.

        It runs on `inputs`, one set or a list of sets. What is not given is seeded, with `sizes` for named dims.
        """
        from graphkit.display import FindingList

        if not runtime:
            if inputs is not None or sizes is not None:
                raise GraphkitError("inputs= and sizes= are for the trial in onnxruntime; add runtime=True")
            return FindingList(self._findings)
        from graphkit.repairs.weights.non_finite import NOT_SCANNED, unscanned_weights
        from graphkit.rewrite.locating import located
        from graphkit.runtime.backends import runtime_named
        from graphkit.verification.across.findings import as_seen_from
        from graphkit.verification.inputs import InputPairs
        from graphkit.verification.runtime_check import try_in_runtime

        chosen = runtime_named(runtime if isinstance(runtime, str | tuple | list) else "onnxruntime")
        sets = InputPairs(self._analysis, self._analysis).read_sets(inputs_for(self, inputs, sizes))
        scanned = located(self._analysis.wiring, unscanned_weights(self._analysis))
        known = as_seen_from(chosen, [*(one for one in self._findings if one.code != NOT_SCANNED), *scanned])
        found = [*try_in_runtime(self._analysis, known, inputs=sets, sizes=sizes, runtime=chosen), *known]
        return FindingList(sorted(found, key=lambda one: get_args(Severity).index(one.severity)))

    def run(
        self,
        inputs: Any = None,
        seed: int = 0,
        sizes: Mapping[str, int] | None = None,
        *,
        partial: bool = False,
        timeout: float | None = None,
        runtime: str = "onnxruntime",
    ) -> "RunView":
        """Runs the model in another process: `.outputs`, `[name]` for any value, and `.table()` of statistics.

        Inputs that are not given are seeded, with `sizes` for named dims. With `partial`, a model that fails on the
        way gives the values up to there.
        """
        from graphkit.runtime.process import starting_worker

        with starting_worker("graphkit.runs.recording", "onnxruntime"):
            import pandas  # noqa: F401 - for table(), while there is time to spare

            from graphkit.display import RunView, progress_bar
            from graphkit.runs.activations import run

            analysis, inputs = self._analysis, inputs_for(self, inputs, sizes)
        with progress_bar("Running") as progress:
            found = run(
                analysis, inputs, seed, sizes, partial=partial, timeout=timeout, runtime=runtime, progress=progress
            )
        return RunView(found)

    def profile(
        self,
        inputs: Any = None,
        seed: int = 0,
        sizes: Mapping[str, int] | None = None,
        *,
        by: str = "node",
        optimize: bool = False,
        timeout: float | None = None,
        runtime: str = "onnxruntime",
    ) -> "pd.DataFrame":
        """Measured time and activation memory of each "node" or each "scope", on inputs as for `run`.

        With `optimize`, onnxruntime fuses nodes as it does by default. `.attrs` has the peak and the sizes seen.
        """
        from graphkit.runs.profiling import profile
        from graphkit.tables import profile_table

        if by not in ("node", "scope"):
            raise GraphkitError(f'a profile is by "node" or by "scope", not by {by!r}')
        inputs = inputs_for(self, inputs, sizes)
        found = profile(self._analysis, inputs, seed, sizes, optimize=optimize, timeout=timeout, runtime=runtime)
        return profile_table(found, by)

    def apply(self, name: str, /, **options: Any) -> "Model":
        """The model after one pass; `gk.passes()` lists them."""
        from graphkit.repairs import apply_pass
        from graphkit.rewrite.runner import apply_without_analysis

        if direct := apply_without_analysis(self._document, name, options):
            return Model(direct[0], self._changes + direct[1], self._known, feeds=self._feeds)
        with ExitStack() as stack:
            if name == "to_float16":  # The one pass that can take minutes.
                from graphkit.display import progress_bar
                from graphkit.rewrite.progress import listening

                if (inputs := inputs_for(self, options.get("inputs"), options.get("sizes"))) is not None:
                    options["inputs"] = inputs
                stack.enter_context(listening(stack.enter_context(progress_bar("Converting"))))
            return self._after(apply_pass(self._analysis, name, **options))

    def fix(self) -> "Model":
        """The model after every safe repair. `changes` tells what was done."""
        from graphkit.repairs import fix

        return self._after(fix(self._analysis))

    def with_inputs(self, types: Mapping[str, Any]) -> "Model":
        """The model with other input types, each a text such as "float32[batch,3]", a shape or an example array."""
        from graphkit.infer import with_input_types

        return self._edited(with_input_types(self._document, types))

    def weight(self, name: str) -> "np.ndarray":
        """A copy of the numbers of an initializer or a Constant, in any graph. No other weight is read."""
        from graphkit.edits.weights import weight

        return weight(self._document, name)

    def with_weights(self, arrays: Mapping[str, Any], *, retype: bool = False) -> "Model":
        """The model with these inputs turned into weights, or else these weights replaced; takes a PyTorch state_dict.

        A weight keeps its shape and dtype, and no number is changed to fit. With `retype`, it takes the array's.
        """
        from graphkit.edits.declarations import with_declarations_updated
        from graphkit.edits.weights import with_weights

        document, is_replaced = with_weights(self._document, arrays, retype=retype)
        if document is self._document:
            return self
        return self._edited(with_declarations_updated(self._analysis, document) if is_replaced else document)

    def rename(self, old: str | int, new: str, kind: Literal["value", "node"] | None = None) -> "Model":
        """The model with a value or a node renamed; `kind` is "value" or "node", for a name that is both.

        Here and in the other edits, a node is given by its name, one of its outputs, or its row in `nodes()`.
        """
        from graphkit import edits

        return self._edited(edits.rename(self._analysis, old, new, kind))

    def set_attribute(self, node: str | int, name: str, value: Any) -> "Model":
        """The model with one attribute of a node set, or removed if `value` is None."""
        from graphkit import edits

        return self._edited(edits.set_attribute(self._analysis, node, name, value))

    def expose(self, *values: str) -> "Model":
        """The model with these values as further outputs."""
        from graphkit import edits

        return self._edited(edits.expose(self._analysis, *values))

    def bypass(self, node: str | int, input: str | int | None = None) -> "Model":
        """The model without this node; its consumers read its input instead."""
        from graphkit import edits

        return self._edited(edits.bypass(self._analysis, node, input))

    def extract(self, inputs: Iterable[str], outputs: Iterable[str]) -> "Model":
        """The part between these values, as a model of its own."""
        from graphkit import edits

        return self._edited(edits.extract(self._analysis, inputs, outputs))

    def lower(self) -> "Model":
        """The same computation in ONNX operators. Raises one error that lists all that stands in the way."""
        if self._document.is_onnx:
            is_native = format_of(self._document) is ONNX_FORMAT
            return self if is_native else self._edited(replace(self._document, format=ONNX_FORMAT.name))
        from graphkit.convert import convert

        return Model(convert(self._analysis).document, self._changes, feeds=self._feeds)

    def to_onnx(self) -> onnx.ModelProto:
        """A new message with all weights read. A PyTorch or Caffe2 graph is lowered first."""
        return to_proto(self.lower()._document)

    def save(self, path: str | os.PathLike[str], *, external_data: bool | None = None) -> None:
        """Writes ONNX, atomically; `path` may be the source file. Weights go to a second file if asked or too large."""
        format = writer_for(path, self._document.dialect)
        assert format.write is not None
        format.write((self.lower() if format.dialect == ONNX else self)._document, path, external_data=external_data)

    def __repr__(self) -> str:
        document = self._document
        count = sum(len(graph.nodes) for graph in document.graphs())
        parts = [f"{count:,} node{'s' * (count != 1)}"]
        if "" in document.opsets:
            parts.append(f"opset {document.opsets['']}")
        name = f" {document.name!r}" if document.name else ""
        return f"<{format_of(document).title}{name}: {', '.join(parts)}>"

    def _ipython_display_(self) -> None:
        self.draw()._ipython_display_()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.draw()._repr_mimebundle_(**options)


def load(
    source: Any,
    *,
    init_net: Any = None,
    inputs: Mapping[str, Any] | None = None,
    weights: Mapping[str, Any] | None = None,
    opset: int | None = None,
    graph: int = 0,
) -> Model:
    """Opens a path, bytes, pasted text, an `onnx.ModelProto` or one of PyTorch's graphs; the content tells which.

    `init_net` holds a Caffe2 net's weights. `inputs` and `weights` are as in `Model.with_inputs` and `with_weights`.
    `opset` is for an ONNX graph that states none, and `graph` picks one of several printed graphs, counting from 0.
    """
    if not isinstance(source, Model):
        model = Model(load_document(source, init_net=init_net, opset=opset, graph=graph))
    elif init_net is None and opset is None and graph == 0:
        model = source
    else:
        raise GraphkitError("init_net=, opset= and graph= apply to a source, not to a model that is already open")
    if inputs is not None:
        model = model.with_inputs(inputs)
    if weights is not None:
        model = model.with_weights(weights)
    if isinstance(source, str | os.PathLike):
        options = {"init_net": init_net, "inputs": inputs, "weights": weights, "opset": opset, "graph": graph or None}
        given = {name: value for name, value in options.items() if value is not None}
        stamps = {path.absolute(): stamp_of(path) for path in map(path_of, (source, init_net)) if path}
        return with_recipe(model, Recipe("load", source, given, stamps))
    return model


def compare(before: Any, after: Any) -> "ComparisonView":
    """What differs between two models, or two sources: diagrams side by side, `.table()` and `.nodes()`."""
    from graphkit.diff import compare as compare_analyses
    from graphkit.display import ComparisonView

    before, after = load(before), load(after)
    return ComparisonView(compare_analyses(before._analysis, after._analysis), before._findings, after._findings)


def verify(
    before: Any,
    after: Any,
    *,
    inputs: Any = None,
    expected: Any = None,
    seed: int = 0,
    sizes: Mapping[str, int] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    timeout: float = 120,
    runtime: str | tuple[str, str] = "onnxruntime",
) -> "VerificationView":
    """Runs both models and compares their outputs; `.status` is "same", "different" or "not compared".

    Inputs that are not given are seeded, with `sizes` for named dims. `expected` outputs take the place of `before`'s.
    `runtime` names the runtime of both models, or is a pair with one for each. If either is a PyTorch module or an
    ExportedProgram, PyTorch runs it as the judge, and `blame()` names its submodules.
    """
    from graphkit.display import VerificationView
    from graphkit.pytorch import judge_and_export
    from graphkit.verification import verify as verify_analyses

    options: dict[str, Any] = {"inputs": inputs, "seed": seed, "sizes": sizes, "rtol": rtol, "atol": atol}
    options |= {"timeout": timeout, "runtime": runtime}
    if found := judge_and_export(before, after, has_expected=expected is not None):
        from graphkit.pytorch.verdict import verify_module

        return VerificationView(verify_module(found[0], load(found[1])._analysis, **options))
    before, after = load(before), load(after)
    options["inputs"] = inputs_for(before, inputs_for(before, inputs, sizes), sizes, source=after)
    return VerificationView(
        verify_analyses(before._analysis, after._analysis, expected=expected, **options), after._analysis
    )


def analysis_of(model: Model) -> "Analysis":
    return model._analysis


def document_of(model: Model) -> Document:
    return model._document


def inputs_for(model: Model, given: Any, sizes: object, source: Model | None = None) -> Any:
    """Where a caller chooses neither inputs nor sizes, those that the model (or `source`) brings and that fit it."""
    if given is not None or sizes is not None or not (feeds := (source or model)._feeds):
        return given
    ports = ((port, feeds[port.name]) for port in model._document.graph.inputs if port.name in feeds)
    fitting = {port.name: item for port, item in ports if not hasattr(item, "shape") or port.type.admits(item.shape)}
    return fitting or None


def findings_of(model: Model) -> "list[Finding]":
    return model._findings


def recipe_of(model: Model) -> Recipe | None:
    """How code can open this model again; None once it or its file is edited, or if it came from memory."""
    recipe = model._recipe
    return recipe if recipe and all(stamp_of(path) == stamp for path, stamp in recipe.stamps.items()) else None


def with_recipe(model: Model, recipe: Recipe) -> Model:
    return Model(model._document, model._changes, model._known, recipe, model._feeds)


def without_caches(model: Model, like: Model | None = None) -> Model:
    """The same model, holding only its graph, as an undo history keeps it. Inference reuses what `like` knows."""
    return Model(model._document, model._changes, None if like is None else like._known, feeds=model._feeds)
