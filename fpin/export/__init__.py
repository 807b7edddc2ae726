"""A run's model as ONNX, for use without fpin."""
