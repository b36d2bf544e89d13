from fffner.pipeline.data_stages import split  # SHIM  # noqa: F401
