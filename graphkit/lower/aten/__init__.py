"""What the operators of TorchScript and of torch.export mean, a file for each family."""

CODES = {
    "method-call": "The TorchScript IR calls a method or function whose body it lacks. Print `.inlined_graph`.",
    "python-op": "The TorchScript IR calls Python code, which it does not hold.",
    "printed-type-mismatch": "The type printed for a value is not the one that its operator gives.",
    "ambiguous-division": "Tensors are divided in TorchScript IR that may be from when PyTorch truncated.",
    "ambiguous-dtype": "A tensor is made with no dtype, in TorchScript IR that may predate today's default.",
    "inexact-conversion": "ONNX or onnxruntime computes an operator less precisely than PyTorch, or rounds otherwise.",
    "non-finite-values": "An operator converts to one that treats NaN or infinity otherwise than PyTorch does.",
    "always-raises": "With inputs of these types, the graph raises an exception.",
    "stated-type-mismatch": "The type that a torch.export program states for a value is not the one that it has.",
    "unknown-call": "An fx graph calls a module, a method or a function whose meaning graphkit does not know.",
    "training-mode": "The program was exported in training mode: it drops at random, or uses the batch's statistics.",
    "dropped-update": "The program writes to a buffer or an input. An ONNX model keeps no state, so that is left out.",
    "dropped-check": "The graph can raise an exception at run time. ONNX cannot, so the check is left out.",
    "optional-input": "An optional input is taken to be None unless it has a type, and is then required.",
}
