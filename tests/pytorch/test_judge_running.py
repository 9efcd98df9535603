"""How verify calls a module, what it compares, and that it leaves no trace."""

import copy
import dataclasses
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from torch import nn

import graphkit as gk
from benchmarks.torch_networks import exported
from tests.runtime.runtimes import swapping

pytestmark = pytest.mark.filterwarnings("ignore")
X, Y, Z = torch.linspace(-2, 3, 96).reshape(3, 4, 8).mul(7).cos()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Restless(nn.Module):
    """Changes all that it can reach."""

    def __init__(self):
        super().__init__()
        self.norm, self.drop, self.linear = nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 8)
        self.register_buffer("calls", torch.zeros(()))
        self.seen, self.is_restless, self.fails = [], False, False

    def forward(self, x):
        result = self.linear(self.drop(self.norm(x)))
        if self.is_restless:
            x += 1
            self.calls += 1
            self.linear.weight.data.clamp_(max=0)
            self.linear.bias.data = self.linear.bias.data * 2
            self.norm.train()(x)
            self.seen.append(random.random() + np.random.rand() + torch.rand(1))
            self.last = x
            self.linear.register_forward_hook(lambda *_: None)
        if self.fails:
            raise ValueError("no")
        return result


def snapshot(module, x):
    tensors = [*module.state_dict().values(), module.linear.weight.grad, x, torch.get_rng_state()]
    parts = [(part.training, sorted(vars(part)), len(part._forward_hooks)) for part in module.modules()]
    others = random.getstate(), np.random.get_state()[1].tolist(), torch.backends.mha.get_fastpath_enabled()
    return [tensor.tolist() for tensor in tensors], parts, len(module.seen), others, torch.is_grad_enabled()


@pytest.mark.parametrize("fails", [False, True])
def test_the_module_and_its_inputs_are_left_as_they_were(fails):
    module, x = Restless(), X.clone()
    module(x).sum().backward()
    export = exported(copy.deepcopy(module).eval(), (X,))
    module.is_restless, module.fails, module.drop.training = True, fails, False
    before = snapshot(module, x)
    result = gk.verify(module, export, inputs=[x, x])
    if fails:
        assert result.status == "not compared" and "ValueError at test_judge_running.py:" in result.reason
    else:
        assert result.status == "same" and len(result.values()) == 2
        assert "The module is in training mode" in result.reason and "changes the module's" in result.reason
    assert snapshot(module, x) == before


def test_one_submodule_in_training_mode_is_named():
    module = Restless().eval()
    export = exported(module, (X,))
    assert "training" not in gk.verify(module, export, inputs=X).reason
    module.drop.train()
    result = gk.verify(module, export, inputs=X)
    assert result.status == "same" and "'drop' is in training mode" in result.reason


def test_a_random_module_is_not_compared_and_told_where_it_draws():
    module = Function(lambda x: nn.functional.dropout(x.relu(), 0.5)).eval()
    result = gk.verify(module, exported(nn.ReLU(), (X,)), inputs=X)
    assert result.status == "not compared"
    assert "draws random numbers, in the forward of Function at test_judge_running.py:" in result.reason


def test_an_export_that_was_made_in_training_mode_differs():
    module = nn.Sequential(nn.Linear(8, 8), nn.Dropout())
    result = gk.verify(module, torch.export.export(module, (X,)), inputs=[X])
    assert result.status == "different" and "Only the export draws random numbers" in str(result)
    assert list(result.blame()["module"]) == ["1"]


def test_large_statistics_and_a_generator_are_put_back():
    norm, generator, x = nn.BatchNorm1d(70_000), torch.Generator(), torch.randn(2, 70_000)
    module = Function(lambda x: norm.train()(x) + torch.rand(1, generator=generator))
    module.norm, module.generator, state = norm, generator, generator.get_state()
    assert "draws random numbers" in gk.verify(module, exported(nn.ReLU(), (x,)), inputs=x).reason
    assert not norm.running_mean.any() and torch.equal(generator.get_state(), state)


def test_a_narrow_weight_that_is_not_read_leaves_the_tolerance_alone():
    module = Function(lambda x: x * 1.005).eval()
    module.teacher = nn.Linear(8, 8).half().eval()
    assert gk.verify(module, exported(Function(lambda x: x + 0), (X,)), inputs=X).status == "different"


