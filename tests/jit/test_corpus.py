"""Prints that PyTorch itself wrote, with its results."""

import json
import re

import numpy as np
import onnx

import graphkit as gk
from tests.jit.helpers import assert_same, run


def test_prints_give_pytorchs_results(corpus):
    cases = sorted(corpus.glob("jit/*/truth.json"))
    assert cases
    for case in cases:
        model = gk.load(case.with_name("graph.txt"), inputs=json.loads(case.read_text())["declare"]).fix()
        inputs, outputs = np.load(case.with_name("inputs.npz")), np.load(case.with_name("outputs.npz"))
        feeds = {port.name: inputs[port.name] for port in model.to_onnx().graph.input}
        assert_same(run(model, feeds), [outputs[str(place)] for place in range(len(outputs))])


def test_public_prints_with_typed_inputs_and_built_in_operators_lower(corpus):
    lowered, refused = [], []
    for path in sorted(corpus.glob("public/jit/*/*.expect")):
        model, text = gk.load(path), path.read_text()
        header = re.split(r"\)(?: \{|:)\n", text)[0]
        if re.search(r"Dynamic|Tensor|UNKNOWN_TYPE|Undefined", header) or re.search(r"= (\^|CppOp)", text):
            continue
        try:
            onnx.checker.check_model(model.to_onnx(), full_check=True)
            lowered.append(path.name)
        except gk.GraphkitError:
            refused.append(path.name)
    # The one exception takes the truth of a tensor of six elements, as PyTorch could not either.
    assert refused == ["TestScript.test_mutable_dce_block.expect"]
    assert len(lowered) >= 75
