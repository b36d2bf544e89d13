from fffner.config.labels import Threshold  # SHIM  # noqa: F401
from fffner.config.labels import Thresholds  # SHIM  # noqa: F401
