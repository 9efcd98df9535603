"""What onnxruntime infers when it loads a model, and the faults that follow from it."""
