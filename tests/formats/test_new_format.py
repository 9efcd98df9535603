"""A format that is only registered is opened, drawn, inferred, diagnosed, edited, converted, saved and surveyed."""

import ast
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import graphkit as gk
from graphkit import formats
from graphkit.extend import lowering
from graphkit.formats import Format, register_format, registry
from graphkit.ir import ONNX, Dialect, Document, Graph, Node, ValueInfo
from graphkit.lower import registry as lowerings

CALC = Dialect("calc", "Calc", domains=("calc",), identity="copy", runs_in_order=True)
TEXT = "calc a b\nc = plus a b\nd = square c\n"
TYPES = {"a": "float32[n,3]", "b": "float32[3]"}
UNARY = """
from graphkit.formats import Format
from graphkit.ir import ONNX, Document, Graph, Node, ValueInfo

def _read(text, options):
    if not text.content.startswith("unary "):
        return None
    node = Node.of(text.content.split()[1], ["x"], ["y"])
    return Document(Graph((node,), (ValueInfo("x"),), (ValueInfo("y"),)), opsets={"": 17}, ir_version=8)

FORMAT = Format("unary", "Unary program", ONNX, read_text=_read)
"""


def read(text, options):
    """The inputs follow the word calc. Each further line is a node, and the last one is returned."""
    if not text.content.startswith("calc "):
        return None
    (_, *inputs), *lines = map(str.split, text.content.splitlines())
    nodes = tuple(Node.of(op, operands, [result], domain="calc") for result, _, op, *operands in lines)
    return Document(Graph(nodes, tuple(map(ValueInfo, inputs)), (ValueInfo(lines[-1][0]),)), dialect=CALC)


def write(document, path, external_data):
    lines = [["calc", *(port.name for port in document.graph.inputs)]]
    lines += [[*node.outputs, "=", node.op, *node.inputs] for node in document.graph.nodes]
    Path(path).write_text("".join(" ".join(line) + "\n" for line in lines))


FORMAT = Format("calc", "Calc program", CALC, suffixes=(".calc",), read_text=read, write=write)


@pytest.fixture(autouse=True)
def calc():
    register_format(FORMAT)
    lowering("calc", "plus")(lambda b, node, x, y: b.op("Add", x, y))
    lowering("calc", "square")(lambda b, node, x: b.op("Mul", x, x))
    lowering("calc", "copy")(lambda b, node, x: b.op("Identity", x))
    yield
    registry.USER_FORMATS.clear()
    for op in ("plus", "square", "copy"):
        del lowerings._rules["calc", op]


def run(model):
    feeds = {"a": np.arange(6, dtype="float32").reshape(2, 3), "b": np.ones(3, "float32")}
    (result,) = onnxruntime.InferenceSession(model.to_onnx().SerializeToString()).run(None, feeds)
    return result, feeds["a"] + feeds["b"]


def test_it_opens_as_text_as_bytes_and_as_a_file(tmp_path):
    (tmp_path / "sum.txt").write_text(TEXT)
    assert [gk.load(source).format for source in (TEXT, TEXT.encode(), tmp_path / "sum.txt")] == ["calc"] * 3
    assert repr(gk.load(tmp_path / "sum.txt")) == "<Calc program 'sum.txt': 2 nodes>"


def test_it_is_named_among_the_formats_when_nothing_fits():
    with pytest.raises(gk.GraphkitError, match="Caffe2 net or Calc program"):
        gk.load("just\nwords")


def test_its_binary_reader_goes_before_the_refusal_of_archives():
    def unpack(binary, options):
        return Document(Graph(), dialect=CALC) if binary.head.startswith(b"PK\x03\x04calc") else None

    register_format(replace(FORMAT, read_binary=unpack))
    assert gk.load(b"PK\x03\x04calc").format == "calc"


def test_it_is_drawn():
    assert "calc::plus" in gk.load(TEXT, inputs=TYPES).draw().svg


def test_its_shapes_follow_from_its_lowerings():
    values = gk.load(TEXT, inputs=TYPES).values().set_index("name")
    assert (values.loc["d", "dtype"], [*map(str, values.loc["d", "shape"])]) == ("float32", ["n", "3"])


@pytest.mark.parametrize(
    ("text", "types", "code"),
    [
        (TEXT, TYPES | {"b": "float32[4]"}, "shape-conflict"),
        (TEXT.replace("square", "cube"), TYPES, "no-lowering"),
        ("calc a b\nc = plus a d\nd = square b\n", TYPES, "undefined-value"),
    ],
)
def test_it_is_diagnosed(text, types, code):
    assert not gk.load(TEXT, inputs=TYPES).diagnose()
    assert code in {finding.code for finding in gk.load(text, inputs=types).diagnose()}


def test_it_is_converted():
    model = gk.load(TEXT, inputs=TYPES).lower()
    result, total = run(model)
    assert model.format == "onnx"
    np.testing.assert_array_equal(result, total**2)


def test_an_edit_uses_its_identity_operator():
    model = gk.load(TEXT, inputs=TYPES).bypass("d")
    assert list(model.nodes()["op"]) == ["plus", "copy"]
    np.testing.assert_array_equal(*run(model))


def test_the_suffix_decides_whether_it_is_saved_as_itself(tmp_path):
    model = gk.load(TEXT, inputs=TYPES)
    model.save(tmp_path / "sum.calc")
    model.save(tmp_path / "sum.onnx")
    assert (tmp_path / "sum.calc").read_text() == TEXT
    assert gk.load(tmp_path / "sum.onnx").format == "onnx"


def test_the_workbench_opens_it():
    assert gk.inspect(TEXT).model.format == "calc"


def test_a_survey_finds_it(tmp_path):
    (tmp_path / "sum.calc").write_text(TEXT)
    assert list(gk.survey(tmp_path, progress=False)["format"]) == ["calc"]


def test_a_built_in_format_cannot_be_replaced():
    with pytest.raises(gk.GraphkitError, match="built-in"):
        register_format(Format("onnx", "Mine", ONNX))


def test_a_built_in_format_is_a_folder_and_a_name_in_the_registry(tmp_path, monkeypatch):
    (tmp_path / "unary").mkdir()
    (tmp_path / "unary" / "format.py").write_text(UNARY)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "_BUILT_IN", (*registry._BUILT_IN, "unary"))
    model = gk.load(b"unary Relu", inputs={"x": "float32[2]"})
    assert (model.format, [node.op_type for node in model.to_onnx().graph.node]) == ("unary", ["Relu"])
    assert "Relu" in model.draw().svg


def is_text(part, names):
    return isinstance(part, ast.Constant) and part.value in names


def test_only_a_format_and_its_lowerings_test_for_its_names():
    names = {name for one in registry.formats() for name in (one.name, one.dialect.name, *one.dialect.domains) if name}
    package, found = Path(gk.__file__).parent, set()
    for path in package.rglob("*.py"):
        folder = path.relative_to(package).parts[0]
        for test in () if folder in ("formats", "lower") else ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(test, ast.Compare | ast.Match) and re.search("format|dialect|domain", ast.unparse(test)):
                found |= {(folder, part.value) for part in ast.walk(test) if is_text(part, names)}
    # Diagrams and `Node.constant` know a few operators by name: prim::Constant, prim::ListConstruct and prim::GetAttr.
    # ATen's schemas lie in ops/, below the reader and the lowerings that both need them.
    assert found <= {("draw", "prim"), ("ir", "prim"), ("ops", "aten"), ("ops", "higher_order")}
