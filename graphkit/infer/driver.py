"""The way into inference for a whole document, of any format."""

from graphkit.infer.analysis import Analysis
from graphkit.infer.engine import Engine
from graphkit.ir import Document, Wiring
from graphkit.ir.collector import collector_paused


@collector_paused()
def analyze(document: Document, previous: Analysis | None = None) -> Analysis:
    """Infers every value. `previous`, of a document that shares nodes with this one, saves work and changes nothing."""
    if not document.is_onnx:
        from graphkit.infer.via_lowering import analyze_foreign  # An ONNX model seldom needs `lower` loaded.

        return analyze_foreign(document)
    return Engine(Wiring(document), previous).analysis()
