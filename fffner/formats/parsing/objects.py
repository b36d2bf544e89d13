"""Turns a stream of objects into records, as JSON, Parquet and a table's rows give them.

Tools whose objects have a shape of their own, Argilla and Dataturks, are asked first.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import Notes, ReadOptions, UnrelatedError
from fffner.formats.parsing import shapes, span_rows
from fffner.formats.parsing import tools as argilla
from fffner.formats.parsing import tools as dataturks
from fffner.formats.parsing import tools as label_studio
from fffner.formats.parsing.entities import CharacterSpan
from fffner.formats.parsing.fields import (
    TEXT_KEYS,
    TOKEN_KEYS,
    Fields,
    column_named,
    fields_of,
    first_of,
    is_span,
    merged,
    other_keys,
    parse_spans,
    parse_words,
    with_text_from,
)
from fffner.formats.parsing.offsets import UNREADABLE, DocumentReader
from fffner.formats.parsing.shapes import SpanUnit, gliner_spans, has_spans, no_text, text_of, token_ranges
from fffner.formats.parsing.tags import TagReader, record_from_tokens, record_from_word_spans
from fffner.formats.parsing.tools import is_task
from fffner.records import Record

# How many of a task's strings, the likeliest first, are tried as the text that its spans quote.
_MOST_TEXT_KEYS = 20

# Records are held back until one shows annotations, so that a file with none gives no output. At most this many are.
_MOST_HELD = 1000
_SAMPLE_OBJECTS = 100


class ObjectReader:
    """Reads the objects of one file. `sample` has the first ones, and `tag_names` the names of each key's integers."""

    def __init__(
        self,
        source: str,
        options: ReadOptions,
        notes: Notes,
        tag_names: Mapping[str, Sequence[str]],
        sample: Sequence[Fields],
    ) -> None:
        self._source, self._options, self._notes = source, options, notes
        self._tag_names = tag_names
        self._sampled_tags = {tag for fields in sample for tag in shapes.written_tags(fields) if isinstance(tag, str)}
        self._tag_readers: dict[str | None, TagReader] = {}
        self._documents = DocumentReader(source, options, notes)
        notes_on_spans = notes if options.annotated else Notes()
        self._own_shapes = (argilla.ArgillaReader(options.text_column, notes_on_spans).document, dataturks.document)
        self._text_key = ""
        self._flat_export = False
        self.span_unit = SpanUnit()
        self.saw_annotation = False
        self.unmarked, self.first_unmarked = 0, ""

    def any_record(self, fields: Fields, place: str) -> Record:
        """The object as a record, for prediction. Rejected or unreadable annotations are left off."""
        try:
            if not self._reason_to_drop(fields) and (record := self._record(fields, place, Notes())):
                return record
        except InputError:
            if argilla.is_record(fields):
                raise
            self._notes.dropped[UNREADABLE] += 1
        if label_studio.is_task(fields):
            return self._from_task(fields, [], "", place)
        if (text := shapes.text_of(fields)) is not None:
            return self._with_meta(self._documents.from_text(text, [], place), fields, shapes.text_key(fields))
        if (tokens := shapes.tokens_of(fields, f"{self._source}, {place}")) is not None:
            return self._with_meta(self._from_tokens(tokens, [], place), fields)
        if "annotationid" in fields:
            return self._from_task_data(fields, [], "", place)
        raise shapes.no_text(fields, f"{self._source}, {place}")

    def annotated_record(self, fields: Fields, place: str) -> Record | None:
        if reason := self._reason_to_drop(fields):
            self._notes.dropped[reason] += 1
            return None
        return self._record(fields, place, self._notes)

    def _reason_to_drop(self, fields: Fields) -> str | None:
        if (answer := fields.get("answer")) in ("reject", "ignore"):
            return f"Prodigy records answered '{answer}'"
        if fields.get("wascancelled") is True:
            return label_studio.CANCELLED
        self._flat_export |= "annotationid" in fields
        unsubmitted = self._flat_export and fields.get("annotationid") in (None, "") and "id" in fields
        return label_studio.UNANNOTATED if unsubmitted and not shapes.has_spans(fields) else None

    def _record(self, fields: Fields, place: str, notes: Notes) -> Record | None:
        """None, and a count in `notes`, where nothing was submitted."""
        where = f"{self._source}, {place}"
        for own_shape in self._own_shapes:
            if document := own_shape(fields, where):
                self.saw_annotation |= not document.left_out
                return self._documents.record(document, place)
        if label_studio.is_task(fields):
            submitted = label_studio.submitted_spans(fields, where, notes)
            self.saw_annotation |= submitted is not None
            notes.dropped.update([] if submitted else [label_studio.UNANNOTATED])
            return submitted and self._from_task(fields, *submitted, place)
        text, tokens = shapes.text_of(fields), shapes.tokens_of(fields, where)
        tagged = shapes.tags_of(fields, has_tokens=tokens is not None)
        if text is not None and self._options.text_column is not None and not self._options.annotated:
            return self._with_meta(self._documents.from_text(text, [], place), fields, "text", tagged and tagged[0])
        if tagged:
            self.saw_annotation = True
            tokens, tags = (text or "").split() if tokens is None else tokens, self._tags(*tagged, where)
            record = record_from_tokens(tokens, tags, source=self._source, place=place, notes=notes)
            return self._with_meta(record, fields, tagged[0], shapes.text_key(fields))
        spans = self._spans(fields, place, notes)
        if tokens is not None and (text is None or "tokenizedtext" in fields):
            record = self._from_tokens(tokens, gliner_spans(spans, len(tokens), fields, where), place)
        elif text is not None and tokens and spans and self.span_unit.unit not in (None, "characters"):
            record = self._from_tokens(tokens, self.span_unit.word_spans(spans, len(tokens), where), place, text)
        elif text is not None and "annotationid" not in fields:
            record = self._documents.from_text(text, spans, place, parse_words(fields.get("words"), len(text), where))
        elif "annotationid" in fields or any(span.quoted for span in spans):
            return self._from_task_data(fields, spans, "", place)
        else:
            raise shapes.no_text(fields, where)
        return self._with_meta(record, fields, shapes.text_key(fields))

    def _tags(self, key: str, values: list[Any], where: str) -> list[str]:
        named_key = key if key in self._tag_names else None
        if named_key not in self._tag_readers:
            names = self._options.tag_names or self._tag_names.get(key)
            self._tag_readers[named_key] = TagReader(self._source, names, self._notes, [*self._sampled_tags, *values])
        return [self._tag_readers[named_key].read(value, where) for value in values]

    def _spans(self, fields: Fields, place: str, notes: Notes) -> list[CharacterSpan]:
        where = f"{self._source}, {place}"
        items = shapes.spans_of(fields, where)
        if items is not None or fields.get("answer") == "accept" or "annotationid" in fields:
            self.saw_annotation = True
        else:
            self.unmarked, self.first_unmarked = self.unmarked + 1, self.first_unmarked or place
        kept = [item for item in items or [] if not (isinstance(item, dict) and item.get("answer") == "reject")]
        if len(kept) < len(items or []):
            notes.dropped["Prodigy spans answered 'reject'"] += len(items or []) - len(kept)
        return parse_spans(kept, where)

    def _with_meta(self, record: Record, fields: Fields, *used: str | None) -> Record:
        """Add the keys that hold neither the text, tokens nor spans, and are not among `used`."""
        tokens = [key for key in (*TOKEN_KEYS, *TEXT_KEYS) if isinstance(fields.get(key), list)]
        if record.words is not None:
            tokens += ["tokens", "words"]
        spans = shapes.annotation_keys(fields, empty_too=self._options.annotated)
        meta = other_keys(fields, {*filter(None, used), *tokens, *spans})
        return replace(record, meta=meta) if meta else record

    def _from_tokens(self, tokens: list[str], spans: list[CharacterSpan], place: str, text: str = "") -> Record:
        """From spans that count tokens. The text keeps its own spacing if it spells the tokens."""
        if text and (ranges := token_ranges(text, tokens)):
            placed = [span._replace(start=ranges[span.start][0], end=ranges[span.end - 1][1]) for span in spans]
            quoted = [span._replace(quoted=span.quoted or text[span.start : span.end]) for span in placed]
            return self._documents.from_text(text, quoted, place)
        word_spans = [(span.start, span.end, span.label) for span in spans]
        return record_from_word_spans(tokens, word_spans, source=self._source, place=place, notes=self._notes)

    def _from_task(self, task: Fields, spans: list[CharacterSpan], target: str, place: str) -> Record:
        """Of a Label Studio task's own keys, only its id and its `meta` are kept: the others are bookkeeping."""
        data = fields_of(task["data"])
        if self._options.text_column is not None:
            data = with_text_from(data, self._options.text_column, f"{self._source}, {place}")
        record = self._from_task_data(data, spans, target, place)
        return replace(record, meta=merged(other_keys(task, task.keys() - {"id", "meta"}), record.meta))

    def _from_task_data(self, data: Fields, spans: list[CharacterSpan], target: str, place: str) -> Record:
        keys = label_studio.text_keys(data, [self._text_key, target], f"{self._source}, {place}")
        if self._options.text_column is not None and "text" in keys:
            keys = ["text"]
        errors = []
        for key in keys[: _MOST_TEXT_KEYS if all(span.quoted for span in spans) else 1]:
            try:
                record = self._documents.from_text(data[key], spans, place)
            except InputError as error:
                errors.append(error)
                continue
            self._text_key = key if spans else self._text_key
            return self._with_meta(record, data, key)
        raise errors[0]


