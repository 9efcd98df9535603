"""Sound nodes that older releases of onnxruntime run, with a wrong result. Each fault is tried on a sample."""

from collections import Counter
from collections.abc import Iterator

from graphkit.infer.analysis import Analysis
from graphkit.repairs.kernel_limits.checking import Fault, Use, limit
from graphkit.repairs.kernel_limits.releases import result_of
from graphkit.rewrite.finding import Finding, finding
from graphkit.rewrite.registry import code, document_check

MISCOMPUTED = code("miscomputed", "The installed onnxruntime runs a sound node, but not as ONNX defines it.")

_CURE = "a newer onnxruntime computes it as ONNX defines"


def miscounts_padding() -> bool:
    pool = "AveragePool<kernel_shape = [2, 1], pads = [0, 0, 1, 0], count_include_pad = 1>"
    return result_of(f"<float[1,1,1,1] x = {{2}}> {{ y = {pool}(x) }}") == [2]


def ignores_overloads() -> bool:
    function = '<domain: "own", opset_import: ["": 19], overload: "{0}"> f (a) => (b) {{ b = {0}(a) }}'
    calls = "<float x = {-2}> { p = own.f:Abs(x)  q = own.f:Relu(x)  y = Sub(p, q) }"
    return result_of(calls + function.format("Abs") + function.format("Relu")) == [0]


@limit("AveragePool")
def counted_padding(use: Use) -> Iterator[Fault]:
    """The faulty kernel takes the end of each axis from every second of the pads."""
    pads = use.node.attr("pads", ())
    is_cut = any(end > taken for end, taken in zip(pads[len(pads) // 2 :], pads[1::2], strict=False))
    if use.defined.since >= 19 and use.node.attr("count_include_pad") and is_cut and miscounts_padding():
        text = f"has uneven pads, of which the installed onnxruntime may leave some out of the average; {_CURE}"
        yield Fault(MISCOMPUTED, text, severity="warning")


@document_check
def overloaded_functions(analysis: Analysis) -> Iterator[Finding]:
    overloads = Counter(key[:2] for key in {one.identifier for one in analysis.document.functions})
    for function, calls in analysis.wiring.callers.items():
        if calls and overloads[function.domain, function.name] > 1 and ignores_overloads():
            text = f"calls one of the overloads of {function.name}, which the installed onnxruntime takes for one"
            yield finding(MISCOMPUTED, f"{calls[0].label} {text}; {_CURE}", *calls, severity="warning")
