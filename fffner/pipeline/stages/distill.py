from fffner.pipeline.data_stages import unlabelled_text  # SHIM  # noqa: F401
