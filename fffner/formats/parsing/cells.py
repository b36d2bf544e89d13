from fffner.formats.parsing.tables import guard_cell as guard_cell  # SHIM  # noqa: F401
