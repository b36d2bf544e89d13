from fffner.pipeline.validation import duplicates  # SHIM  # noqa: F401
from fffner.pipeline.validation import leakage  # SHIM  # noqa: F401
from fffner.pipeline.validation import scarce_types  # SHIM  # noqa: F401
from fffner.pipeline.validation import validate_dataset  # SHIM  # noqa: F401
