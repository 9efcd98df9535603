"""What is known of ONNX's operators: schemas, versions, traits and control-flow ports."""