class Limiter(nn.Module):
    def forward(self, x):
        assert x.isfinite().all()
        if torch.ones(2).sum() > 9:
            return x
        return x / 4 if x.max() > 4 else x * 2


def test_a_branch_that_the_inputs_decide_is_said_not_to_be_covered():
    module = Limiter().eval()
    (caveat,) = gk.verify(module, exported(module, (X,)), inputs=X).caveats
    assert f"test_judge_running.py:{Limiter.forward.__code__.co_firstlineno + 4}," in caveat
    assert not gk.verify(module, exported(torch.jit.script(module), (X,)), inputs=X).caveats


@pytest.mark.parametrize(("x", "is_open"), [(X.relu(), True), (X, False)])
def test_ties_are_named_as_a_possible_cause(x, is_open):
    result = gk.verify(Function(lambda x: x.topk(7)[1]), exported(Function(lambda x: x.topk(7)[1] + 1), (x,)), inputs=x)
    assert result.status == "different" and ("a sound export may give another" in result.reason) == is_open


def test_values_are_refused_once_a_verified_module_has_changed():
    module = nn.Linear(8, 2).eval()
    result = gk.verify(module, exported(module, (X,)), inputs=X)
    module.bias.data += 1
    with pytest.raises(gk.GraphkitError, match="verify it again"):
        result.values()


def test_padded_places_are_computed_as_the_exporter_does_not_as_the_fast_path():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1).eval()
    module = Function(lambda x, padding: encoder(x, src_key_padding_mask=padding)).eval()
    module.encoder, arguments = encoder, (torch.stack([X, Y]), torch.tensor([[0, 0, 0, 0], [0, 0, 1, 1]]).bool())
    assert gk.verify(module, exported(module, arguments), inputs=arguments).status == "same"


@pytest.fixture(scope="module")
def difference():
    module = Function(lambda left, right, unused=None: left - 2 * right).eval()
    return module, exported(module, (X, Y), input_names=["a", "b"])


@pytest.mark.parametrize(
    ("inputs", "sets"),
    [
        ((X, Y), 1),
        ([X.numpy(), Y.double().numpy()], 1),
        ({"right": Y, "left": X.clone().requires_grad_() * 2}, 1),
        ({"b": Y.tolist(), "a": X}, 1),
        (transformers.BatchEncoding({"left": X, "right": Y, "unused": Z}), 1),
        ((X, {"right": Y}), 1),
        ([(X, Y), (Y, Z)], 2),
        ([{"left": X, "right": Y}] * 2, 2),
        (None, 3),
    ],
)
def test_inputs_as_people_have_them(difference, inputs, sets):
    module, export = difference
    result = gk.verify(module, export, inputs=inputs)
    assert result.status == "same" and f"on {sets} set" in result.reason
    assert (
        gk.verify(Function(lambda left, right, unused=None: left - right), export, inputs=inputs).status == "different"
    )


def test_inputs_named_in_the_wrong_order_differ(difference):
    module, _ = difference
    result = gk.verify(module, exported(module, (X, Y), input_names=["right", "left"]), inputs=(X, Y))
    assert result.status == "different" and "input_names by position" in result.reason


def test_an_argument_that_the_exporter_dropped_or_baked_in():
    module = Function(lambda unused, x, y, flip=False: y - x if flip else x - y).eval()
    export = exported(module, (X, Y, Z))
    result = gk.verify(module, export, inputs=(X, Y, Z))
    assert result.status == "same" and "no input for 'unused'" in result.reason
    result = gk.verify(module, export, inputs=(X, Y, Z, True))
    assert result.status == "different" and "'flip'" in result.reason
    assert "give inputs=" in gk.verify(module, export).reason


@dataclasses.dataclass
class Result:
    total: torch.Tensor
    nothing: None
    parts: dict


