"""Tables with a row for each distinct name and type: in each document, or in all of them together."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

from fffner.formats.options import Notes
from fffner.formats.writers.tables import Columns, Row, Table, all_columns, waiting_rows
from fffner.records import Record
from fffner.text.identity import document_id
from fffner.text.markdown import entity_names
from fffner.text.names import abbreviations, name_key
from fffner.text.words import normalised

_FIRST_PLACE: Columns = {"source": str, "place": str, "page": int, "start": int, "end": int}
_NAME: Columns = {"name": str, "label": str, "count": int}
_ENTITY_COLUMNS: Columns = {"document": str, **_NAME, "score": float, "spellings": str, **_FIRST_PLACE}
_CORPUS_COLUMNS: Columns = {
    **_NAME,
    "documents": int,
    "score": float,
    "spellings": str,
    "document": str,
    **_FIRST_PLACE,
}
_MOST_SPELLINGS = 20


class Place(NamedTuple):
    """Where a mention stands. `start` and `end` count code points of the record at `place`."""

    source: str
    place: str
    page: int | None
    start: int
    end: int


@dataclass
class Tally:
    """The mentions of one name and type. `document`, `first` and `meta` are those of the first mention.

    Attributes:
        names: The spellings that can stand for the name, which an abbreviation with a known long form cannot.
        spellings: How often each spelling was found.
        score: The best score. Annotations have none.
    """

    label: str
    names: Counter[str]
    spellings: Counter[str]
    score: float | None
    document: str
    first: Place
    meta: Mapping[str, Any] = field(default_factory=dict)
    documents: int = 1

    @property
    def name(self) -> str:
        """The commonest spelling, or the first of those."""
        return self.names.most_common(1)[0][0]

    def add(self, later: "Tally") -> None:
        self.names.update(later.names)
        self.spellings.update(later.spellings)
        self.score = max((score for score in (self.score, later.score) if score is not None), default=None)

    def row(self, columns: Columns) -> Row:
        spellings = "; ".join(spelling for spelling, _ in self.spellings.most_common(_MOST_SPELLINGS))
        values = vars(self) | self.first._asdict()
        values |= {"name": self.name, "count": self.spellings.total(), "spellings": spellings}
        return [values[column] for column in columns]


def tallies(records: Iterable[Record]) -> Iterator[Tally]:
    """Each document's names, in the order of their first mentions."""
    for document, members in documents(records):
        yield from _document_tallies(document, members)


def documents(records: Iterable[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Each document's name and records. Records of one file that have the same id are one; any other is its own.

    Those with an id come when their file ends, since the rows of a table may be in any order.
    """
    for source, of_file in groupby(records, lambda record: record.source):
        first = list(islice(of_file, 2))
        by_id: dict[str, list[Record]] = {}
        for number, record in enumerate(chain(first, of_file), 1):
            if (name := document_id(record)) is not None:
                by_id.setdefault(name, []).append(record)
            elif source:
                yield source if len(first) == 1 or record.place == "document" else record.where, [record]
            else:
                yield f"record {number}", [record]
        yield from by_id.items()


def _document_tallies(document: str, records: Sequence[Record]) -> Iterable[Tally]:
    spellings = [list(map(normalised, entity_names(record))) for record in records]
    keys = {spelling: name_key(spelling) for spelling in set(chain.from_iterable(spellings))}
    long_forms: dict[str, str] = {}
    known = frozenset(keys.values())
    for record in records if keys else ():
        for short, long in abbreviations(record, known):
            long_forms.setdefault(name_key(short), long)
    found: dict[tuple[str, str], Tally] = {}
    for record, written in zip(records, spellings, strict=True):
        for entity, spelling in sorted(zip(record.entities, written, strict=True), key=lambda pair: pair[0].start):
            name = long_forms.get(keys[spelling], spelling)
            first = Place(record.source, record.place, entity.page, entity.start, entity.end)
            tally = Tally(
                entity.label, Counter([name]), Counter([spelling]), entity.score, document, first, record.meta
            )
            if (earlier := found.setdefault((name_key(name, entity.label), entity.label), tally)) is not tally:
                earlier.add(tally)
    return found.values()


def add_up(of_documents: Iterable[Tally]) -> list[Tally]:
    """One tally for each name and type over all documents, the commonest first."""
    totals: dict[tuple[str, str], Tally] = {}
    for tally in of_documents:
        if total := totals.get(key := (name_key(tally.name, tally.label), tally.label)):
            total.add(tally)
            total.documents += tally.documents
        else:
            totals[key] = replace(tally, names=tally.names.copy(), spellings=tally.spellings.copy(), meta={})
    return sorted(totals.values(), key=lambda tally: -tally.spellings.total())


@contextmanager
def entity_table(records: Iterable[Record], notes: Notes) -> Iterator[Table]:
    """A row also has the other columns of its first mention's record."""
    groups = (([tally.row(_ENTITY_COLUMNS)], _other_columns(tally)) for tally in tallies(records))
    with waiting_rows(groups) as (of_meta, rows):
        yield Table("entities", all_columns(_ENTITY_COLUMNS, of_meta, notes), rows)


def _other_columns(tally: Tally) -> dict[str, Any]:
    return {
        key: value for key, value in tally.meta.items() if (key, str(value).strip()) != ("document", tally.document)
    }


@contextmanager
def corpus_table(records: Iterable[Record], notes: Notes) -> Iterator[Table]:
    yield total_table(tallies(records))


def total_table(of_documents: Iterable[Tally]) -> Table:
    """The table of `--to corpus`, from the tallies of documents that may have been predicted apart."""
    return Table("corpus", _CORPUS_COLUMNS, (tally.row(_CORPUS_COLUMNS) for tally in add_up(of_documents)))
