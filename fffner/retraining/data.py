from fffner.retraining.inbox import Data  # SHIM  # noqa: F401
from fffner.retraining.inbox import collect  # SHIM  # noqa: F401
