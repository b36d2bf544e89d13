"""Reading and writing annotation files. Tag schemes and file formats end here: the rest of fffner sees records."""

from fffner.formats.options import Notes, ReadOptions, logged_notes
from fffner.formats.reading import read, read_annotations
from fffner.formats.writing import FORMATS, format_for, write

__all__ = ["FORMATS", "Notes", "ReadOptions", "format_for", "logged_notes", "read", "read_annotations", "write"]
