"""Programs written against a release keep working: a line here may gain optional parameters, and never goes."""

import argparse
import dataclasses
import inspect
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import graphkit as gk
from graphkit import extend
from graphkit.cli import build_parser
from graphkit.display import VerificationView
from graphkit.repairs import list_passes
from graphkit.runs.births import Birth
from graphkit.verification import Verification
from graphkit.workbench import Workbench

PINNED = Path(__file__).with_name("public_api.txt")
RUN_MEMBERS = ["outputs", "inputs", "table", "array", "arrays", "culprit", "births", "summary", "caveats", "failure"]
RUN_MEMBERS += ["sizes", "costs", "draw"]
REDUCTION_MEMBERS = ["inputs", "made_up", "runs", "minimal", "failure", "summary", "caveats", "save"]


def described(name, member):
    if not (inspect.isfunction(member) or inspect.ismethod(member)):
        return name
    parameters = [one.replace(annotation=one.empty) for one in inspect.signature(member).parameters.values()]
    return f"{name}{inspect.Signature([one for one in parameters if one.name != 'self'])}"


def members(label, kind, only=None):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in only or sorted({*vars(kind), *fields}):
        if not name.startswith("_"):
            assert hasattr(kind, name) or name in fields, f"{label}.{name} is gone"
            yield described(f"{label}.{name}", getattr(kind, name, None))


def surface():
    model = gk.example("dynamic")
    yield from (described(f"gk.{name}", getattr(gk, name)) for name in gk.__all__)
    yield from (described(f"extend.{name}", getattr(extend, name)) for name in extend.__all__)
    yield from members("Model", gk.Model)
    yield from members("Finding", gk.Finding, ["code", "severity", "message", "nodes", "values", "fix"])
    yield from members("Diagram", type(model.draw()))
    yield from members("Findings", type(model.diagnose()))
    yield from members("Comparison", type(gk.compare(model, model)))
    yield from members(
        "Verification",
        Verification,
        ["status", "judge", "reason", "warning", "caveats", "first_divergence", "inputs", "table"],
    )
    yield from members("Verification", Verification, ["values", "unmatched", "blame"])
    yield from members("Verification", VerificationView, ["draw"])
    run = model.run()
    yield from (described(f"Run.{name}", getattr(run, name)) for name in RUN_MEMBERS)
    yield from members("Birth", Birth, ["name", "node", "kind", "harmless", "visit", "message"])
    part = gk.reduce(model, lambda _: True)
    yield from (described(f"Reduction.{name}", getattr(part, name)) for name in REDUCTION_MEMBERS)
    yield from members("Workbench", Workbench)
    yield from members("GraphView", extend.GraphView)
    yield from members("Patch", extend.Patch, ["replace", "insert_after"])
    yield from members("Tensor", extend.Tensor, ["of", "dtype", "shape", "numpy"])
    yield from members("Fact", extend.Fact, ["dtype", "shape", "rank"])
    yield from members("Node", extend.Node, ["of", "op", "name", "domain", "inputs", "outputs", "attr", "with_attrs"])
    yield from members("Builder", extend.Builder, ["op", "ops", "const", "cast", "size"])
    yield from (f"pass {entry.name}({', '.join(entry.options)})" for entry in built_in_passes())
    (commands,) = [action for action in build_parser()._actions if isinstance(action, argparse._SubParsersAction)]
    for name, parser in commands.choices.items():
        flags = sorted(flag for action in parser._actions for flag in action.option_strings)
        yield f"graphkit {name} {' '.join(flags)}"


def built_in_passes():
    return sorted((entry for entry in list_passes() if entry.built_in), key=lambda entry: entry.name)


def test_the_public_surface_is_the_pinned_one():
    assert list(surface()) == PINNED.read_text().splitlines()


