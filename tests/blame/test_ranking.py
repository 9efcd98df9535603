"""A fault is planted at a known node, and `blame()` must put that node first."""

import json

import numpy as np
import pytest

import graphkit as gk
from tests.blame.helpers import (
    IMAGES,
    ROWS,
    all_values,
    blocks,
    changed,
    convolutions,
    optimized,
    quantized,
    relative,
    with_outlier,
)
from tests.verification.helpers import model, renumbered

STYLES = ["dynamic", "QDQ", "QOperator"]


def nameless(proto):
    return renumbered(proto, 0)[0]


def worst(before, after, inputs):
    return gk.verify(before, after, inputs=inputs).blame().iloc[0]


def test_the_corpus(corpus):
    cases = sorted(corpus.glob("numerics/*/truth.json"))
    for path in cases:
        truth, inputs = json.loads(path.read_text()), dict(np.load(path.with_name("inputs.npz")))
        assert worst(path.with_name(truth["source"]), path.with_name(truth["twin"]), inputs).node in truth["culprit"]
    assert cases


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("factor", "words"), [(300, "its input 'normed2'"), (1 / 300, "its weight 'up2'")])
def test_an_outlier_is_blamed_on_the_layer_that_is_quantised(style, factor, words, tmp_path):
    before = with_outlier(blocks(), factor)
    after = quantized(before, style, ROWS, tmp_path)
    assert gk.verify(before, after, inputs=ROWS).first_divergence == "product2"
    found = worst(before, nameless(optimized(after, tmp_path)), ROWS)
    assert (found.node, found.module) == ("/2/up/MatMul", "2/up")
    assert words in found.evidence


@pytest.mark.parametrize("style", STYLES[1:])
def test_a_float_activation_is_not_blamed_for_the_rounding_that_the_next_layer_asks_for(style, tmp_path):
    after = changed(quantized(blocks(), style, ROWS, tmp_path), active1_scale=lambda scale: scale * 100)
    assert worst(blocks(), nameless(optimized(after, tmp_path)), ROWS).node == "/1/down/MatMul"


@pytest.mark.parametrize("style", STYLES[1:])
@pytest.mark.parametrize(
    ("name", "factor", "words"),
    [
        ("result", 1 / 6, "quantised range"),
        ("result", 40, "in steps of"),
        ("kernel1_scale", 1.5, "1.5 times as large"),
        ("kernel1_zero_point", 1.1, "shifted by"),
    ],
)
def test_a_wrong_scale_or_zero_point_is_not_blamed_on_the_next_layer(style, name, factor, words, tmp_path):
    changes = {name.replace("result", "h2_scale" if style == "QDQ" else "product1_scale"): lambda old: old * factor}
    if "product1_scale" in changes:  # QLinearConv's bias is in units of its input's scale.
        changes["bias2_quantized"] = lambda bias: bias / factor
    after = changed(quantized(convolutions(), style, IMAGES, tmp_path), **changes)
    first, second = gk.verify(convolutions(), nameless(after), inputs=IMAGES).blame().head(2).itertuples()
    assert first.node == "/1/Conv"
    assert words in first.evidence
    assert second.harm < first.harm / 5


@pytest.mark.parametrize("style", STYLES)
def test_sound_int8_has_no_first_divergence(style, tmp_path):
    result = gk.verify(convolutions(), quantized(convolutions(), style, IMAGES, tmp_path), inputs=IMAGES)
    assert (result.status, result.first_divergence) == ("different", None)
    assert "No one node stands out" in result.reason
    assert result.blame().harm.max() < 0.03


@pytest.mark.parametrize(
    ("network", "inputs", "change", "node", "words"),
    [
        (blocks, ROWS, {"up1": np.transpose}, "/1/up/MatMul", "transposed"),
        (blocks, ROWS, {"bias3": np.negative}, "/3/up/Add", "-1 times as large"),
        (blocks, ROWS, {"epsilon2": lambda _: 0.05}, "/2/norm/Add", "0.05"),
        (convolutions, IMAGES, {"kernel2": lambda kernel: kernel[::-1]}, "/2/Conv", ""),
    ],
)
def test_one_fault_is_the_only_suspect_after_fusing(network, inputs, change, node, words, tmp_path):
    after = changed(network(), **change)
    (found,) = gk.verify(network(), nameless(optimized(after, tmp_path)), inputs=inputs).blame().itertuples()
    assert found.node == node
    assert words in found.evidence
    assert found.harm == pytest.approx(relative(*(all_values(one, inputs)["h4"] for one in (network(), after))), 1e-3)


