from fffner.pipeline.validation import validate_examples  # SHIM  # noqa: F401
