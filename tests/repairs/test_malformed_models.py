"""Random damage to valid models: no check or repair trips over it, and fix() comes to rest."""

import numpy as np
import pytest
from onnx import GraphProto, TensorProto, helper, numpy_helper

from graphkit.errors import GraphkitError
from graphkit.repairs import apply_pass, diagnose, fix
from tests.repairs.helpers import analysis_of
from tests.repairs.injections import nodes_of
from tests.repairs.random_graphs import bodies, random_model

OPS = [
    "Loop",
    "If",
    "Scan",
    "Constant",
    "Cast",
    "Add",
    "Where",
    "Concat",
    "Reshape",
    "Equal",
    "Not",
    "",
    "Conv",
    "Split",
]
ATTRIBUTES = ["to", "axis", "value", "body", "then_branch", "perm", "num_scan_inputs", "value_ints", "dtype"]
VALUES = [1, -7, 2**62, 0.5, "text", [1, 2], [0.5], numpy_helper.from_array(np.ones(2)), GraphProto(), TensorProto()]


def damage(model, random):  # noqa: C901  A flat list of the kinds of damage.
    def pick(items):
        return items[random.integers(len(items))]

    body, node = pick(nodes_of(model))
    name = pick(["", "x", *(output for _, other in nodes_of(model) for output in other.output)])
    graph = pick([one for one in bodies(model) if isinstance(one, GraphProto)])
    ports = pick([graph.input, graph.output])
    operands = pick([node.input, node.input, node.output])
    tensor = pick([TensorProto(), *stored_tensors(model)])
    kind = random.integers(13)
    if kind == 0:
        node.op_type = pick(OPS)
    elif kind == 1 and operands:
        operands[random.integers(len(operands))] = name
    elif kind == 2 and operands:
        del operands[random.integers(len(operands))]
    elif kind == 3:
        operands.append(name)
    elif kind == 4:
        node.attribute.append(helper.make_attribute(pick(ATTRIBUTES), pick(VALUES)))
    elif kind == 5 and node.attribute:
        node.attribute[0].CopyFrom(helper.make_attribute(node.attribute[0].name, pick(VALUES)))
    elif kind == 6:
        del node.attribute[:1]
    elif kind == 7 and ports:
        del ports[random.integers(len(ports))]
    elif kind == 8 and ports:
        pick(ports).type.tensor_type.elem_type = int(random.integers(18))
    elif kind == 9 and ports:
        pick(ports).name = name
    elif kind == 10:
        tensor.data_type = int(random.integers(18))
    elif kind == 11:
        tensor.dims.append(pick([0, -1, 1, 2**40]))
    elif len(nodes_of(model)) > 1:
        body.node.remove(node)


def stored_tensors(model):
    held = [attribute.t for _, node in nodes_of(model) for attribute in node.attribute if attribute.HasField("t")]
    return [*model.graph.initializer, *held]


def damaged_model(seed, count):
    model = random_model(seed, opset=(9, 13, 18)[seed % 3], size=4, functions=seed % 2 == 0)
    random = np.random.default_rng(seed)
    for _ in range(count):
        damage(model, random)
    return model


@pytest.mark.parametrize("count", [1, 6])
def test_every_check_and_repair_copes(count):
    for seed in range(60):
        analysis = analysis_of(damaged_model(seed, count))
        found = diagnose(analysis)
        assert [one.message for one in found if one.code == "not-checked"] == [], seed
        for name in {one.fix for one in found} - {None}:
            try:
                apply_pass(analysis, name)
            except GraphkitError as error:
                assert "failed on this model" not in str(error), seed
        fixed = fix(analysis).analysis
        assert fix(fixed).analysis is fixed, seed
