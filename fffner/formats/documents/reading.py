"""Turns a document into records: one for itself, and one for each attachment."""

import io
from collections.abc import Iterator
from dataclasses import replace

from fffner.errors import InputError
from fffner.formats.documents import docx, html, kinds, mail
from fffner.formats.documents.document import Content, Document, TooLargeError, too_deep
from fffner.formats.options import ReadOptions
from fffner.formats.parsing.fields import without_surrogates
from fffner.formats.parsing.source import PROSE_SUFFIXES, Source
from fffner.records import Record

MAX_ATTACHMENTS, MAX_ATTACHMENT_DEPTH = 1000, 10
_HEAD_BYTES = 1 << 16


def read_document(document: Document, kind: str | None = None) -> Iterator[Record]:
    """The records of a document of that kind. By default, its name and its content decide the kind.

    A page or an attachment that cannot be read is a failure in the document's notes.

    Raises:
        InputError: The document itself cannot be read.
    """
    attachments = 0

    def records(part: Document, kind: str, path: tuple[str, ...]) -> Iterator[Record]:
        nonlocal attachments
        content = _content(part, kind)
        part.check_characters(len(content.text))
        if (attachments := attachments + len(content.attachments)) > MAX_ATTACHMENTS and content.attachments:
            raise TooLargeError(f"{document.name} has more attachments than the limit of {MAX_ATTACHMENTS:,}.")
        if not content.text.strip() and not content.attachments:
            part.notes.warn(f"{part.name} has no text.")
        place, meta = (f"attachment {'/'.join(path)}", {"attachment": "/".join(path)}) if path else ("document", {})
        text = without_surrogates(content.text)
        yield Record(text, (), None, document.name, place, meta, pages=content.pages, markdown=kind == "markdown")
        for file in content.attachments:
            inner = (*path, without_surrogates(file.name))
            name = f"{document.name}, attachment {'/'.join(inner)}"
            attached = replace(part, name=name, content=file.content, suffix=file.suffix, charset=file.charset)
            try:
                if len(inner) > MAX_ATTACHMENT_DEPTH:
                    raise too_deep(document.name, "attachments", MAX_ATTACHMENT_DEPTH)
                yield from records(attached, _kind(attached), inner)
            except InputError as error:
                part.notes.fail(str(error))

    return records(document, kind or _kind(document), ())


def _kind(document: Document) -> str:
    content, suffix = document.content, document.suffix
    if kind := kinds.kind_by_bytes(content, io.BytesIO(content)):
        return kind
    if advice := kinds.unread_kind(content, suffix):
        raise InputError(f"{document.name} is {advice}.")
    if kind := kinds.kind_by_name(suffix):
        return kind
    if content.startswith(docx.ZIP_START):
        return "xlsx"
    if suffix in kinds.MARKDOWN_SUFFIXES:
        return "markdown"
    head = content[:_HEAD_BYTES].decode("utf-8-sig", "replace")
    return (suffix not in PROSE_SUFFIXES and kinds.kind_by_text(head)) or "text"


def _content(document: Document, kind: str) -> Content:
    if kind == "pdf":
        from fffner.formats.documents import pdf  # slow to import

        return pdf.read(document)
    readers = {"docx": docx.read, "html": html.read, "eml": mail.read, "xlsx": _read_workbook}
    return readers.get(kind, _read_text)(document)


def _read_text(document: Document) -> Content:
    if document.content.startswith((docx.OLD_OFFICE_START, b"\x1f\x8b")):
        raise InputError(
            f"{document.name} is compressed, encrypted or in an old Office format. Save it as PDF or text."
        )
    return Content(document.decoded())


def _read_workbook(document: Document) -> Content:
    """An attached workbook is one text, like any other attachment."""
    from fffner.formats.readers.xlsx import open_sheets  # its package imports this module

    document.count_unpacked(sum(part.file_size for part in docx.zip_parts(io.BytesIO(document.content))))
    lines: list[str] = []
    stream, size = io.BytesIO(document.content), 0
    source = Source(document.name, ReadOptions(annotated=False), document.notes, stream, b"", None, ".xlsx", True)
    with open_sheets(source) as sheets:
        for title, rows in sheets.items():
            lines += "", title, ""
            for _, cells in rows:
                lines.append("\t".join(cells).rstrip())
                document.check_characters(size := size + len(lines[-1]) + 1)
    return Content("\n".join(lines).strip())
