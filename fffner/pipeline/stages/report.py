from fffner.pipeline.result_stages import report  # SHIM  # noqa: F401
