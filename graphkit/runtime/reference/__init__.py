"""What a model means, even where onnxruntime refuses it. Imported only in the separate process.

This is the judge of the repairs, so it shares no code with `passes/` or `lower/`: a mistake there must not repeat here.
"""

from graphkit.runtime.reference.evaluation import run_by_reference

__all__ = ["run_by_reference"]
