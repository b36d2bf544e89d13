from fffner.storage.files import full_disk_reported  # SHIM  # noqa: F401
from fffner.storage.files import writing_to  # SHIM  # noqa: F401
