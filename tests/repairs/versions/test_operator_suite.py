"""ONNX's own operator tests, converted to other opsets, must still give their recorded outputs."""

import warnings

import numpy as np
import onnx
import pytest

from graphkit.formats.onnx import to_proto
from graphkit.repairs import apply_pass
from graphkit.rewrite.opsets.conversion import OpsetError
from graphkit.rewrite.opsets.steps import DOWNGRADES, UPGRADES
from tests import installed
from tests.repairs.helpers import analysis_of, run

# The first only repeat other tests; the second draw random numbers.
NOT_COMPARABLE = ("expanded", "training_dropout")


def with_constant_operands(test):
    model = onnx.ModelProto.FromString(test.model.SerializeToString())
    feeds = {port.name: np.asarray(array) for port, array in zip(model.graph.input, test.data_sets[0][0], strict=False)}
    for port in list(model.graph.input)[1:]:
        if feeds[port.name].ndim <= 1 and feeds[port.name].size <= 16:
            model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(port.name), port.name))
            model.graph.input.remove(port)
            model.ir_version = max(model.ir_version, 4)
    return model, feeds


def gives(model, feeds, expected):
    try:
        outputs = run(model, feeds)
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error) or "Batchwise" in str(error):  # The runtime lacks some kernels.
            return None
        raise
    return all(
        got.shape == np.shape(want) and np.allclose(got, want, 1e-2, 1e-3, equal_nan=True)
        for got, want in zip(outputs, expected, strict=True)
    )


@pytest.fixture(scope="module")
def suite():
    from onnx.backend.test.case.node import collect_testcases

    ruled = {op for op, _ in UPGRADES | DOWNGRADES}
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return [
            test
            for test in collect_testcases(None)
            if test.data_sets
            and test.model.graph.node[0].op_type in ruled
            and not any(word in test.name for word in NOT_COMPARABLE)
            and all(
                getattr(array, "dtype", np.dtype("O")).name in PLAIN for part in test.data_sets[0] for array in part
            )
        ]


PLAIN = ("float32", "int32", "int64", "bool")


def test_operator_tests_pass_down_and_back_up(suite):
    compared, wrong = 0, []
    for test in suite:
        (model, feeds), expected = with_constant_operands(test), test.data_sets[0][1]
        original = analysis_of(model)
        for target in (9, 11, 13, 18):
            try:
                down = apply_pass(original, "set_opset", version=target).analysis
            except OpsetError:
                continue
            for analysis in (down, apply_pass(down, "set_opset", version=installed.opset(24)).analysis):
                result = to_proto(analysis.document)
                onnx.checker.check_model(result, full_check=True)
                same = gives(result, feeds, expected)
                compared += same is not None
                # The runtime itself fails a few of the tests.
                if same is False and (model.opset_import[0].version > 28 or gives(model, feeds, expected)):
                    wrong.append((test.name, target))
            break
    assert wrong == []
    assert compared > 1000
