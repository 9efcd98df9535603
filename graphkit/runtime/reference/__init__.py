"""What a model means, even where onnxruntime refuses it. It runs only in the worker process.

Repairs are verified against this, so it shares no code with `repairs/`, `rewrite/` or `lower/`: a mistake there must
not repeat here.
"""
