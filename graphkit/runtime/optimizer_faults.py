"""Sound models that some releases of onnxruntime refuse after optimising them. Each is tried on a model of our own."""

from functools import cache

from graphkit.runtime import kernels


@cache
def forgets_output_dtype() -> bool:
    """Whether it turns an int8 quantisation into uint8 and leaves output_dtype as it was."""
    return _refuses("""
        g (float[2] x) => (float[2] y) <float scale = {0.5}, int8 zero = {0}> {
            q = QuantizeLinear <output_dtype = 3> (x, scale, zero)
            y = DequantizeLinear (q, scale, zero)
        }""")


@cache
def loses_outer_weights() -> bool:
    """Whether it fuses DequantizeLinear and MatMul in a subgraph, and cannot find weights that lie outside."""
    return _refuses("""
        g (float[2,2] x, bool c) => (float[2,2] y) <uint8[2,2] q = {1, 2, 3, 4}, float scale = {0.5}> {
            y = If (c) <
                then_branch = t () => (float[2,2] a) { w = DequantizeLinear (q, scale) a = MatMul (x, w) },
                else_branch = e () => (float[2,2] b) { b = Relu (x) }
            >
        }""")


def _refuses(graph: str) -> bool:
    return (kernels.max_opset() or 0) >= 21 and kernels.refuses(graph, ir_version=10, opset=21, optimize=True)