def record_objects(
    values: Iterable[tuple[str, Any]], source: str, options: ReadOptions, notes: Notes
) -> Iterator[tuple[str, Fields]]:
    """Each record as an object with its place, taken out of any wrapper such as `{"annotations": [...]}`."""
    first = True
    for outer_place, outer in values:
        for place, value in _unwrapped(outer_place, outer, options.text_column):
            if value is None:
                notes.dropped["null entries"] += 1
                continue
            fields = _as_fields(value)
            if fields is not None and options.text_column is not None and not _names_own_text(fields):
                fields = with_text_from(fields, options.text_column, f"{source}, {place}")
            elif fields is not None and not options.annotated:
                fill_null_text(fields)
            if fields is None or (first and not _is_record(fields)):
                error = no_text(value, f"{source}, {place}")
                broken = not first or (fields is not None and has_spans(fields))
                raise error if broken else UnrelatedError(str(error))
            first = False
            yield place, fields


def starts_with_record(value: Any) -> bool:
    """Whether a top-level value is a record, or an array or a wrapper that starts with one."""
    if isinstance(value, list) and value and not _is_pair(value):
        value = value[0]
    return not isinstance(value, str) and (
        _holds_records([value]) or _holds_records([v for _, v in _unwrapped("", value)])
    )


