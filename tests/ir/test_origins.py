"""Reading a node's module and source line, in each spelling that PyTorch has had."""

import onnx
import pytest

import graphkit as gk
from graphkit.ir import Node
from graphkit.ir.module_names import paths_named, renumbered_slices
from graphkit.ir.origins import origin_details, origin_of
from graphkit.ir.stacks import Frame, authors_frame, read_stack
from tests.origins import exported, layers, modules_of

NAMES, SITE = "pkg.torch.onnx.name_scopes", "/venv/lib/python3.12/site-packages"


def origin(name="", **details):
    return origin_of(Node("Add", (), ("y",), name=name, details=tuple(details.items())))


@pytest.mark.parametrize(
    "details",
    [
        {"name": "/stage/stage.1/fc/Add"},
        {"namespace": ": Net/stage: Sequential/stage.1: Block/stage.1.fc: Linear/linear: aten.linear.default"},
        {"namespace": "stage: Sequential/stage.1: Block/stage.1.fc: Linear/linear: aten.linear.default"},
        {NAMES: "['', 'stage', 'stage.1', 'stage.1.fc', 'linear']"},
        {NAMES: repr(["L['self']", "L['self'].stage", "L['self'].stage[1]", "getattr(L['self'].stage, '1').fc", "a"])},
        {NAMES: "['', '_orig_mod.stage', '_orig_mod.stage.slice(None, 2, None)._modules.1.fc@1', 'linear']"},
        {"namespace": "stage: Sequential/stage.1: Block/fc: Linear"},
        {"scope": "__module.stage/__module.stage.1/__module.stage.1.fc"},
        {"scope": "app.Net::/torch.nn.Sequential::stage/app.Block::stage.1/torch.nn.Linear::fc"},
        dict(origin_details([("", "Net"), ("stage", ""), ("stage.1", "Block"), ("stage.1.fc", "Linear")])),
    ],
)
def test_every_exporter_gives_one_path(details):
    assert (origin(**details).path, origin(**details).module) == ("stage/stage.1/fc", "stage.1.fc")


def test_a_slice_is_renumbered_only_where_it_counts_from_zero():
    part = "slice(2, None, None)"
    paths = [f"list/{part}.0/fc", f"list/{part}.2/{part}.2.0", f"chain/{part}.2/fc"]
    assert renumbered_slices(paths) == {paths[0]: "list.2/fc", paths[1]: "list.4/list.4.0"}


def test_an_early_trace_gives_names_and_classes():
    found = origin(scope="CNN/Sequential[features]/Conv2d[0]")
    assert (found.module, found.classes[found.path]) == ("features.0", "Conv2d")


def test_a_shared_module_is_where_it_is_registered():
    found = origin(namespace=": Net/decoder: Decoder/encoder.embed: Embedding/embedding: aten.embedding.default")
    assert (found.path, found.classes) == ("encoder/embed", {"": "Net", "encoder/embed": "Embedding"})


def test_what_torch_adds_itself_has_no_origin():
    hook = "_empty_nn_module_stack_from_metadata_hook"
    stack = {"pkg.torch.onnx.stack_trace": 'File "runtime_assert.py", line 24, in insert_deferred_runtime_asserts'}
    found = origin(namespace=f"{hook}: {hook}/size: aten.sym_size.int", **{NAMES: repr([hook, "size"])}, **stack)
    assert (found.path, found.frame) == (None, None)
    assert origin(namespace="mul: aten.mul.Tensor", **{NAMES: "['mul']"}).path is None


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ('File "a.py", line 1, in main\n    run()\n  File "m.py", line 8, in forward\n    y = x\n        ^\n', "y = x"),
        ("File: m.py:8 in forward, code: y = x", "y = x"),
        ("m.py:8:4", ""),
        ("m.py(8): forward\na.py(1): main\n", ""),
        (
            '  File "m.py", line 8\n    def forward(x):\n        y = x\n            ~ <--- HERE\n        return y',
            "y = x",
        ),
    ],
)
def test_stacks_are_read_innermost_last(text, code):
    frame = read_stack(text)[-1]
    assert (frame.place, frame.code) == ("m.py:8", code)


