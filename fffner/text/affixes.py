from fffner.text.words import finer_words  # SHIM  # noqa: F401
