"""Metrics for people: terminal tables, HTML pages, and the files that DVC and Prefect show."""

from fffner.reporting.error_report import write_error_report
from fffner.reporting.run_files import RunFiles
from fffner.reporting.terminal import metrics_table

__all__ = ["RunFiles", "metrics_table", "write_error_report"]
