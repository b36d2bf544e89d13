"""Typed settings, read from `params.yaml`, flow parameters and flags alike."""
