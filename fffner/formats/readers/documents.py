"""Recognises the files that are documents, and hands them to `fffner.formats.documents`."""

from collections.abc import Iterator

from fffner.errors import InputError
from fffner.formats.documents import kinds
from fffner.formats.documents.document import MAX_DOCUMENT_BYTES, Document, Limits, TooLargeError
from fffner.formats.documents.reading import read_document
from fffner.formats.options import UnrelatedError
from fffner.formats.parsing.source import PROSE_SUFFIXES, RECORD_SUFFIXES, Match, Source, clear_if, on_disk
from fffner.records import Record


def recognise(kind: str, source: Source) -> Match:
    if kind in ("pdf", "docx"):
        return clear_if(kind == (kinds.kind_by_bytes(source.start, source.path) or kinds.kind_by_name(source.suffix)))
    if source.options.annotated:  # markup may hold annotations
        return Match.NO
    if named := kinds.kind_by_name(source.suffix):
        return clear_if(named == kind)
    is_typed = source.options.lines and source.path is None
    may_be_markup = source.suffix not in (*PROSE_SUFFIXES, *kinds.MARKDOWN_SUFFIXES, *RECORD_SUFFIXES) and not is_typed
    return clear_if(may_be_markup and kinds.kind_by_text(source.text.head) == kind)


def refuse_unread_kind(source: Source) -> None:
    """Raise for a document that fffner cannot read. An image in a folder is seldom one, so it only gets a warning."""
    advice = kinds.unread_kind(source.start, source.suffix)
    if advice is None or kinds.kind_by_bytes(source.start, source.path):
        return
    if source.options.annotated:
        raise UnrelatedError(f"{source.name} holds no annotations: it is {advice.partition('.')[0]}.")
    if advice == kinds.IMAGE and not source.named:
        source.notes.warn(
            "Images are not read, since fffner does no OCR. A tool such as OCRmyPDF turns a scan into text."
        )
        raise UnrelatedError(f"{source.name} is {advice}.")
    raise InputError(f"{source.name} is {advice}.")


def read(kind: str, source: Source) -> Iterator[Record]:
    if source.options.annotated:
        raise UnrelatedError(
            f"{source.name} is a document, and holds no annotations. `fffner suggest` picks passages of it to annotate."
        )
    encoding = source.options.encoding
    if "text" in vars(source):  # it was decoded to be recognised, and a stream is read only once
        content, encoding = source.text.whole().encode(), None
    else:
        with on_disk(source) as path:
            if path.stat().st_size > MAX_DOCUMENT_BYTES:
                raise TooLargeError(f"{source.name} is over the limit of {MAX_DOCUMENT_BYTES:,} bytes. Split it.")
            content = path.read_bytes()
    limits = Limits.for_size(len(content))
    return read_document(Document(source.name, content, source.suffix, source.notes, limits, encoding), kind)