def fill_null_text(fields: Fields) -> None:
    """Make a null text an empty one, so that its row still gives a record."""
    key = next((key for key in TEXT_KEYS if key in fields), None)
    if key and fields[key] is None and text_of(fields) is None and not first_of(fields, TOKEN_KEYS):
        fields[key] = ""
    elif key is None and "tokens" in fields and fields["tokens"] is None:
        fields["tokens"] = []


def _names_own_text(fields: Fields) -> bool:
    """Whether the record's own reader looks for the text column, which may lie deeper."""
    return is_task(fields) or argilla.is_record(fields)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str) and type(value[1]) in (dict, list)


def _as_fields(value: Any) -> Fields | None:
    if _is_pair(value):
        return fields_of({**(value[1] if isinstance(value[1], dict) else {"entities": value[1]}), "text": value[0]})
    if isinstance(value, str):
        return fields_of({"text": value})
    return fields_of(value) if isinstance(value, dict) else None


def _is_record(fields: Fields) -> bool:
    if is_task(fields):
        return any(isinstance(value, str) for value in fields["data"].values())
    if text_of(fields) is not None or "annotationid" in fields or argilla.is_record(fields):
        return True
    if any(isinstance(fields.get(key), list) for key in (*TOKEN_KEYS, *TEXT_KEYS)):
        return True
    return isinstance(fields.get("tokens"), str) or (has_spans(fields) and str in map(type, fields.values()))


def _unwrapped(place: str, value: Any, text_column: str | None = None) -> Iterable[tuple[str, Any]]:
    items: list[Any] = []
    if isinstance(value, list) and not _is_pair(value):
        items = value if place.startswith("line") and all(isinstance(item, str) for item in value) else []
    elif isinstance(value, dict) and not (_has_column(value, text_column) or _is_record(fields_of(value))):
        for inner in value.values():
            if isinstance(inner, list) and inner and (_has_column(inner[0], text_column) or _holds_records(inner)):
                items += inner
    return [(f"record {number}", item) for number, item in enumerate(items, 1)] or [(place, value)]


def _has_column(value: Any, name: str | None) -> bool:
    return name is not None and isinstance(value, dict) and column_named(name, value) is not None


def _holds_records(items: list[Any]) -> bool:
    first = next((item for item in items if item is not None), None)
    return _is_pair(first) or (isinstance(first, dict) and not is_span(first) and _is_record(fields_of(first)))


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
