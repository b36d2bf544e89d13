from fffner.model.model import Model as Trained  # SHIM  # noqa: F401