@pytest.mark.parametrize(
    ("inner", "is_chosen"),
    [
        (f"{SITE}/torch/nn/modules/linear.py", False),
        (r"C:\Users\me\.venv\Lib\site-packages\torch\nn\functional.py", False),
        ("/usr/lib/python3/dist-packages/torch/_tensor.py", False),
        ("/src/pytorch/torch/nn/modules/conv.py", False),
        ("<eval_with_key>.12", False),
        ("/home/me/torch_models/block.py", True),
        ("/home/me/torch/block.py", True),
        ("/home/me/torch/onnx/block.py", True),
        ("/home/me/mytorch/nn/block.py", True),
        ("/home/me/envs/torch/lib/python3.12/site-packages/timm/layers/mlp.py", True),
        (f"{SITE}/torchvision/models/resnet.py", True),
        (f"{SITE}/transformers/models/llama/modeling_llama.py", True),
        ("/tmp/ipykernel_7/123.py", True),
    ],
)
def test_frames_inside_torch_are_passed_over(inner, is_chosen):
    stack = [Frame("/app/model.py", 1, "forward"), Frame(inner, 2, "forward")]
    assert authors_frame(stack) is stack[is_chosen]


def test_helpers_and_decorators_of_libraries_are_passed_over():
    own, model = Frame("/app/model.py", 1, "forward"), Frame(f"{SITE}/transformers/modeling.py", 2, "forward")
    helper = Frame(model.file, 3, "rotate_half")
    assert authors_frame([own, Frame(f"{SITE}/einops/einops.py", 9, "rearrange")]) is own
    assert authors_frame([own, model, Frame("layer.py", 9, "forward", "return func(*args, **kwargs)")]) is model
    assert authors_frame([own, model, helper]) is helper
    assert authors_frame([Frame(f"{SITE}/torch/nn/modules/container.py", 9, "forward")]) is None


@pytest.mark.parametrize(
    ("file", "code", "is_own"),
    [
        ("linear.py", "return F.linear(input, self.weight, self.bias)", False),
        ("pooling.py", "return F.max_pool2d(", False),
        ("transformer.py", "x = self.norm2(x + self._ff_block(x))", False),
        ("/app/linear.py", "return F.linear(input, self.weight, self.bias)", True),
        ("net.py", "return F.linear(input, self.weight, self.bias)", True),
        ("conv.py", "return self.act(self.bn(self.conv(x)))", True),
        ("transformer.py", "x = x + self.attn(self.norm1(x))", True),
    ],
)
def test_its_words_tell_a_torch_layer_where_folders_were_stripped(file, code, is_own):
    assert (authors_frame([Frame(file, 9, "forward", code)]) is not None) == is_own


def test_classes_tell_torchs_files_where_folders_were_stripped():
    stack = [Frame("net.py", 1, "forward"), Frame("conv.py", 2, "forward")]
    assert authors_frame(stack, ["net.Net", "torch.nn.modules.conv.Conv2d"]) is stack[0]
    assert authors_frame(stack, ["net.Net", "blocks.conv.Stem"]) is stack[1]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, ["lm/layers.1/mlp"]) for typed in ("lm.layers.1.mlp", "/lm/layers.1/mlp/", "layers[1].mlp")),
        *((typed, ["lm/layers.1/mlp"]) for typed in ("model.layers.1.mlp", "self.lm.layers.1.mlp", "layers/1/mlp")),
        *((typed, ["head/head.0"]) for typed in ("head.0", "head/head.0", "head.head.0")),
        ("mlp", ["lm/layers.1/mlp", "lm/layers.11/mlp"]),
        ("lm.layers", ["lm/layers.1", "lm/layers.11"]),
        *((typed, []) for typed in ("ayers.1", "layers.2", "", "/")),
    ],
)
def test_a_module_is_found_as_people_type_it(typed, meant):
    assert paths_named(typed, ["lm/layers.1/mlp", "lm/layers.11/mlp", "head/head.0"]) == meant


def test_an_old_traces_scope_may_be_spelled_with_dots():
    assert paths_named("Net.Sequential[features]", ["Net/Sequential[features]/ReLU[1]"]) == ["Net/Sequential[features]"]


def test_sources_has_a_row_for_each_node():
    table = layers(2).sources()
    assert list(table.columns) == ["node", "module", "file", "line", "code"]
    assert len(table) == 8
    assert list(table.iloc[5]) == ["s1", "body.layers.1.attn", "/app/model.py", 6, "y = self.step(x)"]


