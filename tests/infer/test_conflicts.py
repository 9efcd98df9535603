"""Faults are found at their node, and inference goes on."""

import random
from dataclasses import replace

import pytest

from graphkit.formats.onnx import from_proto
from graphkit.infer import CONFLICT_CODES, analyze, costs, explain, stretched_axes
from graphkit.infer.registry import RULES
from graphkit.ir import Attribute, Document, Expr, Fact, Graph, Node, Tensor, ValueInfo, symbol
from tests.infer.helpers import analysis_of, expose_all, parse, random_feeds, run, type_of

FAULTS = [
    ("broadcast-mismatch", "<float[5] c = {1,2,3,4,5}>", "Add(x, c)"),
    ("shape-mismatch", "<float[2,1] c = {1,2}>", "MatMul(x, c)"),
    ("shape-mismatch", "<float[1,2,1] c = {1,2}>", "Conv(x, c)"),
    ("shape-mismatch", "<float[1,1,1] c = {1}>", "Concat <axis=0> (x, c)"),
    ("shape-mismatch", "<int64[1] c = {1}>", "Squeeze(x, c)"),
    ("rank-mismatch", "", "Transpose <perm=[1,0]> (x)"),
    ("axis-out-of-range", "<int64[1] c = {3}>", "ReduceSum(x, c)"),
    ("index-out-of-range", "<int64 c = {4}>", "Gather <axis=2> (x, c)"),
    ("impossible-reshape", "<int64[1] c = {5}>", "Reshape(x, c)"),
    ("impossible-reshape", "<int64[2] c = {0, 5}>", "Reshape(x, c)"),
    ("impossible-reshape", "<int64[2] c = {-1, -1}>", "Reshape(x, c)"),
    ("invalid-size", "<float[1,3,5] c = {0,0,0,0,0,0,0,0,0,0,0,0,0,0,0}>", "Conv(x, c)"),
    ("expand-minus-one", "<int64[3] c = {-1, -1, 4}>", "Expand(x, c)"),
]


@pytest.mark.parametrize(("code", "constant", "call"), FAULTS)
def test_a_fault_is_one_conflict_that_the_runtime_confirms(code, constant, call):
    text = f"g (float[n,3,4] x) => (z) {constant} {{ y = {call}  twice = Add(y, y)  z = Relu(x) }}"
    analysis = analysis_of(text)
    assert [(conflict.code, conflict.node.outputs) for conflict in analysis.conflicts] == [(code, ("y",))]
    assert code in CONFLICT_CODES
    assert type_of(analysis, "twice").startswith("float32")
    assert type_of(analysis, "z") == "float32[n,3,4]"
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        run(expose_all(parse(text)), random_feeds(parse(text), {"n": 2}))


def test_a_conflict_tells_both_shapes_and_where_they_came_from():
    analysis = analysis_of("g (float[2,3] x, float[2] b) => (y) { [act] h = Relu(x)  [shift] y = Add(h, b) }")
    assert analysis.conflicts[0].message == (
        "Add 'shift': cannot broadcast [2,3] with [2] aligned from the right: on axis 1 the sizes are 3 and 2;"
        " aligned from the left they would broadcast to [2,3], as if [2] were [2,1]."
        " 'h' is float32[2,3], from Relu 'act'; 'b' is float32[2], an input"
    )
    assert type_of(analysis, "y") == "float32[2,?]"


def test_a_declaration_counts_only_where_nothing_can_be_inferred():
    analysis = analysis_of(
        "g (float[n,3] x) => (z) <float[9,9] h, float[n,7] u> { h = Relu(x)  u = local.Mystery(h)  z = Relu(u) }"
    )
    assert (type_of(analysis, "h"), type_of(analysis, "z")) == ("float32[n,3]", "float32[n,7]")


@pytest.mark.parametrize(("ir_version", "expected"), [(3, "float32[3,2]"), (8, "float32[y_dim0,y_dim1]")])
def test_an_initializer_that_can_be_overridden_is_no_constant(ir_version, expected):
    proto = parse("g (float[6] x, int64[2] t = {3, 2}) => (y) { y = Reshape(x, t) }", 9, ir_version)
    assert type_of(analyze(from_proto(proto)), "y") == expected


