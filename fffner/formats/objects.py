"""Reads a stream of objects, as JSON, Parquet and a table's rows give them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice
from typing import Any

from fffner.errors import InputError
from fffner.formats import label_studio, shapes, span_rows
from fffner.formats.documents import DocumentReader
from fffner.formats.faults import UnrelatedError
from fffner.formats.fields import Fields, parse_spans
from fffner.formats.object_reader import ObjectReader
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.wrappers import record_objects
from fffner.records import Record

# Records are held back until one shows annotations, so that a file with none gives no output. At most this many are.
_MOST_HELD = 1000
_SAMPLE_OBJECTS = 100


def read_objects(
    values: Iterable[tuple[str, Any]],
    source: str,
    options: ReadOptions,
    notes: Notes,
    tag_names: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Record]:
    """Read values, each with its place. `tag_names` has the names of the integer tags under each key."""
    objects = record_objects(values, source, options, notes)
    sample = _sample(objects) if options.annotated else []
    rows, objects = [fields for _, fields in sample], chain(sample, objects)
    if columns := span_rows.find_span_columns(rows, text_is_named=options.text_column is not None):
        yield from DocumentReader(source, options, notes).records(span_rows.span_documents(objects, columns, source))
        return
    reader = ObjectReader(source, options, notes, tag_names or {}, rows)
    if options.annotated:
        yield from _annotated(reader.span_unit.watching(_latest_rows(objects, source, notes)), reader, source, notes)
    else:
        yield from (reader.any_record(fields, place) for place, fields in reader.span_unit.watching(objects))


def _sample(objects: Iterator[tuple[str, Fields]]) -> list[tuple[str, Fields]]:
    """The first object, and more where they are needed to tell the spelling of tags or the columns of spans."""
    sample = list(islice(objects, 1))
    if any(span_rows.has_offset_columns(fields) or shapes.written_tags(fields) for _, fields in sample):
        sample += islice(objects, _SAMPLE_OBJECTS)
    return sample


def _annotated(
    objects: Iterable[tuple[str, Fields]], reader: ObjectReader, source: str, notes: Notes
) -> Iterator[Record]:
    held: list[Record] = []
    given = False
    for place, fields in objects:
        if record := reader.annotated_record(fields, place):
            held.append(record)
        if given or reader.saw_annotation or len(held) > _MOST_HELD:
            yield from held
            held, given = [], True
    if reader.saw_annotation and reader.unmarked:
        notes.warn(
            f"{source}: records with no key for spans or tags were read as having no entities: "
            f"{reader.unmarked:,}, the first at {reader.first_unmarked}."
        )
    if not reader.saw_annotation:
        raise (InputError if given else UnrelatedError)(
            f"{source} holds no annotations: no record has a list of spans or tags, under a key such as 'entities', "
            "'label', 'spans' or 'ner_tags', or a submitted Label Studio or Argilla annotation."
        )


def _latest_rows(objects: Iterable[tuple[str, Fields]], source: str, notes: Notes) -> Iterator[tuple[str, Fields]]:
    """Label Studio's flat exports have a row for each annotation of a task: keep the latest."""

    def task(item: tuple[str, Fields]) -> object:
        fields = item[1]
        is_row = fields.get("annotationid") and fields.get("id") is not None
        return (fields["id"], shapes.text_of(fields)) if is_row else object()

    for _, group in groupby(objects, task):
        rows = list(group)
        if len(rows) > 1:
            where = f"{source}, {rows[0][0]}"
            versions = [parse_spans(shapes.spans_of(fields, where) or [], where) for _, fields in rows]
            label_studio.warn_of_disagreement(versions, where, notes)
            chosen = label_studio.latest(
                [fields for _, fields in rows if not fields.get("wascancelled")] or [rows[0][1]]
            )
            rows = [row for row in rows if row[1] is chosen]
        yield rows[0]
