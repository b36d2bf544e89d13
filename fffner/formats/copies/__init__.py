"""Copies of a file in its own form, with other texts in the place of its own. Redaction writes them."""

from collections.abc import Collection
from dataclasses import replace

from fffner.formats.copies.cells import Copy, Edit, Reading
from fffner.formats.copies.texts import json_copy, table_copy, text_copy
from fffner.formats.copies.workbook import workbook_copy
from fffner.formats.documents.docx import ZIP_START
from fffner.formats.options import UnrelatedError
from fffner.formats.parsing.source import PROSE_SUFFIXES, TABLE_SUFFIXES, Source, on_disk, open_bytes
from fffner.formats.readers import READERS, recognised_format

__all__ = ["Copy", "Edit", "Reading", "copy_of"]


def copy_of(source: Source, columns: Collection[str] = ()) -> Copy:
    """Read the whole source. In a table, only `columns` are to be edited, or by default all that hold text.

    Raises:
        InputError: The source is broken, or is a table that lacks one of `columns`.
        UnrelatedError: It was found in a folder, and is of no kind that fffner reads.
    """
    if source.start.startswith(ZIP_START) and not (source.path and source.stream.seekable()):
        with on_disk(source) as path, open_bytes(path) as stream:  # an archive is recognised by its end
            return copy_of(replace(source, stream=stream, start=stream.read(len(source.start)), path=path), columns)
    key = source.options.format or recognised_format(source)
    if source.options.format and not source.named and not READERS[key].recognise(source):
        raise UnrelatedError(f"{source.name} is not in the format {key}.")
    if key == "xlsx":
        return workbook_copy(source, columns)
    if key == "parquet":
        from fffner.formats.copies.parquet import parquet_copy  # pyarrow is slow to import

        return parquet_copy(source, columns)
    if key in ("json", "sagemaker"):
        return json_copy(source, columns)
    if key == "csv" or (source.suffix in TABLE_SUFFIXES and not (source.options.format or READERS[key].is_document)):
        return table_copy(source, columns)
    if key == "text" and not (source.named or source.options.format or source.suffix in PROSE_SUFFIXES):
        raise UnrelatedError(f"{source.name} is not a text file by its name.")
    if key in ("text", "markdown") or (key in ("brat", "inline", "python", "rasa") and source.suffix in PROSE_SUFFIXES):
        return text_copy(source, "markdown" if key == "markdown" else "text")
    texts = [record.text for record in READERS[key].read(source)]
    return Copy("document", lambda edit: _joined([edit(text, Reading.MODEL) for text in texts]))


def _joined(texts: list[str]) -> bytes:
    return "\n".join(text.rstrip("\n") + "\n" for text in texts).encode(errors="replace")
