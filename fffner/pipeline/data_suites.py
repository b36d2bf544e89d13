from fffner.pipeline.validation import duplicates  # SHIM  # noqa: F401