def test_each_of_two_faults_has_its_own_harm_and_the_earlier_is_the_divergence():
    faults = {"/0/down/MatMul": {"down0": lambda weight: weight * 1.05}, "/3/up/MatMul": {"up3": np.transpose}}
    result = gk.verify(blocks(), changed(blocks(), **faults["/0/down/MatMul"], **faults["/3/up/MatMul"]), inputs=ROWS)
    assert list(result.blame().node) == ["/3/up/MatMul", "/0/down/MatMul"]
    for row in result.blame().itertuples():
        outputs = (all_values(one, ROWS)["h4"] for one in (blocks(), changed(blocks(), **faults[row.node])))
        assert row.harm == pytest.approx(relative(*outputs), 1e-3)
    assert result.first_divergence == "branch0"


def test_an_error_that_nothing_reads_ranks_below_a_smaller_one_that_matters():
    text = """g (float[9] x) => (float[9] y) <float faint = {1e-3}, float a = {%s}, float b = {%s}> {
        side = Mul(x, a)  damped = Mul(side, faint)  e = Exp(x)  main = Mul(e, b)  y = Add(main, damped) }"""
    table = gk.verify(model(text % (2, 3)), model(text % (5, 3.1))).blame()
    assert list(table.node) == ["main", "side"]
    assert table.own_sqnr_db[0] > table.own_sqnr_db[1]


def test_a_leading_cause_is_found_among_more_suspects_than_get_a_run():
    """Every Mul is wrong. The least wrong one alone leads straight to the output."""

    def fanned(factor, slight):
        sides = "".join(f"s{n} = Mul(s{n - 1}, k) " for n in range(1, 60))
        constants = f"<float k = {{{factor}}}, float j = {{{slight}}}, float faint = {{1e-7}}>"
        body = f"s0 = Sin(x) {sides} damped = Mul(s59, faint) main = Mul(x, j) y = Add(main, damped)"
        return model(f"g (float[n] x) => (float[n] y) {constants} {{ {body} }}")

    table = gk.verify(fanned(-1, 2), fanned(-1.01, 2.008), inputs=[np.linspace(1, 2, 2**20)]).blame()
    assert (table.node[0], table.measured[0]) == ("main", True)
    assert table.harm[0] == pytest.approx(0.004, 1e-2)


@pytest.mark.parametrize("factor", [1.02, 8])
def test_a_scale_that_a_later_layer_undoes_is_no_fault(factor):
    moved = changed(
        convolutions(), kernel1=lambda k: k * factor, bias1=lambda b: b * factor, kernel2=lambda k: k / factor
    )
    result = gk.verify(convolutions(), moved, inputs=IMAGES)
    assert (result.status, len(result.blame())) == ("same", 0)
    faulty = changed(moved, kernel0=lambda kernel: kernel * 1.2)
    assert list(gk.verify(convolutions(), faulty, inputs=IMAGES).blame().node) == ["/0/Conv"]


def test_another_spelling_of_a_norm_is_no_fault():
    head = f"g (float[4,16] x) => (float[4,16] y) <float[16] one = {{{','.join('1' * 16)}}}, float e = {{1e-5}}>"
    fused = model(f"{head} {{ a = Tanh(x)  n = LayerNormalization(a, one)  y = Elu(n) }}")
    spelt = f"""{head} {{ a = Tanh(x)  m = ReduceMean<axes = [-1]>(a)  c = Sub(a, m)  s = Mul(c, c)
        v = ReduceMean<axes = [-1]>(s)  p = Add(v, e)  r = Sqrt(p)  q = Div(c, r)  y = Elu<alpha = %s>(q) }}"""
    sound = gk.verify(fused, model(spelt % 1.0))
    assert sound.blame().empty
    assert dict(zip(sound.values().name, sound.values().name_after, strict=True)) == {"a": "a", "n": "q", "y": "y"}
    assert "6 values of the second model: 'm', 'c'" in sound.unmatched[0]
    assert list(gk.verify(fused, model(spelt % 2.0)).blame().node) == ["y"]


def test_sound_float16_blames_nothing_and_a_slight_fault_in_it_is_found():
    sound, faulty = (
        gk.load(proto).apply("to_float16", inputs=ROWS)
        for proto in (blocks(), changed(blocks(), up1=lambda w: w * 1.03))
    )
    assert gk.verify(blocks(), sound, inputs=ROWS).blame().empty
    assert list(gk.verify(blocks(), faulty, inputs=ROWS).blame().node) == ["/1/up/MatMul"]


def test_float16_is_blamed_where_it_first_overflows_whichever_model_comes_first():
    text = "g (%s[2,4] x) => (%s[2,4] y) { a = Neg(x)  s = Mul(a, a)  r = Sqrt(s)  y = Div(a, r) }"
    models, x = (model(text % (name, name)) for name in ("float", "float16")), np.arange(200, 1000, 100).reshape(2, 4)
    full, narrow = models
    for result in (gk.verify(full, narrow, inputs=[x]), gk.verify(narrow, full, inputs=[x])):
        assert (list(result.blame().node), result.first_divergence) == (["s"], "s")
        assert "reaches 8.1e+05, and float16 ends at 65,504" in result.blame().evidence[0]


