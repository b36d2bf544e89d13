"""`fffner.read`."""

from collections.abc import Iterator
from os import PathLike

from fffner.formats import reading
from fffner.formats.options import ReadOptions, logged_notes
from fffner.records import Record


def read(
    path: str | PathLike[str],
    *,
    lines: bool = False,
    input_format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    skip_bad: bool = False,
) -> Iterator[Record]:
    """Read documents, text files, tables or annotations, as `fffner predict` reads them.

    Args:
        path: A file, or a folder, which is read with all its subfolders.
        lines: Read plain text as one record for each line.
        input_format: The format, as for `--from`. By default the content decides. "text" gives the source of HTML.
        encoding: The encoding of text files, such as "cp1252". By default it is detected.
        text_column: The column or key of a table that holds the text.
        skip_bad: Log a warning for what cannot be read, and raise no error after the last record.

    Returns:
        An iterator with a record for each document, attachment or row. Files are read as it proceeds.

    Raises:
        InputError: Something was not read. For a page, an attachment or a file in a folder, it is raised after the
            last record, and names them all.
        ConfigError: The format or the encoding is unknown.

    Example:
        ```python
        for record in model.predict_many(fffner.read("data/sample/notes.txt")):
            print(record.source, [(entity.text, entity.page) for entity in record.entities])
        ```
    """
    options = ReadOptions(
        annotated=False, lines=lines, format=input_format, encoding=encoding, text_column=text_column, skip_bad=skip_bad
    )
    with logged_notes() as notes:
        yield from reading.read(str(path), options, notes)
