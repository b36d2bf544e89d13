"""ONNX Runtime for CPUs: an optional extra."""
