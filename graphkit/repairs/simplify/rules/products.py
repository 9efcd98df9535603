"""What a Gemm takes in: a bias after a product of two matrices, and Transposes before it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from graphkit.ir import Node, dims
from graphkit.repairs.simplify.forms import permutation
from graphkit.repairs.simplify.registry import rule
from graphkit.repairs.simplify.reshaping import reshapes_alike, same_sizes
from graphkit.repairs.simplify.site import Site
from graphkit.rewrite.rewriter import operand

_GEMM_DTYPES = ("float32", "float64", "float16")
_GEMM_WITHOUT_BIAS = 11


def _fits_gemm(site: Site, *operands: str) -> bool:
    """A quantized MatMul stays, as runtimes look for it between its DequantizeLinears."""
    return all(
        site[name].rank == 2 and site[name].dtype in _GEMM_DTYPES and not site.source(name, "DequantizeLinear")
        for name in operands
    )


@rule("Add")
def fuse_gemm(node: Node, site: Site) -> Node | None:
    """Makes a Gemm of a MatMul of two matrices and an Add."""
    for name, bias in (node.inputs, node.inputs[::-1]):
        product = site.private_source(name, "MatMul", "Gemm")
        if product is None or name == bias or operand(product, 2) or not _fits_gemm(site, *product.inputs[:2]):
            continue
        shape, result = site[bias].shape, site[name]
        if shape is None or len(shape) > 2 or None in shape:
            continue
        # Add stretches either operand, and Gemm only its bias.
        if all(size in (1, result.size(axis)) for axis, size in enumerate(shape, -len(shape))):
            gemm = replace(product, op="Gemm", inputs=(*product.inputs[:2], bias), outputs=node.outputs)
            return gemm.with_attrs(beta=None)
    return None


@dataclass(frozen=True, slots=True)
class _Linear:
    """A MatMul of a stack of rows by a matrix, its bias or "", and the node that reshapes the result."""

    product: Node
    bias: str
    reshape: Node
    gives_rows: bool


@rule("Reshape", "Flatten", order=2)
def flatten_product(node: Node, site: Site) -> Node | str | None:
    """Has a MatMul by a matrix work on rows, to be a Gemm with its bias, where the Reshapes around it allow that with
    no more nodes."""
    if (own := _linear(site, node)) is None:
        return None
    x = own.product.inputs[0]
    others = [one for one in _linear_readers(site, x) if one.reshape is not node]
    if not (own.gives_rows or others or site.private_source(x, "Reshape")):
        return None
    rows = site.op("Reshape", x, site.add_ints([-1, site[own.product.inputs[1]].size(0)], "rows"))
    for other in others:
        site.replace(other.reshape, _on_rows(site, other, rows))
    return _on_rows(site, own, rows)


def _on_rows(site: Site, linear: _Linear, rows: str) -> Node:
    product = linear.product.with_input(0, rows)
    if linear.bias:
        product = replace(product, op="Gemm").with_input(2, linear.bias)
    if linear.gives_rows:
        return replace(product, outputs=linear.reshape.outputs)
    return linear.reshape.with_input(0, site.reroute(product))


def _linear(site: Site, reshape: Node) -> _Linear | None:
    add = site.private_source(reshape.inputs[0], "Add")
    for name, bias in (add.inputs, add.inputs[::-1]) if add else [(reshape.inputs[0], "")]:
        if (product := site.private_source(name, "MatMul")) is None:
            continue
        x, matrix = product.inputs
        stack, sizes = site[x].shape or (), site[matrix].shape or ()
        if len(stack) < 3 or not _fits_gemm(site, matrix) or site.source(x, "DequantizeLinear"):
            continue
        if not all(isinstance(size, int) and size > 0 for size in sizes) or (bias and site[bias].shape != sizes[1:]):
            continue
        gives_rows = same_sizes(site[reshape.outputs[0]].shape, (dims.product(stack[:-1]), sizes[1]))
        if gives_rows or (bias and reshapes_alike(site, reshape, ())):
            return _Linear(product, bias, reshape, gives_rows)
    return None


def _linear_readers(site: Site, x: str) -> Iterator[_Linear]:
    """Those of this graph that read `x`, as an attention's three projections do."""
    wiring = site.draft.wiring
    for node in site.value(x).consumers:
        last: Node | None = node
        for op in ("MatMul", "Add"):
            if last and last.op == op and (result := wiring.writes[last][0]):
                last = result.only_consumer
        if last and last.op == "Reshape" and wiring.scope_of[last] is site.scope and site.draft.is_plain(last):
            linear = _linear(site, last)
            yield from [linear] if linear and linear.product is node and node.inputs[0] == x else []


@rule("Gemm", "MatMul")
def fuse_transpose_into_gemm(node: Node, site: Site) -> Node | None:
    """Has a Gemm transpose its operand itself; a MatMul of two matrices becomes a Gemm for that."""
    for position, flag in enumerate(("transA", "transB")):
        transpose = site.private_source(node.inputs[position], "Transpose")
        if transpose is None or permutation(site, transpose) != [1, 0]:
            continue
        fused = replace(node, op="Gemm").with_input(position, transpose.inputs[0])
        if node.op == "Gemm" or (site.target >= _GEMM_WITHOUT_BIAS and _fits_gemm(site, *fused.inputs)):
            return fused.with_attrs(**{flag: None if node.attr(flag, 0) else 1})
    return None
