from fffner.pipeline.data_stages import ingest  # SHIM  # noqa: F401
