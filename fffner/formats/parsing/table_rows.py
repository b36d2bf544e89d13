from fffner.formats.parsing.tables import MOST_TITLE_ROWS as MOST_TITLE_ROWS  # SHIM  # noqa: F401
from fffner.formats.parsing.tables import PlacedRow as PlacedRow  # SHIM  # noqa: F401