def test_outputs_in_containers_and_those_that_only_one_side_has():
    module = Function(lambda x: Result(x + 1, None, {"double": x * 2, "rest": (x.sum(0),)})).eval()

    def against(function, **options):
        return gk.verify(module, exported(Function(function), (X,), **options), inputs=X)

    assert against(lambda x: (x + 1, x * 2, x.sum(0))).status == "same"
    assert against(lambda x: (x * 2, x + 1, x.sum(0))).status == "different"
    assert against(lambda x: (x * 2, x + 1, x.sum(0)), output_names=["double", "total", "s"]).status == "same"
    lacking = against(lambda x: (x * 2, x.sum(0)))
    assert lacking.status == "not compared" and "'total' (the export has no such output)" in lacking.reason
    assert against(lambda x: x.sum(1)).status == "not compared"
    assert gk.verify(Function(lambda x: None), exported(nn.ReLU(), (X,)), inputs=X).status == "not compared"
    assert against(lambda x: (x + 1, x * 2, x.sum(0), x.sum(1))).reason.endswith("so nothing checked it.")


def test_an_output_of_zeros_shows_nothing():
    module = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 2, bias=False)).eval()
    nn.init.zeros_(module[1].weight)
    assert gk.verify(module, exported(module, (X,)), inputs=X).status == "not compared"


def test_a_model_output_with_a_cache():
    config = transformers.LlamaConfig(
        vocab_size=20, hidden_size=8, intermediate_size=8, num_hidden_layers=2, num_attention_heads=2
    )
    llama, ids = transformers.LlamaForCausalLM(config).eval(), torch.tensor([[3, 1, 4, 1, 5]])
    wrapper = Function(lambda ids, mask: llama(ids, mask, use_cache=False).logits).eval()
    wrapper.llama = llama
    encoding = transformers.BatchEncoding({"input_ids": ids, "attention_mask": torch.ones_like(ids)})
    result = gk.verify(llama, exported(wrapper, tuple(encoding.values())), inputs=encoding)
    assert result.status == "same" and "layers.0.keys'" in result.caveats[0]


def test_what_cannot_be_judged_is_refused(difference):
    module, export = difference
    for arguments, options, words in [
        ((module, module), {}, "export one"),
        ((module, export), {"inputs": (X, Y), "expected": [X]}, "leave out expected="),
        ((module, export), {"inputs": (X[:2], Y[:2])}, r"'a' is float32\[4,8\]"),
        ((module, export), {"inputs": torch.utils.data.DataLoader([(X, Y)])}, "a list of some of its batches"),
        ((nn.LazyLinear(2), export), {}, "without numbers"),
    ]:
        with pytest.raises(gk.GraphkitError, match=words):
            gk.verify(*arguments, **options)


def test_torch_is_not_imported_for_other_models():
    code = "import sys, graphkit as gk; m = gk.example('loop'); gk.verify(m, m.fix()); print('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.calls = nn.BatchNorm1d(8), 0

    def forward(self, x, *, shift):
        self.calls += 1
        return self.norm(x) + shift


def test_a_scripted_module_and_a_program_with_keywords_are_left_as_they_were():
    export = exported(Function(lambda x, shift: x / (1 + 1e-5) ** 0.5 + shift), (X, Y))
    scripted = torch.jit.script(Counting())
    result = gk.verify(scripted, export, inputs={"x": X, "shift": Y})
    assert result.status == "same" and "training mode" in result.reason
    assert (scripted.calls, scripted.training, scripted.norm.training) == (0, True, True)
    program = torch.export.export(Counting(), (X,), {"shift": Y})  # Its training mode is baked in.
    result = gk.verify(program, export, inputs=(X, Y))
    assert result.status == "different" and "running_mean" in result.reason
    assert not program.state_dict["norm.running_mean"].any()


def test_the_runtime_named_runs_the_export_on_whichever_side():
    module, wrong = nn.Tanh().eval(), swapping(Tanh="Sigmoid")
    export = gk.load('<ir_version: 8, opset_import: ["": 17]> g (float[4,8] x) => (float[4,8] y) { y = Tanh(x) }')
    assert gk.verify(export, module, inputs=[X], runtime=(wrong, "onnxruntime")).status == "different"
    with pytest.raises(gk.GraphkitError, match="name one runtime"):
        gk.verify(module, export, inputs=[X], runtime=(wrong, "onnxruntime:all"))
