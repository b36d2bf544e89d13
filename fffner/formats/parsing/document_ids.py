"""Names the document of each record under `meta["document"]`, where a file marks documents without a column."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice

from fffner.records import Record
from fffner.storage.hashes import hash_value
from fffner.text.identity import document_id

# A longer run is a whole corpus, such as one of several exports that were joined.
_MOST_SENTENCES = 5000
_COMMENT = re.compile(r"(?i)# ?(?:newdoc|(?:newdoc|doc|document)[ _]?id ?=(.*))")


@dataclass(eq=False)
class DocumentStart:
    """A reader yields this between records. `name` is the document's id, if the file gives one."""

    name: str = ""


def starts_in(comment: str) -> list[DocumentStart]:
    """The start that a comment such as `# newdoc` or `# newdoc id = 7` marks, if any."""
    match = _COMMENT.fullmatch(comment.strip())
    return [DocumentStart((match[1] or "").strip())] if match else []


def with_document_ids(items: Iterable[Record | DocumentStart]) -> Iterator[Record]:
    """The records of one file. An only document with no name gets no id: tools put one mark above a whole corpus."""
    first: list[Record] = []
    for number, (start, run) in enumerate(groupby(_with_starts(items), lambda pair: pair[0])):
        yield from as_document(first)
        first, records = [], (record for _, record in run)
        if start.name:
            yield from (_in_document(record, start.name) for record in records)
        elif number:
            yield from as_document(records)
        elif len(first := list(islice(records, _MOST_SENTENCES + 1))) > _MOST_SENTENCES:
            yield from chain(first, records)
            first = []
    yield from first


def as_document(records: Iterable[Record]) -> Iterator[Record]:
    """The id is a hash of the text, so it stays when the file is moved, relabelled or extended."""
    rest = iter(records)
    held = list(islice(rest, _MOST_SENTENCES + 1))
    if len(held) > _MOST_SENTENCES:
        return chain(held, rest)
    name = f"doc-{hash_value([record.text for record in held])[:12]}"
    return (_in_document(record, name) for record in held)


def _with_starts(items: Iterable[Record | DocumentStart]) -> Iterator[tuple[DocumentStart, Record]]:
    start = DocumentStart()
    for item in items:
        if isinstance(item, DocumentStart):
            start = item
        else:
            yield start, item


def _in_document(record: Record, name: str) -> Record:
    return record if document_id(record) else replace(record, meta={**record.meta, "document": name})