def test_a_changed_shape_or_a_failure_is_blamed_where_it_arises():
    text = "g (float[1,1,8] x) => (y) { a = Exp(x)  p = MaxPool<kernel_shape = [2], strides = [%d]>(a)  y = Neg(p) }"
    (found,) = gk.verify(model(text % 1), model(text % 2)).blame().itertuples()
    assert (found.node, found.harm) == ("p", np.inf)
    assert "shape [1, 1, 4], not [1, 1, 7]" in found.evidence
    text = "g (float[n] x) => (y) <int64[2] i = {0, %d}> { a = Exp(x)  p = Gather(a, i)  y = Neg(p) }"
    (found,) = gk.verify(model(text % 1), model(text % 9), inputs=[np.arange(4.0)]).blame().itertuples()
    assert found.node == "p"
    assert "out of data bounds" in found.evidence


def test_a_node_that_was_taken_out_shows_at_the_next_value():
    text = "g (float[3,4] x) => (y) { a = Sin(x)  %s  f = Flatten<axis = 0>(%s)  y = Exp(f) }"
    result = gk.verify(model(text % ("r = Relu(a)", "r")), model(text % ("", "a")))
    assert (list(result.blame().node), result.first_divergence) == (["r"], "f")


def test_random_numbers_are_not_blamed():
    text = """g (float[64] x) => (float[64] y, float[64] z) { r = RandomNormalLike(x)  z = Add(x, r)
        a = Elu<alpha = %s>(x)  y = Neg(a) }"""
    assert list(gk.verify(model(text % 1.0), model(text % 2.0)).blame().node) == ["a"]


def chain(seeds):
    """A layer for each seed, named by its place as exporters do."""
    layer = '["/{0}/Gemm"] a{0} = Gemm(h{0}, w{0}) ["/{0}/Relu"] h{1} = Relu(a{0}) '
    body = "".join(layer.format(n, n + 1) for n in range(len(seeds)))
    ports = "".join(f", float[32,32] w{n}" for n in range(len(seeds)))
    weights = {f"w{n}": np.random.default_rng(seed).normal(size=(32, 32)) / 4 for n, seed in enumerate(seeds)}
    plain = model(f"g (float[16,32] h0 {ports}) => (float[16,32] y) {{ {body} y = Identity(h{len(seeds)}) }}")
    return plain.with_weights({name: np.float32(array) for name, array in weights.items()})


@pytest.mark.parametrize(
    ("seeds", "pair", "words"), [([0, 1, 3, 4], ("a4", "a3"), "lacks"), ([0, 1, 9, 2, 3, 4], ("a4", "a5"), "adds")]
)
def test_layers_after_one_that_was_added_or_taken_out_are_not_paired_by_name(seeds, pair, words):
    result = gk.verify(chain(range(5)), chain(seeds))
    (culprit,) = result.blame().itertuples()
    assert culprit.node == "/2/Gemm" and f"{words} Gemm and Relu" in culprit.evidence
    assert pair in zip(result.values()["name"], result.values()["name_after"], strict=True)


def test_pairs_that_no_numbers_bear_out_are_called_doubtful():
    def doubts(seeds):
        return "may be wrong" in " ".join(gk.verify(chain(range(4)), chain(seeds)).unmatched)

    assert doubts([5, 6, 7, 8]) and not doubts([0, 6, 2, 3])


def test_a_lost_bias_is_not_blamed_on_each_of_its_readers():
    text = """g (float[8,4] x) => (float[8,4] y) <float[4] bias = {1, 2, 3, 4}> {
        a = Sin(x)  %s  c = Tanh(%s)  d = Cos(%s)  e = Mul(c, d)  y = Exp(e) }"""
    whole, lacking = model(text % ("[shift] b = Add(a, bias)", "b", "b")), model(text % ("", "a", "a"))
    assert list(gk.verify(whole, lacking).blame()["node"]) == ["shift"]


def test_a_mask_in_float16_is_not_blamed_beside_an_overflow():
    text = """g (float[2,8] x) => (float[2,8] y) <float[8] fill = {0, 0, 0, 0, F, F, F, F}, float big = {100}> {
        h = Cast<to=T>(x)  mask = Cast<to=T>(fill)  k = Cast<to=T>(big)  s = Sin(h)  [masked] m = Add(s, mask)
        p = Softmax(m)  u = Mul(h, k)  [square] q = Mul(u, u)  r = Sqrt(q)  v = Div(u, r)  z = Add(p, v)
        y = Cast<to=1>(z) }"""
    full, half = (
        model(text.replace("F", fill).replace("=T", to)) for fill, to in (("-3.4e38", "=1"), ("-65504", "=10"))
    )
    result = gk.verify(full, half, inputs={"x": np.linspace(-3, 3, 16).reshape(2, 8)})
    assert list(result.blame()["node"]) == ["square"]


