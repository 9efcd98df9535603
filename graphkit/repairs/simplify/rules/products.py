"""What a Gemm takes in: a bias after a product of two matrices, and Transposes before it."""

from dataclasses import replace

from graphkit.ir import Node
from graphkit.repairs.simplify.forms import permutation
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import operand

_GEMM_DTYPES = ("float32", "float64", "float16")
_GEMM_WITHOUT_BIAS = 11


def _fits_gemm(site: Site, product: Node) -> bool:
    """A quantized MatMul stays, as runtimes look for it between its DequantizeLinears."""
    return all(
        site[name].rank == 2 and site[name].dtype in _GEMM_DTYPES and not site.source(name, "DequantizeLinear")
        for name in product.inputs[:2]
    )


@rule("Add")
def fuse_gemm(node: Node, site: Site) -> Node | None:
    """Makes a Gemm of a MatMul of two matrices and an Add."""
    for name, bias in (node.inputs, node.inputs[::-1]):
        product = site.private_source(name, "MatMul", "Gemm")
        if product is None or name == bias or operand(product, 2) or not _fits_gemm(site, product):
            continue
        shape, result = site[bias].shape, site[name]
        if shape is None or len(shape) > 2 or None in shape:
            continue
        # Add stretches either operand, and Gemm only its bias.
        if all(size in (1, result.size(axis)) for axis, size in enumerate(shape, -len(shape))):
            gemm = replace(product, op="Gemm", inputs=(*product.inputs[:2], bias), outputs=node.outputs)
            return gemm.with_attrs(beta=None)
    return None


@rule("Gemm", "MatMul")
def fuse_transpose_into_gemm(node: Node, site: Site) -> Node | None:
    """Has a Gemm transpose its operand itself; a MatMul of two matrices becomes a Gemm for that."""
    for position, flag in enumerate(("transA", "transB")):
        transpose = site.private_source(node.inputs[position], "Transpose")
        if transpose is None or permutation(site, transpose) != [1, 0]:
            continue
        fused = replace(node, op="Gemm").with_input(position, transpose.inputs[0])
        if node.op == "Gemm" or (site.target >= _GEMM_WITHOUT_BIAS and _fits_gemm(site, fused)):
            return fused.with_attrs(**{flag: None if node.attr(flag, 0) else 1})
    return None
