import numpy as np
import onnx
import onnxruntime

from graphkit.formats.onnx import from_proto, to_proto
from graphkit.infer import analyze
from graphkit.repairs import apply_pass, diagnose, fix
from graphkit.repairs.kernel_limits.releases import caveat
from graphkit.runtime.process import ProcessLost, isolated


def parse(text, opset=17, ir_version=8):
    """ONNX's text syntax; the header may be left out."""
    if not text.lstrip().startswith("<"):
        text = f'<ir_version: {ir_version}, opset_import: ["": {opset}]>\n{text}'
    return onnx.parser.parse_model(text)


def analysis_of(proto):
    return analyze(from_proto(proto))


def session(proto):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])


def run(proto, feeds):
    return session(proto).run(None, feeds)


def runtime_refuses(proto):
    """An older release crashes on some of the models that later ones refuse."""
    try:
        return isolated(_refuses, proto.SerializeToString(), timeout=300) if caveat() else _refuses(proto)
    except ProcessLost as lost:
        assert lost.crashed
        return True


def _refuses(proto):
    proto = onnx.ModelProto.FromString(proto) if isinstance(proto, bytes) else proto
    try:
        session(proto)
    except Exception:
        return True
    return False


def findings(proto):
    return diagnose(analysis_of(proto))


def errors(proto):
    return [found for found in findings(proto) if found.severity == "error"]


def codes(proto):
    return [found.code for found in findings(proto)]


def applied(proto, name, **options):
    return to_proto(apply_pass(analysis_of(proto), name, **options).analysis.document)


def repaired(proto):
    """The model after fix(), which must pass the checker, keep its ports, have no error and leave no work."""
    outcome = fix(analysis_of(proto))
    result = to_proto(outcome.analysis.document)
    assert errors(result) == []
    onnx.checker.check_model(result, full_check=True)
    assert [port.name for port in result.graph.output] == [port.name for port in proto.graph.output]
    assert fix(outcome.analysis).analysis is outcome.analysis
    return result


def assert_gives(proto, feeds, *expected, rtol=1e-4):
    outputs = run(proto, feeds)
    assert len(outputs) == len(expected)
    for got, want in zip(outputs, map(np.asarray, expected), strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol / 10, strict=True)
        else:
            np.testing.assert_array_equal(got, want, strict=True)
