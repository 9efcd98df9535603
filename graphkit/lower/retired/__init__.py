"""What the experimental operators that ONNX has withdrawn meant, in the operators that remain."""
