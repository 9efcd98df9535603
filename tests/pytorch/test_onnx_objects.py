"""ONNXProgram and onnx_ir's objects, held and printed."""

import numpy as np
import onnx
import onnx_ir
import pytest
import torch

import graphkit as gk
from tests.formats.prints.models import MODELS, assert_computes_the_same, run
from tests.formats.samples import heavy, small, weights


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)

    def forward(self, x):
        y = torch.nn.functional.gelu(self.linear(x), approximate="tanh") / 3**0.5
        return torch.cond(y.sum() > 0, lambda y: y.sin() * 0.1, lambda y: y.softmax(-1), (y,)).reshape(-1)


@pytest.fixture(scope="module")
def exported():
    torch.manual_seed(0)
    net = Net().eval()
    return net, torch.onnx.export(net, (torch.randn(2, 4),), dynamic_shapes=({0: "batch"},), verbose=False)


@pytest.mark.parametrize("show", [lambda held: held, str], ids=["held", "printed"])
@pytest.mark.parametrize(
    "part", [lambda p: p, lambda p: p.model, lambda p: p.model.graph], ids=["all", "model", "graph"]
)
def test_an_export_opens_as_its_onnx_model(exported, part, show):
    net, program = exported
    model = gk.load(show(part(program)))
    assert model.format == "onnx"
    assert ("omitted-weights" in {found.code for found in model.diagnose()}) == (show is str)
    proto = (model.with_weights(net.state_dict()) if show is str else model).to_onnx()
    for x in 5 * torch.randn(6, 3, 4):
        np.testing.assert_allclose(run(proto, {"x": x.numpy()})[0], net(x).detach(), atol=1e-6)


def test_a_program_checks_pytorchs_own_onnx_but_not_its_own_lowering(exported, tmp_path):
    program, onnx = gk.load(exported[1].exported_program), gk.load(exported[1])
    result = gk.verify(program, onnx)
    assert result.status == "same" and "ran as graphkit converts it" in str(result)
    assert gk.verify(program, onnx.bypass(onnx.nodes().query("op == 'Gelu'")["name"].iloc[0])).status == "different"
    program.save(tmp_path / "own.onnx")
    assert gk.verify(program, tmp_path / "own.onnx").status == "not compared"


@pytest.mark.parametrize("name", MODELS)
def test_the_installed_printer_reads_back(name):
    assert_computes_the_same(gk.load(str(onnx_ir.from_proto(MODELS[name]()))), MODELS[name]())


def test_external_data_is_found_beside_the_loaded_model(tmp_path):
    onnx.save(heavy(side=40), tmp_path / "model.onnx", save_as_external_data=True, location="data")
    proto = gk.load(onnx_ir.load(tmp_path / "model.onnx")).to_onnx()
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(proto.graph.initializer[0]), weights(side=40))


def test_what_is_no_model_is_named():
    model = onnx_ir.from_proto(small())
    for part in (model.graph[0], *model.functions.values()):
        with pytest.raises(gk.GraphkitError, match="only a part"):
            gk.load(part)
    with pytest.raises(gk.GraphkitError, match=r"print\(model\)"):
        gk.load(repr(model))


def test_a_weight_that_cannot_be_had_is_named():
    def refuse():
        raise RuntimeError("no numbers here")

    model = onnx_ir.from_proto(small())
    lazy = onnx_ir.LazyTensor(refuse, onnx_ir.DataType.FLOAT, onnx_ir.Shape([2]))
    model.graph.initializers["bias"].const_value = lazy
    with pytest.raises(gk.GraphkitError, match="no numbers here"):
        gk.load(model)
