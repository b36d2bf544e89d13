"""What `fffner check` reports."""

from fffner.checking.findings import check

__all__ = ["check"]
