"""All that touches onnxruntime: what it supports, and running a model in a process of its own."""