def test_a_cycle_and_a_dangling_value():
    analysis = analysis_of("g (float[2] x) => (y) { a = Add(x, b)  b = Relu(a)  c = Add(x, missing)  y = Relu(x) }")
    assert [type_of(analysis, name) for name in "bcy"] == ["float32", "float32", "float32[2]"]


ATTRIBUTES = """axis axes perm pads strides dilations kernel_shape group auto_pad to value dtype shape split starts ends
    blocksize equation keepdims k scales hidden_size num_heads kv_num_heads q_num_heads num_outputs output_shape K N
    batch_dims broadcast min max mode body then_branch else_branch num_scan_inputs height_scale start end"""


def nonsense_document(generator, domain, op):
    numbers = [0, 1, 1, 2, 3, -1, -7, 2**63 - 1, -(2**63)]

    def some(options, most):
        return [generator.choice(options) for _ in range(generator.randint(0, most))]

    def operand(name):
        if generator.random() < 0.5:
            values = some([*numbers, 0.5, float("nan"), float("inf")] if generator.random() < 0.3 else numbers, 4)
            return Tensor.of(values[0] if len(values) == 1 else values, name=name)
        shape = generator.choice([None, *[tuple(some([0, 1, 2, 4, 2**62, symbol("n"), None], 5))] * 5])
        container = generator.choice([(), (), (), (), ("sequence",), ("optional",)])
        return ValueInfo(name, Fact(generator.choice(["float32", "int64", "bool", None]), shape, None, container))

    body = Graph((), tuple(map(ValueInfo, some("pq", 4))), tuple(map(ValueInfo, some("pqa", 3))))
    values = [*numbers, some(numbers, 4), some(numbers, 2), 0.5, [0.5, 2.0], "ij,jk", ["a"], Tensor.of([1, 2])]
    attributes = [
        Attribute.of(name, replace(body) if name[-4:] in ("body", "anch") else generator.choice(values))
        for name in generator.sample(ATTRIBUTES.split(), generator.choice([0, 3, 12, 25]))
    ]
    operands = [operand(name) for name in "abcde"]
    inputs = [name if generator.random() < 0.9 else "" for name in "abcde"[: generator.randint(0, 5)]]
    node = Node(op, tuple(inputs), tuple(some(["x", "y", "z", ""], 3) or "y"), tuple(attributes), domain=domain)
    ports, tensors = (tuple(each for each in operands if isinstance(each, kind)) for kind in (ValueInfo, Tensor))
    opsets = {"": generator.choice([1, 6, 9, 13, 18, 29])}
    return Document(Graph((node, Node.of("Shape", ["y"], ["s"])), ports, (), tensors), opsets=opsets, ir_version=8)


def check_nonsense(document):
    analysis = analyze(document)
    costs(analysis)
    stretched_axes(analysis, document.graph.nodes[0])
    for value in analysis.wiring.values():
        shape = analysis.fact(value).shape
        assert all(size is None or isinstance(size, Expr) or (type(size) is int and size >= 0) for size in shape or ())
        assert explain(analysis, value, -1 if shape else None)


def test_no_malformed_node_raises():
    generator = random.Random(0)
    for domain, op in [*RULES, ("", "BitCast"), ("", "SwiGLU"), ("", "Crop"), ("", "ConstantFill")] * 8:
        check_nonsense(nonsense_document(generator, domain, op))


def test_a_conflict_gives_its_reason_apart_from_its_node():
    (conflict,) = analysis_of("g (float[2,3] x) => (y) { y = MatMul(x, x) }").conflicts
    assert conflict.reason == "cannot multiply [2,3] by [2,3]: the inner sizes are 3 and 2"
    assert conflict.message.startswith(f"{conflict.node.label}: {conflict.reason}. 'x' is float32[2,3]")
