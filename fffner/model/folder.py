from fffner.model.export import export_model  # SHIM  # noqa: F401
from fffner.model.files import local_folder  # SHIM  # noqa: F401
from fffner.model.model import (
    load_model,  # SHIM  # noqa: F401
    save_model,  # SHIM  # noqa: F401
)
from fffner.model.verification import verify_model  # SHIM  # noqa: F401
