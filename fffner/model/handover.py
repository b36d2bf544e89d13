from fffner.model.export import export_copy  # SHIM  # noqa: F401
