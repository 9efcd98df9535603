"""What TorchScript's aten:: and prim:: operators mean, a file for each family."""

CODES = {
    "method-call": "A print calls a method or function whose body it does not hold. Print `.inlined_graph` instead.",
    "python-op": "A print calls Python code, which it does not hold.",
    "printed-type-mismatch": "The type printed for a value is not the one that its operator gives.",
    "ambiguous-division": "Tensors are divided in a print that may be from before PyTorch stopped truncating.",
    "ambiguous-dtype": "A tensor is made with no dtype, in a print that may be from before the default changed.",
    "inexact-conversion": "ONNX or onnxruntime computes an operator less precisely than PyTorch, or rounds otherwise.",
    "non-finite-values": "An operator converts to one that treats NaN or infinity otherwise than PyTorch does.",
    "always-raises": "With inputs of these types, the graph raises an exception.",
    "dropped-check": "The graph can raise an exception at run time. ONNX cannot, so the check is left out.",
    "optional-input": "An optional input is taken to be None unless it has a type, and is then required.",
}
