"""ONNX Runtime sessions and model files."""
