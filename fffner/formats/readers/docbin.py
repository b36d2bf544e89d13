"""spaCy's DocBin files. Each Doc is a record, with its own spacing."""

import zlib
from collections.abc import Iterator
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import MAX_UNPACKED_BYTES, UnrelatedError, too_large_unpacked
from fffner.formats.parsing.fields import json_value
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.formats.parsing.span_items import Span
from fffner.formats.parsing.spans import AnnotatedText, OffsetReader
from fffner.records import Record
from fffner.text.identity import document_id

_ZLIB_STARTS = (b"x\x9c", b"x\x01")
_PIECE_BYTES = 1 << 15
# The group of spans that spaCy's span categoriser trains on.
_SPAN_GROUP = "sc"


def recognise(source: Source) -> Match:
    return clear_if(source.start.startswith(_ZLIB_STARTS) or source.suffix == ".spacy")


def read(source: Source) -> Iterator[Record]:
    content = _checked_content(source)
    try:
        from spacy.tokens import DocBin
        from spacy.vocab import Vocab
    except ImportError:
        raise InputError(f"{source.name} is a spaCy DocBin. To read it, run: pip install 'fffner[spacy]'") from None
    reader = OffsetReader(source)
    try:
        for number, doc in enumerate(DocBin().from_bytes(content).get_docs(Vocab()), 1):
            if source.options.annotated and len(doc) and not (doc.has_annotation("ENT_IOB") or doc.spans):
                source.notes.warn(f"{source.name}: some Docs have no entity annotation, and were read as having none.")
            yield from reader.records([_annotated_text(doc, f"record {number}")])
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{source.name} cannot be read as a spaCy DocBin: {error}") from error


def _annotated_text(doc: Any, place: str) -> AnnotatedText:
    found = doc.ents or doc.spans.get(_SPAN_GROUP, ())
    spans = [Span(span.start_char, span.end_char, span.label_, span.text) for span in found]
    # spaCy keeps an extension, such as `doc._.doc_id`, under the key ("._.", "doc_id", None, None).
    data = {str(key[1] if isinstance(key, tuple) else key): value for key, value in doc.user_data.items()}
    meta = {"cats": doc.cats, "document": document_id(Record("", meta=data))}
    return AnnotatedText(place, doc.text, spans, json_value({key: value for key, value in meta.items() if value}))


def _checked_content(source: Source) -> bytes:
    """The file's bytes, once they are known to unpack to a DocBin within the limit. spaCy unpacks them whole."""
    content = source.start + source.stream.read(MAX_UNPACKED_BYTES)
    unpacker, size = zlib.decompressobj(), 0
    error = InputError if source.suffix == ".spacy" else UnrelatedError
    try:
        for index in range(0, len(content), _PIECE_BYTES):
            piece = unpacker.decompress(content[index : index + _PIECE_BYTES])
            if not index and b"attrs" not in piece[:100]:
                raise error(f"{source.name} is compressed data, but not a spaCy DocBin.")
            if (size := size + len(piece)) > MAX_UNPACKED_BYTES:
                raise too_large_unpacked(source.name)
    except zlib.error:
        raise error(f"{source.name} is not a spaCy DocBin, or is damaged.") from None
    if not unpacker.eof:
        raise InputError(f"{source.name} is not a whole spaCy DocBin: it ends too early.")
    return content
