from fffner.reporting.pages import write_assessment_page  # SHIM  # noqa: F401
from fffner.reporting.terminal import assessment_table  # SHIM  # noqa: F401
from fffner.reporting.terminal import suspect_line  # SHIM  # noqa: F401