@pytest.mark.parametrize(
    "junk", ["/" * 20_000, ": " * 20_000, "['" * 20_000, "getattr(" * 3000, 'File "' * 9000, "a.py(" * 9000]
)
def test_garbled_metadata_is_only_text(junk):
    proto = layers(1).to_onnx()
    for node, kept in zip(proto.graph.node, range(4), strict=True):
        node.metadata_props[kept].value = node.doc_string = junk
        del node.metadata_props[:kept]
    model = gk.load(proto)
    assert len(model.sources()) == 4
    assert model.costs(by="scope")["parameters"][0] == 9


def test_a_node_without_an_origin_is_placed_only_among_its_neighbours():
    text = """g (float[2] x) => (float[2] y) {
        a = Abs (x) inside = Neg (a) b = Abs (inside) between = Neg (b) c = Abs (between) y = Neg (c) }"""
    model = gk.load(exported(text, {"a": "net.one.a", "b": "net.one.b", "c": "net.two"}))
    assert [modules_of(model)[name] for name in ("inside", "between", "y")] == ["net.one", "net", None]
    assert list(model.sources()["line"]) == [1, None, 3, None, 5, None]


def test_a_body_lies_in_its_owners_module():
    text = """g (float[2] x, bool c) => (float[2] y) {
        y = If (c) <then_branch = t () => (float[2] p) { p = Relu (x) },
                    else_branch = e () => (float[2] q) { q = Neg (x) }> }"""
    assert set(modules_of(gk.load(exported(text, {"y": "gate"}))).values()) == {"gate"}


QDQ = """g (float[1,2] x) => (float[1,2] y) <int8[2,2] w = {1,2,3,4}, float s = {0.5}> {
    xq = QuantizeLinear (x, s)  xd = DequantizeLinear (xq, s)  wd = DequantizeLinear (w, s)
    a = Relu (xd)
    aq = QuantizeLinear (a, s)  ad = DequantizeLinear (aq, s)
    b = MatMul (ad, wd)
    bq = QuantizeLinear (b, s)  y = DequantizeLinear (bq, s) }"""


@pytest.mark.parametrize("by_names", [False, True])
def test_quantisers_belong_to_the_layer_that_they_serve(by_names):
    proto = exported(QDQ, {} if by_names else {"a": "first", "b": "second"})
    names = {"a": "/first/Relu", "b": "/second/MatMul", "ad": "/first/Relu_output_0_DequantizeLinear"}
    for node in proto.graph.node if by_names else ():
        node.name = names.get(node.output[0], "")
    model = gk.load(proto)
    assert modules_of(model) == dict.fromkeys(["xq", "xd", "a", "aq"], "first") | dict.fromkeys(
        ["wd", "ad", "b", "bq", "y"], "second"
    )
    assert model.costs(by="scope").set_index("scope").loc["second", "parameters"] == 4


@pytest.mark.parametrize("name", ["llama_default", "vit_default", "llama_legacy"])
def test_dynamic_quantisation_moves_no_work_to_another_module(corpus, tmp_path, name):
    from onnxruntime.quantization import quantize_dynamic

    proto = onnx.load(corpus / "modern" / name / "model.onnx")
    before = gk.load(proto.SerializeToString()).costs(by="scope")
    quantize_dynamic(proto, tmp_path / "int8.onnx", op_types_to_quantize=["MatMul"])
    quantised = gk.load(tmp_path / "int8.onnx")
    after = quantised.costs(by="scope")
    assert "MatMulInteger" in set(quantised.nodes()["op"])
    assert dict(zip(after["scope"], after["macs"], strict=True)) == dict(
        zip(before["scope"], before["macs"], strict=True)
    )
    assert quantised.sources()["line"][quantised.nodes()["op"] == "MatMulInteger"].isna().all()


def test_both_exporters_give_the_same_costs_by_scope(corpus):
    tables = [gk.load(corpus / f"modern/vit_{kind}/model.onnx").costs(by="scope") for kind in ("default", "legacy")]
    default, legacy = (set(table["scope"][table["macs"] != 0]) for table in tables)
    assert default == legacy
    assert "net/vit/layers.3/mlp/fc1" in default
