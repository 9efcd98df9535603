"""Small models from text, and onnxruntime as the reference for what inference says of them."""

import numpy as np
import onnx
import onnxruntime as ort

from graphkit.formats.onnx import from_proto
from graphkit.infer import analyze
from graphkit.ir import Expr


def parse(text, opset=18, ir_version=9):
    domains = f'"": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{domains}]>\n{text}")


def analysis_of(text, opset=18, ir_version=9):
    return analyze(from_proto(parse(text, opset, ir_version)))


def value_named(analysis, name):
    return [value for value in analysis.wiring.values() if value.name == name][-1]


def type_of(analysis, name):
    return str(analysis.fact(value_named(analysis, name)))


def expose_all(proto):
    """A session that returns every value that the main graph's nodes write."""
    exposed = onnx.ModelProto()
    exposed.CopyFrom(proto)
    del exposed.graph.output[:], exposed.graph.value_info[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=n) for node in proto.graph.node for n in node.output if n)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads, options.enable_mem_reuse = 4, 1, False
    return ort.InferenceSession(exposed.SerializeToString(), options, providers=["CPUExecutionProvider"])


def run(session, feeds):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True)) | feeds


def random_feeds(proto, sizes, seed=0):
    generator = np.random.default_rng(seed)
    feeds = {}
    for port in proto.graph.input:
        shape = [sizes[dim.dim_param] if dim.dim_param else dim.dim_value for dim in port.type.tensor_type.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        numbers = generator.normal(size=shape) if dtype.kind == "f" else generator.integers(0, 2, shape)
        feeds[port.name] = np.asarray(numbers).astype(dtype)
    return feeds


def false_claims(analysis, arrays):
    """Each dtype, rank, size or item that one run contradicts. A symbol takes its value where it first stands."""
    bound = {}
    for name, origin in analysis.origins.items():
        array = arrays.get(origin.value)
        if isinstance(array, np.ndarray) and origin.axis < array.ndim:
            bound[name] = array.shape[origin.axis]

    def holds(claim, actual):
        if isinstance(claim, Expr):
            return eval(str(claim), {}, bound) == actual
        return not isinstance(claim, int | float) or claim == actual or np.isclose(claim, actual, equal_nan=True)

    wrong = []
    for value in analysis.wiring.main.values:
        array, fact = arrays.get(value.name), analysis.fact(value)
        if not isinstance(array, np.ndarray):
            continue
        shape_holds = fact.shape is None or (fact.rank == array.ndim and all(map(holds, fact.shape, array.shape)))
        items_hold = fact.items is None or all(map(holds, fact.items, array.ravel().tolist()))
        if fact.dtype not in (None, array.dtype.name) or not shape_holds or not items_hold:
            wrong.append(f"{value.name} is {array.dtype}{list(array.shape)}, not {fact} {fact.items or ''} at {bound}")
    return wrong


def checked(text, *sizes, opset=18):
    """The analysis of a model, once runs at each of these sizes have borne it out."""
    proto = parse(text, opset)
    analysis, session = analyze(from_proto(proto)), expose_all(proto)
    assert analysis.conflicts == []
    for seed, each in enumerate(sizes or [{}]):
        assert false_claims(analysis, run(session, random_feeds(proto, each, seed))) == []
    return analysis
