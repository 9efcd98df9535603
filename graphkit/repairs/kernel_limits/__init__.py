"""What onnxruntime's CPU kernels demand of attributes and operands, beyond what the schemas state."""
