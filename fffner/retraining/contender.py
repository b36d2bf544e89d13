from fffner.retraining.gate import LoadedVersion as Contender  # SHIM  # noqa: F401
from fffner.retraining.gate import present_names  # SHIM  # noqa: F401
