"""Pretrained networks: loading them, and turning words into vectors by torch or by ONNX Runtime."""
