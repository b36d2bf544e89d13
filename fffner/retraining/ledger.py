from fffner.retraining.registry import History as Ledger  # SHIM  # noqa: F401
from fffner.retraining.registry import Version  # SHIM  # noqa: F401
