"""A model with float32 in place of all its float16 and bfloat16."""

from dataclasses import replace

from graphkit import infer
from graphkit.errors import GraphkitError
from graphkit.infer.analysis import Analysis
from graphkit.infer.constants import is_overridable
from graphkit.ir import Graph, Namespace, Node, Tensor, dtypes
from graphkit.ir.renaming import renamed
from graphkit.repairs.precision.idle_casts import without_idle_casts
from graphkit.repairs.precision.layout import WIDE
from graphkit.repairs.precision.weights import converted
from graphkit.runtime.retyping import with_float32
from graphkit.runtime.rounding import NARROW, narrow_dtypes


def widened(analysis: Analysis, float32_ports: bool = False) -> Analysis:
    """Values keep their names, but for those just inside a port that keeps its dtype."""
    if not narrow_dtypes(analysis):
        return analysis
    for node in analysis.wiring.nodes():
        if node.op == "BitCast" and any(one.dtype in NARROW for one in analysis.inputs(node) + analysis.outputs(node)):
            raise GraphkitError(f"{node.label} works on the bits of 16-bit floats, so the model cannot be widened")
    document = with_float32(analysis.document, _tensor)
    graph = document.graph if float32_ports else _behind_ports(analysis, document.graph)
    return without_idle_casts(infer.analyze(replace(document, graph=graph)), WIDE)


def _narrow_ports(analysis: Analysis) -> tuple[dict[str, str], set[str]]:
    """Their dtypes by name, and which of them are inputs."""
    document, main = analysis.document, analysis.wiring.main
    fed = [value for value in main.inputs if not value.tensor or is_overridable(value, document.ir_version)]
    # In a conversion that was left half done, what a port declares may not be what reaches it.
    declared = {port.name: port.type.dtype for port in (*main.graph.inputs, *main.graph.outputs)}
    types = {value: declared[value.name] or analysis.fact(value).dtype for value in (*fed, *main.results)}
    ports = {value.name: dtype for value, dtype in types.items() if dtype and dtype in NARROW}
    for value in types:
        if value.name in ports and analysis.fact(value).container:
            raise GraphkitError(f"the port {value.name!r} is no tensor and cannot be cast; pass float32_ports=True")
    return ports, {value.name for value in fed} & ports.keys()


def _behind_ports(analysis: Analysis, wide: Graph) -> Graph:
    main, (ports, inputs) = analysis.wiring.main, _narrow_ports(analysis)
    names = Namespace.of(analysis.document)
    inner = {name: names.fresh(f"{name}_{WIDE}") for name in ports}
    casts = [
        Node.of("Cast", [name], [inner[name]], to=dtypes.to_onnx(WIDE))
        if name in inputs
        else Node.of("Cast", [inner[name]], [name], to=dtypes.to_onnx(dtype))
        for name, dtype in ports.items()
    ]
    nodes = (renamed(node, lambda name: inner.get(name, name)) for node in wide.nodes) if inner else wide.nodes
    first = [cast for cast in casts if cast.inputs[0] in inputs]
    return replace(
        wide,
        nodes=(*first, *nodes, *(cast for cast in casts if cast not in first)),
        inputs=tuple(
            old if old.name in ports else new for old, new in zip(main.graph.inputs, wide.inputs, strict=True)
        ),
        outputs=main.graph.outputs,
        initializers=tuple(
            old if old.name in inputs else replace(new, name=inner.get(new.name, new.name))
            for old, new in zip(main.graph.initializers, wide.initializers, strict=True)
        ),
        value_info=tuple(info for info in wide.value_info if info.name not in ports),
    )


def _tensor(tensor: Tensor) -> Tensor:
    return converted(tensor, WIDE) if tensor.dtype in NARROW else tensor
