from fffner.pipeline.result_stages import evaluate  # SHIM  # noqa: F401
