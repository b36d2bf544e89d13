"""Formats that keep the text and its annotations in two files of one name."""

from pathlib import Path

PARTNER_SUFFIXES = {".txt": ".ann", ".ann": ".txt", ".words": ".ner", ".ner": ".words"}


def partner(path: Path, suffix: str) -> Path | None:
    """The file beside `path` that has this other extension, if there is one."""
    return next(filter(Path.is_file, (path.with_suffix(suffix), path.with_suffix(suffix.upper()))), None)