def test_weights_that_the_runtime_stores_in_blocks_are_not_called_changed(tmp_path):
    text = "g (float[1,16,6,6] x, float[16,16,3,3] w) => (float[1,16,6,6] y) { y = Conv<pads=%s>(x, w) }"
    weights = {"w": np.random.default_rng(0).normal(size=(16, 16, 3, 3)).astype("float32")}
    even, shifted = (model(text % pads).with_weights(weights) for pads in ([1, 1, 1, 1], [0, 0, 2, 2]))
    assert "weight" not in worst(even, optimized(shifted.to_onnx(), tmp_path), None).evidence


def test_another_activation_is_found_inside_a_fused_convolution(tmp_path):
    other = convolutions()
    other.graph.node[5].op_type = "Tanh"
    culprit = worst(convolutions(), optimized(other, tmp_path), IMAGES)
    assert culprit.node == "/2/Relu" and "Tanh in the place of Relu" in culprit.evidence


def test_a_lost_bias_leads_the_part_that_it_lies_in():
    text = """g (float[8,4] x) => (float[8,4] y) <float[4] bias = {1, 2, 3, 4}> {
        a = Sin(x)  %s  c = Add(%s, x)  y = Tanh(c) }"""
    whole, lacking = model(text % ("[shift] b = Add(a, bias)", "b")), model(text % ("", "a"))
    culprit = worst(whole, lacking, None)
    assert culprit.node == "shift" and "lacks its weight 'bias'" in culprit.evidence


def test_a_transpose_that_moved_past_a_gather_is_not_blamed_for_a_fault_beside_it():
    text = """g (float[2,8,8] x, float[1,8,8] z) => (float[1,8,8] y) <int64[1] row = {1}> {
        %s  [softmax] p = Softmax<axis=%d>(z)  c = Flatten<axis=2>(b)  m = MatMul(p, c)  y = Sin(m) }"""
    first = "t = Transpose<perm=[0,2,1]>(x)  b = Gather(t, row)"
    second = "u = Gather(x, row)  b = Transpose<perm=[0,2,1]>(u)"
    result = gk.verify(model(text % (first, 2)), nameless(model(text % (second, 1)).to_onnx()))
    assert list(result.blame()["node"]) == ["softmax"]


@pytest.mark.parametrize("cast", ["Cast<to=TO>(w)", "CastLike(w, h)"])
@pytest.mark.parametrize("seed", range(3))
def test_a_patch_embedding_is_blamed_and_not_its_transposed_copy_or_its_cast(seed, cast):
    text = f"""g (float[2,12,6,6] h0, float[12,12,1,1] w) => (float[2,36,12] y) <int64[3] s = {{2, 12, 36}}> {{
        h = Cast<to=TO>(h0)  k = {cast}  [embed] a = Conv(h, k)  r = Reshape(a, s)  t = Transpose<perm=[0,2,1]>(r)
        e = Sin(t)  n = Neg(e)  y = Cast<to=1>(n) }}"""
    weight, noise = np.random.default_rng(seed).normal(size=(2, 12, 12, 1, 1)).astype("float32")
    before = model(text.replace("TO", "1")).with_weights({"w": weight})
    after = model(text.replace("TO", "10")).with_weights({"w": weight + noise / 20})
    assert list(gk.verify(before, after, inputs=IMAGES).blame()["node"]) == ["embed"]


def test_overflows_cast_no_doubt_on_the_pairs():
    squares = "".join(f"q{n} = Mul(s{n}, s{n})  r{n} = Sqrt(q{n})  s{n + 1} = Add(r{n}, s0) " for n in range(4))
    text = f"g (float[16] x) => (float[16] y) {{ s0 = Cast<to=%d>(x)  {squares} y = Cast<to=1>(s4) }}"
    result = gk.verify(model(text % 1), model(text % 10), inputs=[np.linspace(300, 400, 16)])
    assert result.first_divergence == "q0" and not result.unmatched


@pytest.mark.parametrize(("third", "is_rounding"), [(0.33333334, True), (0.334, False)])
def test_the_evidence_tells_amplified_rounding_from_a_fault(third, is_rounding):
    text = """<ir_version: 9, opset_import: ["": 18]> g (float[64] x) => (y) <float k = {%s}, float big = {1e6}>
        { t = %s(x, k) s = Mul(t, big) y = Sin(s) }"""
    result = gk.verify(gk.load(text % (3, "Div")), gk.load(text % (third, "Mul")))
    assert ("amplifies" in result.blame()["evidence"][0]) == is_rounding
