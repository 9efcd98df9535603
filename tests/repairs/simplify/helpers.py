"""Simplifies a model, and holds the result to onnxruntime's answers for the original."""

import numpy as np
import onnx
import onnxruntime

import graphkit as gk
from tests import installed
from tests.repairs.helpers import parse

# What each open size is in turn. With several names, each takes the next of these.
SIZES = (3, 1, 2, 5)


def model_of(text, opset=17, ir_version=8, **weights):
    """ONNX's text syntax, with these arrays as further initializers."""
    proto = parse(text, opset, ir_version)
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(one), name) for name, one in weights.items())
    return proto


def unoptimized(proto):
    if stand_in := installed.stand_in_session(proto):
        return stand_in
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def seeded_feeds(proto, turn=0, sizes=None):
    generator, sizes = np.random.default_rng(turn), dict(sizes or {})
    defaults, feeds = {tensor.name for tensor in proto.graph.initializer}, {}
    for port in (port for port in proto.graph.input if port.name not in defaults):
        kind = port.type.tensor_type
        shape = [
            size.dim_value
            if size.HasField("dim_value")
            else sizes.setdefault(size.dim_param or (port.name, axis), SIZES[(turn + len(sizes)) % len(SIZES)])
            for axis, size in enumerate(kind.shape.dim)
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        numbers = generator.normal(size=shape) if dtype.kind == "f" else generator.integers(0, 2, shape)
        feeds[port.name] = np.asarray(numbers).astype(dtype)
    return feeds


def assert_same(got, want, tolerance=1e-4):
    assert len(got) == len(want)
    for one, other in zip(got, want, strict=True):
        if isinstance(other, list):
            assert_same(one, other, tolerance)
        elif other is not None and other.dtype.kind == "f":
            np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance, strict=True)
        else:
            np.testing.assert_array_equal(one, other, strict=True)


def simplified(proto, feeds=None, tolerance=1e-4, **options):
    """The simplified Model, which must be valid, no larger, final, and give the same for each of `feeds`.

    `proto` may be a text. By default the feeds are seeded, at several sizes.
    """
    proto = model_of(proto) if isinstance(proto, str) else proto
    model = gk.load(proto)
    simple = model.apply("simplify", **options)
    result = simple.to_onnx()
    onnx.checker.check_model(result, full_check=True)
    assert list(result.graph.output) == list(proto.graph.output)
    assert list(result.opset_import) == list(proto.opset_import)
    assert result.ByteSize() <= model.to_onnx().ByteSize()
    before, after = unoptimized(proto), unoptimized(result)
    assert [port.name for port in after.get_inputs()] == [port.name for port in before.get_inputs()]
    for given in feeds or [seeded_feeds(proto, turn) for turn in range(len(SIZES))]:
        assert_same(after.run(None, given), before.run(None, given), tolerance)
    assert gk.load(result).apply("simplify", **options).to_onnx() == result
    return simple


def ops(model):
    """The operators that are left, in subgraphs too, without the Constants."""
    return [op for op in model.nodes()["op"] if op != "Constant"]


def rules_of(model):
    """The names of the rules that `changes` reports."""
    return {change.message.partition(":")[0] for change in model.changes if ":" in change.message}
