from fffner.pipeline.data_stages import validate  # SHIM  # noqa: F401
