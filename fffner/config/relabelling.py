from fffner.config.labels import Relabelling  # SHIM  # noqa: F401
from fffner.config.labels import is_type_name  # SHIM  # noqa: F401
from fffner.config.labels import parse_renames  # SHIM  # noqa: F401
