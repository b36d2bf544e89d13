"""Exports: writing a model's networks as ONNX graphs, and running them on a CPU."""
