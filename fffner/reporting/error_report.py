from fffner.reporting.pages import write_error_report  # SHIM  # noqa: F401
