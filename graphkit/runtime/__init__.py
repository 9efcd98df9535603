"""Running a model in a process of its own, the inputs to run it on, and what onnxruntime supports."""
