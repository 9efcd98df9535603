"""What the installed libraries can do, so that the same tests run from the lowest bounds to the newest releases."""

import re
from types import SimpleNamespace

import numpy as np
import onnx.parser

_QUOTED = re.compile(r'"([^"\n]*)"')
_SHAPE = re.compile(r'\b((?:float|double|u?int|bool|string|bfloat)\d*\[)((?:[^\]"\n]|"[^"\n]*")*)\]')


def opset(wanted):
    """That one, or the newest that both onnx and onnxruntime have."""
    from graphkit.rewrite.opsets.conversion import runtime_opset

    return min(wanted, runtime_opset())


def stand_in_session(proto):
    """ONNX's reference as the judge of a model whose opset the installed onnxruntime lacks; None for any other."""
    if all(one.domain or one.version == opset(one.version) for one in proto.opset_import):
        return None
    from onnx.reference import ReferenceEvaluator

    stored = {tensor.name for tensor in proto.graph.initializer}
    inputs = [port for port in proto.graph.input if port.name not in stored]
    return SimpleNamespace(run=ReferenceEvaluator(proto).run, get_inputs=lambda: inputs)


def runs(body):
    """Whether the installed onnxruntime runs these constants and nodes, which give `y`."""
    from graphkit.repairs.kernel_limits.releases import computes

    return computes(body)


def has_attribute(op, name):
    """Of one of onnxruntime's own operators."""
    from graphkit.runtime.kernels import runtime_schemas

    return name in runtime_schemas("com.microsoft", op)[0].attributes


def fill_gaps() -> None:
    """Gives older libraries two conveniences that the tests use and graphkit does not."""
    if np.__version__.startswith("1."):
        np.testing.assert_allclose = _assert_allclose
    try:
        onnx.parser.parse_graph('g (float["a + 1"] x) => () {}')
    except onnx.parser.ParseError:
        onnx.parser.parse_model = _parse_model


def _assert_allclose(actual, desired, *tolerances, strict=False, _lenient=np.testing.assert_allclose, **options):
    if strict:
        actual, desired = np.asanyarray(actual), np.asanyarray(desired)
        assert (actual.shape, actual.dtype) == (desired.shape, desired.dtype)
    _lenient(actual, desired, *tolerances, **options)


def _parse_model(text, _parse=onnx.parser.parse_model):
    """With sizes in quotes."""
    names = {}

    def stand_in(quoted):
        names[key := f"quoted_{len(names)}"] = quoted[1]
        return key

    model = _parse(_SHAPE.sub(lambda shape: f"{shape[1]}{_QUOTED.sub(stand_in, shape[2])}]", text))
    for value in (*model.graph.input, *model.graph.output, *model.graph.value_info) if names else ():
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in names:
                dim.dim_param = names[dim.dim_param]
    return model
