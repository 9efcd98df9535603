"""Names the files that people mistake for a graph, and says what to do instead."""

import re

from graphkit.formats import wire

_EXPORT = "export the module with torch.export.export and torch.export.save, or with torch.onnx.export"
_TORCHSCRIPT = "open it with torch.jit.load and pass the module to gk.load, or paste print(module.inlined_graph)"
_TENSORFLOW = "convert it with tf2onnx"

_SIGNATURES = [
    (rb"PK\x03\x04.{26}[^\0]{1,200}?\.pt2(?![/.])", "a zip archive that holds a .pt2 file; unpack it first"),
    (rb"PK\x03\x04.{26}[^\0]{0,200}?(?:/code/|constants\.pkl|model\.json)", f"a TorchScript archive; {_TORCHSCRIPT}"),
    (rb".{4}\0{4}\{\s*[\"}]", "a safetensors file, which holds weights but no graph"),
    (rb"\x80[\x02-\x05]", f"a Python pickle, such as a PyTorch checkpoint, which is never opened; {_EXPORT}"),
    (rb"...\0ORTM", "an .ort file, onnxruntime's own format; open the .onnx file that it was made from"),
    (rb"...\0TFL3", f"a TensorFlow Lite model; {_TENSORFLOW}"),
    (rb"\x89HDF\r\n", f"an HDF5 file, such as a Keras or TensorFlow model; {_TENSORFLOW}"),
    (rb"GGUF.\0", "a GGUF file, which holds weights but no graph"),
    (rb"\x93NUMPY", "a NumPy array, not a graph"),
    (rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|7z\xbc\xaf", "a compressed file; unpack it first"),
    (rb".{257}ustar[\0 ]", "a tar archive; unpack it first"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|%PDF-", "a picture or a PDF, not a model"),
    (rb"\0{16}", "filled with zeros at its start, as an unfinished download is; download it again"),
    # A GraphDef is a list of nodes, each of which starts with a name and then an operator.
    (
        rb"\x0a[\x80-\xff]{0,4}[\0-\x7f]\x0a.[\w/.-]+\x12.[A-Z]\w+[\x1a\x22\x2a]",
        f"a TensorFlow GraphDef; {_TENSORFLOW}",
    ),
    (
        rb"\x08\x01\x12[\x80-\xff]{0,4}[\0-\x7f]\x0a[\x80-\xff]{0,4}[\0-\x7f][\x0a\x12\x22]",
        f"a TensorFlow SavedModel; {_TENSORFLOW}",
    ),
]

_WRAPPERS = [
    (r"\s*version https://git-lfs\.", "a Git LFS pointer, not the model itself; run `git lfs pull`"),
    (
        r"(?is)\s*(?:<!--.*?-->\s*|<\?xml[^>]*>\s*)?<(?:!doctype\s+html|html|head|body)\b",
        "an HTML page, not a model; download the raw file, not the page that shows it",
    ),
    (r'\s*\{\s*"cells"', "a Jupyter notebook, not a model"),
    (r"\s*/annex/objects/", "a git-annex pointer, not the model itself; run `git annex get`"),
]

_OTHER_TEXTS = [
    (
        r"\bModelProto\(ir_version=|\bGraphProto\(['\"]|\bGraph(?:View)?\(\s*+name=.*+\s*+inputs=\(",
        "a notebook's summary of an ONNX model, which leaves out its nodes; paste the output of print(model)",
    ),
    (
        r'\bop_type: "',
        "a part of an ONNX graph, such as a node or a function; paste print(model) or print(model.graph)",
    ),
    (r'\bnode\s*\{\s*name:\s*"[^"\n]*"\s*op:', f"a TensorFlow GraphDef in text form; {_TENSORFLOW}"),
    (r"(?m)^[ \t]*layers?\s*\{", "a Caffe prototxt; graphkit reads Caffe2 nets, not Caffe ones"),
    (
        r"(?m)^[ \t]*def forward\(self",
        "Python code, not a graph; print torch.export.export(module, inputs), or a ScriptModule's .inlined_graph",
    ),
    (r"\A\s*<\?xml", "an XML file, such as an OpenVINO model or a server's error message"),
    (r'\A\s*[\[{]\s*["{]', "JSON, but not an ONNX model"),
]


def name_binary(head: bytes, tail: bytes) -> str | None:
    """`head` and `tail` are the file's first and last few kilobytes."""
    for signature, name in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return name
    if not head.startswith(b"PK\x03\x04"):
        return None
    listing = head + tail  # A zip file lists its members at the end.
    if b"constants.pkl" in listing or b"/code/" in listing:
        return f"a TorchScript archive; {_TORCHSCRIPT}"
    if b".npy" in head[:300]:
        return "a NumPy archive, which holds arrays but no graph"
    if b"data.pkl" in listing:
        return f"a PyTorch checkpoint, which holds weights or pickled objects but no graph; {_EXPORT}"
    if b"model.weights.h5" in listing:
        return f"a Keras or TensorFlow model; {_TENSORFLOW}"
    return "a zip archive; unpack it first"


def explain_protobuf(fields: list[tuple[int, int]], damage: wire.WireError | None) -> str | None:
    """For a part of a model, or a truncated one. `fields` are the top-level fields' numbers and wire types."""
    numbers, ir_version = {number for number, _ in fields}, (1, wire.VARINT)
    if damage is None and (2, wire.VARINT) in fields and numbers <= {1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12}:
        return "this is a single ONNX tensor, such as a test input, not a model"
    if damage is None and {1, 12} <= numbers and ir_version not in fields:
        return "this is a bare ONNX GraphProto; wrap it with onnx.helper.make_model, which states the opset"
    if fields[:1] == [ir_version] and numbers <= {1, 2, 3, 4, 5, 6, 8}:
        return f"this starts like an ONNX file but is truncated: {damage or 'it has no graph'}"
    if damage is not None and (2, wire.BYTES) in fields[:2]:
        return f"this starts like a Caffe2 NetDef but is truncated or damaged: {damage}"
    return None


def name_wrapper(text: str) -> str | None:
    """Text that is no model, whatever it quotes further down."""
    return next((name for pattern, name in _WRAPPERS if re.match(pattern, text[:4096])), None)


def name_other_text(text: str) -> str | None:
    return next((name for pattern, name in _OTHER_TEXTS if re.search(pattern, text[:65536])), None)
