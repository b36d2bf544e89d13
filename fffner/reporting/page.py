from fffner.reporting.pages import write_report_page  # SHIM  # noqa: F401
