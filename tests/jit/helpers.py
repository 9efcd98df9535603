import numpy as np
import onnx
import onnxruntime as ort

import graphkit as gk


def run(model, feeds):
    """The outputs of the converted model, which has to pass ONNX's checker."""
    proto = model.to_onnx()
    onnx.checker.check_model(proto, full_check=True)
    options = ort.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(proto.SerializeToString(), options)
    if not isinstance(feeds, dict):
        feeds = {port.name: np.asarray(feed) for port, feed in zip(session.get_inputs(), feeds, strict=True)}
    return session.run(None, feeds)


def assert_same(got, want):
    assert len(got) == len(want)
    for found, expected in zip(got, map(np.asarray, want), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
        else:
            np.testing.assert_array_equal(found, expected)


def printed(inputs, *lines, returns="%y"):
    """TorchScript IR in today's form, from the declarations of its inputs and its nodes."""
    return "\n".join([f"graph({inputs}):", *[f"  {line}" for line in lines], f"  return ({returns})\n"])


def codes(source, **options):
    return [finding.code for finding in gk.load(source, **options).diagnose()]
