"""What a Gemm takes in: a bias after a product of two matrices, and Transposes before it."""

from dataclasses import replace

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


@rule("Reshape", order=2)
def flatten_product(node: Node, site: Site) -> Node | str | None:
    """Has a MatMul by a matrix work on rows, to be a Gemm with its bias, where the Reshapes around it allow that with
    no more nodes."""
    if (linear := _linear(site, node)) is None:
        return None
    product, bias = linear
    x, matrix = product.inputs
    old, new, (inner, columns) = site[x].shape or (), site[node.outputs[0]].shape, site[matrix].shape or ()
    gives_rows = same_sizes(new, (dims.product(old[:-1]), columns))
    if not gives_rows and not (bias and reshapes_alike(site, node, ())):
        return None
    if not (rows := _as_rows(site, x)):
        if not gives_rows and not site.private_source(x, "Reshape") and _linear_readers(site, x) < 2:
            return None
        rows = site.op("Reshape", x, site.add_ints([-1, inner], "rows"))
    result = site.reroute(
        replace(product, op="Gemm", inputs=(rows, matrix, bias)) if bias else product.with_input(0, rows)
    )
    return result if gives_rows else node.with_input(0, result)


def _linear(site: Site, reshape: Node) -> tuple[Node, str] | None:
    """The MatMul of a stack of rows by a matrix that computes only for the Reshape, and its bias or ""."""
    add = site.private_source(reshape.inputs[0], "Add")
    for name, bias in (add.inputs, add.inputs[::-1]) if add else [(reshape.inputs[0], "")]:
        product = site.private_source(name, "MatMul")
        if product is None or (site[product.inputs[0]].rank or 0) < 3 or not _fits_gemm(site, product.inputs[1]):
            continue
        sizes = site[product.inputs[1]].shape or ()
        is_fixed = all(isinstance(size, int) and size > 0 for size in sizes)
        if is_fixed and (not bias or site[bias].shape == sizes[1:]):
            return None if site.source(product.inputs[0], "DequantizeLinear") else (product, bias)
    return None


def _linear_readers(site: Site, x: str) -> int:
    """How many MatMuls of `x` would become Gemms, as an attention's three projections do."""
    count = 0
    for product in site.value(x).consumers:
        last: Node | None = product if product.op == "MatMul" and product.inputs[0] == x else None
        for op in ("Add", "Reshape"):
            is_near = last is not None and site.draft.wiring.scope_of[last] is site.scope
            reader = site.value(last.outputs[0]).only_consumer if last and is_near else None
            last = reader if reader and reader.op == op else None
        if last and site.draft.wiring.scope_of[last] is site.scope and site.draft.is_plain(last):
            count += _linear(site, last) is not None and reshapes_alike(site, last, ())
    return count


def _as_rows(site: Site, x: str) -> str:
    """An earlier value that is `x` as a matrix with the same last axis, or ""."""
    draft = site.draft
    for reader in site.value(x).consumers:
        if reader.op != "Reshape" or draft.wiring.scope_of[reader] is not site.scope or reader.inputs[0] != x:
            continue
        is_earlier = draft.position[reader] < draft.position[site.origin]
        if is_earlier and draft.is_plain(reader) and site.ints(operand(reader, 1)) == [-1, site[x].size(-1)]:
            return reader.outputs[0]
    return ""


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
