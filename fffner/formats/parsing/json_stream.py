from fffner.formats.readers.json_records import json_values as json_values  # SHIM  # noqa: F401
