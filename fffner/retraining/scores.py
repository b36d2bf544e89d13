from fffner.retraining.registry import Comparison  # SHIM  # noqa: F401
