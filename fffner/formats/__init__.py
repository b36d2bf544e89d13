"""Reading and writing annotation files. Tag schemes and file formats end here: the rest of fffner sees records."""

from fffner.formats.options import Notes, ReadOptions
from fffner.formats.reading import read
from fffner.formats.writing import FORMATS, format_for, write

__all__ = ["FORMATS", "Notes", "ReadOptions", "format_for", "read", "write"]