def test_tables_have_the_promised_columns():
    model = gk.example("classifier").fix()
    other = model.set_attribute("Gemm_head", "alpha", 3.0)
    comparison, verified = gk.compare(model, other), gk.verify(model, other)
    promised = {
        "name op domain graph inputs outputs": model.nodes(),
        "name graph dtype shape producer": model.values(),
        "node module file line code": model.sources(),
        "label name node value axis origin": model.sizes(),
        "condition when node message": model.requirements(),
        "name op graph parameters weight_bytes bytes macs": model.costs(),
        "scope parameters weight_bytes bytes macs": model.costs(by="scope"),
        "value node op type axis reason": model.explain("logits"),
        "name graph type counterpart": gk.example("jit").counterparts(),
        "severity code message nodes values fix": model.diagnose().table(),
        "name dtype shape min max mean std zeros nan inf smallest visits graph producer": model.run().table(),
        "node op seconds share total_seconds calls live_bytes graph kernel note": model.profile(),
        "name safe summary": gk.passes().table(),
        "name status dtype_before dtype_after shape_before shape_after": comparison.table(),
        "name status op graph changes": comparison.nodes(),
        "name status max_abs_error max_rel_error note": verified.table(),
        "name name_after max_error sqnr_db cosine node graph": verified.values(),
        "node module op harm own_sqnr_db evidence measured nodes nodes_after": verified.blame(),
    }
    assert [" ".join(table) for table in promised.values()] == list(promised)


def test_scopes_are_listed_in_the_order_of_the_layers_wherever_their_constants_stand():
    model = gk.load("""<ir_version: 8, opset_import: ["": 17]> g (float[4] x) => (float[4] y) {
        scale = Constant <value_float = 2.0> ()
        ["/stem/Relu"] a = Relu(x)
        ["/head/Mul"] y = Mul(a, scale)
    }""")
    assert list(model.costs(by="scope")["scope"]) == ["", "stem", "head"]


@pytest.mark.parametrize(
    ("example", "name"),
    [("loop", "keep_out"), ("constant_fill", "ones_Shape"), ("classifier", "pooled_axes"), ("netdef", "conv_1")],
)
def test_the_names_that_repairs_make_up_stay_since_replay_code_may_use_them(example, name):
    assert name in list(gk.example(example).lower().fix().values()["name"])


DOUBLES = """graph(%x : Double(2)):
  %two : int = prim::Constant[value=2]()
  %a : Double(2) = aten::mul(%x, %two)
  %y : Double(2) = aten::tan(%a)
  return (%y)"""
NORM = """<ir_version: 8, opset_import: ["": 17]>
g (float[2,4] x, float[4] scale) => (float[2,4] y) { y = LayerNormalization(x, scale) }"""


def test_the_names_that_conversions_make_up_stay_too():
    assert {"a_const", "a_float32", "y_uncast"} <= set(gk.load(DOUBLES).lower().fix().values()["name"])
    older = gk.load(NORM).apply("set_opset", version=13)
    assert {"y_Mean2D", "y_VarPlusEpsilon", "y_Normalized"} <= set(older.values()["name"])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.explain(5),
        lambda model: model.explain("y", axis=9),
        lambda model: model.costs(by="layer"),
        lambda model: model.draw(unfold=5),
        lambda model: model.draw().save(None),
        lambda model: model.with_weights({"nobody": 1.0}),
        lambda model: model.with_weights({"image": [1.0]}),
        lambda model: gk.example(["loop"]),
    ],
)
def test_a_wrong_argument_is_a_graphkit_error(mistake):
    with pytest.raises(gk.GraphkitError):
        mistake(gk.example("dynamic"))


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()


def test_opening_a_model_loads_no_heavy_library():
    loaded = python("import sys, graphkit as gk; gk.example('loop'); print(*sys.modules)")
    assert not {"pandas", "onnxruntime", "ipywidgets", "anywidget", "graphviz", "torch", "graphkit.infer"} & set(loaded)


def test_no_module_has_the_name_of_a_public_function():
    assert not {module.name for module in pkgutil.iter_modules(gk.__path__)} & set(gk.__all__)


def test_the_demo_prints_findings_table_and_verdict():
    printed = python("import graphkit.examples.__main__")
    assert {"loop_cond_to_bool:", "dtype_after", "same"} <= set(printed)
