import gzip
import io
import json
import pickle
import re
import textwrap
import zipfile
from pathlib import Path

import onnx
import pytest
from google.protobuf import json_format, text_format

import graphkit as gk
from graphkit.formats import detect
from graphkit.formats.wire import bytes_field
from tests.formats.samples import SMALL, heavy, small

ENCODINGS = {
    "protobuf text": text_format.MessageToString(small()),
    "one line": text_format.MessageToString(small(), as_one_line=True) + "\n",
    "2018 protobuf text": re.sub(r"(elem_type|data_type): 1\b", r"\1: FLOAT", text_format.MessageToString(small())),
    "json": json_format.MessageToJson(small()) + "\n",
    "snake case json": json_format.MessageToJson(small(), preserving_proto_field_name=True) + "\n",
    "own syntax": SMALL,
}
SAVED = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "unindented": lambda text: re.sub(r"(?m)^ +", "", text).encode(),
    "indented": lambda text: textwrap.indent(text, "\t").encode(),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n")).encode(),
    "web spaces": lambda text: text.replace("  ", "\xa0\xa0").encode(),
    "prose": lambda text: f"It won't load (see below).\nname: my model\n\n{text}\nAny idea? {{thanks}}\n".encode(),
    "fenced": lambda text: f"I ran\n```\nrun(x)\n```\non\n```text\n{text}```\nand it failed.".encode(),
    "quoted": lambda text: ("They wrote:\n" + textwrap.indent(text, "> ") + "\nOdd.").encode(),
    "windows prose": lambda text: f"Voilà:\n{text}".encode("cp1252"),
}


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_text_loads_however_it_was_saved(encoding, way, tmp_path):
    path = tmp_path / "MODEL.Dat"
    path.write_bytes(SAVED[way](ENCODINGS[encoding]))
    assert gk.load(path).to_onnx() == small()


def test_every_kind_of_source_gives_the_same_model(tmp_path):
    data = small().SerializeToString()
    (tmp_path / "model.txt").write_bytes(data)
    for source in (data, bytearray(data), io.BytesIO(data), SMALL, small(), str(tmp_path / "model.txt")):
        assert gk.load(source).to_onnx() == small()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_truncated_text_is_refused_with_its_place(encoding):
    text = ENCODINGS[encoding]
    with pytest.raises(gk.GraphkitError, match=r"line \d+, column \d+"):
        gk.load(text[: text.index("Relu") + 2].encode())


def test_a_typing_error_is_reported_at_its_line_of_the_paste():
    text = "Hello\n```\n" + ENCODINGS["protobuf text"].replace("op_type", "op_tipe", 1) + "```"
    line = text[: text.index("op_tipe")].count("\n") + 1
    with pytest.raises(gk.GraphkitError, match=rf"line {line}, column 5: .*op_tipe"):
        gk.load(text)


@pytest.mark.parametrize("size", [2, 3, 30, 100, 5000, 1_200_000])
def test_a_truncated_download_is_named(size):
    with pytest.raises(gk.GraphkitError, match="truncated"):
        gk.load(heavy().SerializeToString()[:size])


def archive(*names):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name in names:
            zipped.writestr(name, b"x")
    return buffer.getvalue()


TENSORFLOW_NODE = bytes_field(1, bytes_field(1, b"input") + bytes_field(2, b"Placeholder") + bytes_field(5, b"\n\1a"))
SAFETENSORS_HEADER = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html><pre>graph { node { } }</pre></html>", "HTML page"),
        (archive("m/data.pkl", "m/data/0"), "PyTorch checkpoint"),
        (archive("model.pt2", "model/data.pkl"), r"holds a \.pt2 file; unpack"),
        (pickle.dumps({"w": 1}, protocol=2), "PyTorch checkpoint"),
        (archive("m/data/0", "m/data.pkl", "m/code/__torch__.py", "m/constants.pkl"), "TorchScript archive"),
        (archive("m/data/sample_inputs/data.pkl", "m/archive_format"), "torch.export archive"),
        (archive("w.npy"), "NumPy archive"),
        ((640).to_bytes(8, "little") + SAFETENSORS_HEADER.ljust(640) + bytes(4), "safetensors"),
        (archive("model.onnx"), "zip archive"),
        (len(SAFETENSORS_HEADER).to_bytes(8, "little") + SAFETENSORS_HEADER + bytes(4), "safetensors"),
        (b"\x14\0\0\0ORTM" + bytes(40), r"\.ort file"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (TENSORFLOW_NODE * 2, "TensorFlow GraphDef"),
        (
            b"\x08\x01" + bytes_field(2, bytes_field(1, bytes_field(4, b"serve")) + bytes_field(2, TENSORFLOW_NODE)),
            "TensorFlow SavedModel",
        ),
        (b'node {\n  name: "x"\n  op: "Placeholder"\n}\n', "TensorFlow GraphDef"),
        (b'name: "LeNet"\nlayer {\n  name: "data"\n}\n', "Caffe prototxt"),
        (gzip.compress(small().SerializeToString()), "compressed"),
        (bytes(5000), "unfinished download"),
        (heavy(side=4).graph.initializer[0].SerializeToString(), "single ONNX tensor"),
        (heavy(side=4).graph.SerializeToString(), "GraphProto"),
        (b'{"hidden_size": 384}', "JSON, but not an ONNX model"),
        (b"\n  just some words", "line 2, column 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(content, cause, tmp_path):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(gk.GraphkitError, match=rf"model\.onnx: .*{cause}"):
        gk.load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.onnx", "no such file"),
        (".", "folder"),
        ("https://example.com/m.onnx", "no network"),
        (7, "cannot load"),
        ("", "empty"),
        (Path("a\0b"), "no valid path"),
        (io.StringIO("pyproject.toml"), "this text is not"),
    ],
)
def test_a_source_that_is_no_file_is_named(source, cause):
    with pytest.raises(gk.GraphkitError, match=cause):
        gk.load(source)


def nested_binary(depth):
    graph = b""
    for _ in range(depth):
        graph = bytes_field(1, bytes_field(4, b"If") + bytes_field(5, bytes_field(1, b"g") + bytes_field(6, graph)))
    return b"\x08\x08" + bytes_field(7, graph)


@pytest.mark.parametrize(
    "source",
    [
        nested_binary(31),
        nested_binary(50),
        nested_binary(2000),
        "ir_version: 8\ngraph { " + "node { attribute { g { " * 2000 + "} } } " * 2000 + "}",
        '{"graph": ' + '{"node": [{"attribute": [{"g": ' * 2000 + "{}" + "}]}]}" * 2000 + "}",
        "<ir_version: 8>\n" + "g () => (y) { y = If <b = " * 50_000,
        '<ir_version: 8, doc_string: "a\n#"> g (' + "seq(" * 200_000,
    ],
    ids=["31", "50", "2000", "protobuf text", "json", "own syntax", "after a string of two lines"],
)
def test_deep_nesting_is_refused(source):
    with pytest.raises(gk.GraphkitError, match="nested"):
        gk.load(source)


def test_nesting_at_the_limit_loads_draws_and_saves():
    model = gk.load(nested_binary(30))
    assert len(model.nodes()) == 30
    assert "<svg" in model.draw().svg
    assert model.to_onnx() == onnx.ModelProto.FromString(nested_binary(30))


def test_text_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(detect, "MAX_TEXT_BYTES", 100)
    with pytest.raises(gk.GraphkitError, match="over the limit"):
        gk.load(SMALL.encode())
