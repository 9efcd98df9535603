"""A fault in an export is blamed on the module, and the line, that it lies in."""

import copy
import inspect
import random

import numpy as np
import pytest
import torch
from torch import nn

import graphkit as gk
from benchmarks.planted_faults import stripped, trials
from benchmarks.torch_networks import GatedBlock, exported, network
from graphkit import limits

pytestmark = pytest.mark.filterwarnings("ignore")
X = torch.linspace(-2, 3, 32).reshape(4, 8).cos() * 2


class Middle(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.other = (nn.Linear(8, 8) for _ in range(3))
        self.between = None

    def forward(self, x):
        x = self.first(x)
        if self.between:
            x = self.between(self, x)
        return self.second(x)


def layers(between=None):
    torch.manual_seed(0)
    module = nn.Sequential(nn.Linear(8, 8), Middle(), nn.Linear(8, 4)).eval()
    module[1].between = between
    return module


def blamed(module, export, inputs=X):
    result = gk.verify(module, export, inputs=inputs)
    assert result.status == "different"
    (row,) = result.blame().itertuples()
    return row


@pytest.fixture(scope="module")
def handwritten():
    module, arguments = network("handwritten")
    return module, arguments, exported(module, arguments)


@pytest.mark.parametrize(("name", "exporter"), [("handwritten", "legacy"), ("llama", "default")])
def test_planted_faults_are_blamed_on_their_modules_and_a_sound_export_on_none(name, exporter):
    module, arguments = network(name)
    export = exported(module, arguments, exporter)
    sound = gk.verify(module, export, inputs=arguments)
    assert (sound.status, sound.judge, sound.first_divergence, len(sound.blame())) == ("same", "pytorch", None, 0)
    shown = [row for row in trials(module, arguments, export, 1, random.Random(0)) if "blamed" in row]
    assert len(shown) >= 5
    assert [row for row in shown if not (row["blamed"] and set(row["blamed"]) <= set(row["planted"]))] == []


def test_blame_names_the_node_the_class_and_the_line(handwritten):
    module, arguments, export = handwritten
    module = copy.deepcopy(module)
    module.blocks[1].norm.eps = 0.5
    result = gk.verify(module, export, inputs=arguments)
    module.blocks[1].norm.eps = 1e-5  # The answer is about the module as it was.
    (row,) = result.blame().itertuples()
    assert (row.module, row.module_class, row.node) == (
        "blocks.1.norm",
        "LayerNorm",
        "/blocks.1/norm/LayerNormalization",
    )
    lines, start = inspect.getsourcelines(type(module.blocks[1]).forward)
    assert (row.file, row.line, row.code) == (inspect.getsourcefile(type(module)), start + 1, lines[1].strip())
    assert "epsilon is 1e-05 in the export, not 0.5" in row.evidence
    assert result.first_divergence == f"{row.node}_output_0"
    assert result.values().query("sqnr_db < 80")["module"].iloc[0] == "blocks.1.norm"
    shown = result._repr_mimebundle_()
    assert f"'blocks.1.norm' (LayerNorm) at torch_networks.py:{row.line}" in shown["text/plain"]
    assert "normed = self.norm(x)" in shown["text/html"]


def test_harm_is_what_each_fault_does_to_the_outputs_by_itself():
    module, wrong = layers(), [layers(), layers(), layers()]
    for net in wrong[0], wrong[2]:
        net[0].weight.data *= 1.02
    for net in wrong[1], wrong[2]:
        net[2].bias.data += 0.1
    harms = gk.verify(module, exported(wrong[2], (X,)), inputs=X).blame().set_index("module")["harm"]
    alone = [((net(X) - module(X)).norm() / module(X).norm()).item() for net in wrong[:2]]
    np.testing.assert_allclose(harms[["0", "2"]], alone, rtol=0.3)
    assert list(harms.index) == ["2", "0"]


@pytest.mark.parametrize(("index", "tensor"), [(0, "weight"), (1, "running_mean"), (1, "running_var")])
def test_a_conv_and_the_batch_norm_folded_into_it_are_told_apart(handwritten, index, tensor):
    module, arguments, export = handwritten
    module = copy.deepcopy(module)
    getattr(module.stem[index], tensor).data.view(-1)[3] += 1
    assert blamed(module, export, arguments).module == f"stem.{index}"


def test_a_module_without_a_counterpart_is_said_to_be_not_covered(handwritten):
    module, arguments, export = handwritten
    (note,) = gk.verify(module, export, inputs=arguments).unmatched
    assert note.startswith("Not covered") and "('stem.0')" in note
    assert "did not reach ('1.other')" in gk.verify(layers(), exported(layers(), (X,)), inputs=X).reason


def zeroed(_, x):
    x[:, :2] = 0
    return x


@pytest.mark.parametrize("between", [lambda _, x: x * 3, lambda _, x: x.tanh(), lambda _, x: x.flip(1), zeroed])
def test_what_lies_between_children_is_the_parents(between):
    assert blamed(layers(between), stripped(exported(layers(), (X,)))).module == "1"
    assert blamed(layers(), stripped(exported(layers(between), (X,)))).module == "1"


def test_a_branch_that_tracing_baked_in_is_blamed_on_its_condition():
    def choose(self, x):
        if x.abs().max() > 10:
            return self.other(x)
        return x

    module = layers(choose)
    row = blamed(module, exported(module, (X,)), [X, X * 100])
    assert (row.module, row.code) == ("1", "if x.abs().max() > 10:") and "tracing keeps" in row.evidence


def test_a_check_in_python_takes_no_blame_for_the_layer_after_it():
    def check(_, x):
        assert x.isfinite().all()
        return x

    module = layers(check)
    export = stripped(exported(module, (X,)))
    module[1].second.weight.data *= 1.2
    assert blamed(module, export).module == "1.second"


def test_a_size_that_tracing_baked_in_is_found_without_inputs():
    module = layers(lambda _, x: x.reshape(int(x.shape[0]), 2, 4).relu().flatten(1))
    row = blamed(module, exported(module, (X,), input_names=["x"], dynamic_axes={"x": {0: "n"}}), None)
    assert (row.module, row.op) == ("1", "Reshape")


@pytest.mark.parametrize(
    "made",
    [
        lambda module: torch.jit.trace(module, X),
        lambda module: torch.export.export(module, (X,)),
        lambda module: torch.compile(module),
        lambda module: module.half(),
        lambda module: module.bfloat16(),
    ],
)
def test_other_forms_of_a_module_judge_too_in_either_order(made):
    judge, wrong = made(layers()), layers()
    wrong[1].second.weight.data *= -1
    sound = gk.verify(exported(layers(), (X,)), judge, inputs=X)
    assert (sound.status, len(sound.blame())) == ("same", 0) and "training" not in sound.reason
    row = blamed(judge, stripped(exported(wrong, (X,))))
    assert (row.module, row.module_class) == ("1.second", "Linear")


def test_a_program_is_converted_and_judged(tmp_path):
    module = layers()
    torch.export.save(torch.export.export(module, (X,)), tmp_path / "model.pt2")
    assert gk.verify(module, tmp_path / "model.pt2").status == "same"
    module[1].first.bias.data += 1
    assert blamed(module, tmp_path / "model.pt2").module == "1.first"


def test_past_the_limit_the_outer_modules_are_still_told_apart(monkeypatch):
    module = layers()
    export = exported(module, (X,))
    module[1].first.weight.data *= 2
    monkeypatch.setattr(limits, "MAX_RECORDED_BYTES", 2 * X.nbytes)
    result = gk.verify(module, export, inputs=X)
    assert list(result.blame()["module"]) == ["1"]
    assert "too large to keep" in result.unmatched[-1]


def test_a_step_that_is_lost_before_residual_blocks_is_not_theirs():
    def limit(_, x):
        peak = x.abs().max()
        return x * (4 / peak) if peak > 4 else x

    module = nn.Sequential(Middle(), GatedBlock(8), GatedBlock(8)).eval()
    module[0].between, module[0].second = limit, nn.Identity().eval()
    result = gk.verify(module, exported(module, (X / 9,)), inputs=X * 30)
    assert set(result.blame()["module"]) == {"0"} and "tracing keeps" in result.blame()["evidence"][0]


def test_layers_that_look_alike_before_training_are_told_apart():
    module, arguments = network("fresh_bert")
    export = stripped(exported(module, arguments))
    module.net.encoder.layer[1].attention.self.value.weight.data *= 1.3
    assert blamed(module, export, arguments).module == "net.encoder.layer.1.attention.self.value"


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.lstm = nn.Embedding(20, 8), nn.LSTM(8, 6, 2, batch_first=True, bidirectional=True)
        self.norm, self.gru = nn.LayerNorm(12), nn.GRU(12, 8, batch_first=True)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        x = self.gru(self.norm(self.lstm(self.words(x))[0]))[0] * 2.5
        return self.attention(x, x, x)[0]


@pytest.mark.parametrize("exporter", ["legacy", "pt2"])
def test_recurrent_layers_and_a_child_that_is_never_called(exporter):
    torch.manual_seed(0)
    module, x = Tagger().eval(), torch.randint(20, (2, 7))
    export = gk.load(torch.export.export(module, (x,))) if exporter == "pt2" else exported(module, (x,))
    for weight in ("words.weight", "lstm.weight_hh_l1", "gru.weight_hh_l0", "attention.out_proj.weight"):
        changed = copy.deepcopy(module)
        changed.get_parameter(weight).data *= 1.5
        assert blamed(changed, export, x).module == weight.rpartition(".")[0]


def test_an_added_operator_with_two_readers_is_one_row():
    def network(between):
        torch.manual_seed(0)
        module = nn.Sequential(Middle(), Middle(), nn.Linear(8, 4)).eval()
        module[1].between = lambda self, x: self.other(x := between(x)) * x.sin()
        return module

    assert blamed(network(torch.tanh), exported(network(lambda x: x.tanh() + x), (X,))).module == "1"
