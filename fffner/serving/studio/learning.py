from fffner.serving.learning import Learner  # SHIM  # noqa: F401
