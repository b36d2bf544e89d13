from fffner.encoders.word_vectors import remembering_vectors  # SHIM  # noqa: F401
