import numpy as np
import onnx

from tests.repairs.helpers import applied, run


def seeded(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).normal(size=shape).astype(dtype)


def feeds_for(model, **sizes):
    """Seeded floats for each input that has no initializer. A named size is 3 unless it is given."""
    weights = {tensor.name for tensor in model.graph.initializer}
    random = np.random.default_rng(0)
    return {
        port.name: random.normal(
            size=[sizes.get(dim.dim_param, 3) if dim.dim_param else dim.dim_value for dim in kind.shape.dim]
        ).astype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        for port in model.graph.input
        for kind in [port.type.tensor_type]
        if port.name not in weights
    }


def ops(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def opset(model):
    return next(entry.version for entry in model.opset_import if not entry.domain)


def converted(model, version):
    result = applied(model, "set_opset", version=version)
    assert opset(result) == version
    onnx.checker.check_model(result, full_check=True)
    return result


def assert_alike(before, after, feeds):
    for got, want in zip(run(after, feeds), run(before, feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)
