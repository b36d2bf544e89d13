"""Records from objects, as JSON, Parquet and a table's rows give them.

Covers fffner's own records, Hugging Face, doccano, Prodigy, spaCy pairs, GLiNER and Label Studio.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import Any

from fffner.errors import InputError
from fffner.formats import label_studio, shapes
from fffner.formats.decode import without_surrogates
from fffner.formats.entities import CharacterSpan
from fffner.formats.faults import MAX_RECORD_CHARACTERS, UnrelatedError, show, too_large
from fffner.formats.fields import TEXT_KEYS, TOKEN_KEYS, Fields, fields_of, offset, parse_spans, with_text_from
from fffner.formats.meta import merged, other_keys
from fffner.formats.offsets import Offsets
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.tags import record_from_tokens, record_from_word_spans, tag_name
from fffner.records import Range, Record

# Records are held back until one shows annotations, so that a file with none gives no output. At most this many are.
_MOST_HELD = 1000
# How many of a task's strings, the likeliest first, are tried as the text that its spans quote.
_MOST_TEXT_KEYS = 20


def read_objects(
    values: Iterable[tuple[str, Any]],
    source: str,
    options: ReadOptions,
    notes: Notes,
    tag_names: Mapping[str, Sequence[str]] | None = None,
) -> Iterator[Record]:
    """Read values, each with its place. `tag_names` has the names of the integer tags under each key."""
    reader = _Reader(source, options, notes, tag_names or {})
    objects = shapes.record_objects(values, source, options, notes)
    if not options.annotated:
        yield from (reader.any_record(fields, place) for place, fields in objects)
        return
    held: list[Record] = []
    given = False
    for place, fields in _latest_rows(objects, source, notes):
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
            f"{source} holds no annotations: no record has a list of spans or tags, "
            "under a key such as 'entities', 'label', 'spans' or 'ner_tags', or a submitted Label Studio annotation."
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


class _Reader:
    def __init__(self, source: str, options: ReadOptions, notes: Notes, tag_names: Mapping[str, Sequence[str]]) -> None:
        self._source, self._options, self._notes = source, options, notes
        self._given_names, self._file_names = options.tag_names, tag_names
        self._offsets = Offsets(source, notes)
        self._text_key = ""
        self._flat_export = False
        self.saw_annotation = False
        self.unmarked, self.first_unmarked = 0, ""

    def any_record(self, fields: Fields, place: str) -> Record:
        """The object as a record, for prediction. Rejected or unreadable annotations are left off."""
        try:
            if not self._reason_to_drop(fields) and (record := self._record(fields, place, Notes())):
                return record
        except InputError:
            self._notes.dropped["unreadable annotations of a record whose text was read"] += 1
        if label_studio.is_task(fields):
            return self._from_task(fields, [], "", place)
        if (text := shapes.text_of(fields)) is not None:
            return self._with_meta(self._from_text(text, [], place), fields, shapes.text_key(fields))
        if (tokens := shapes.tokens_of(fields, f"{self._source}, {place}")) is not None:
            return self._with_meta(self._from_token_spans(tokens, [], fields, place), fields)
        if "annotationid" in fields:
            return self._from_task_data(fields, [], "", place)
        raise shapes.no_text(fields, f"{self._source}, {place}")

    def annotated_record(self, fields: Fields, place: str) -> Record | None:
        if reason := self._reason_to_drop(fields):
            self._notes.dropped[reason] += 1
            return None
        record = self._record(fields, place, self._notes)
        if record is None:
            self._notes.dropped[label_studio.UNANNOTATED] += 1
        return record

    def _reason_to_drop(self, fields: Fields) -> str | None:
        if (answer := fields.get("answer")) in ("reject", "ignore"):
            return f"Prodigy records answered '{answer}'"
        if fields.get("wascancelled") is True:
            return label_studio.CANCELLED
        self._flat_export |= "annotationid" in fields
        unsubmitted = self._flat_export and fields.get("annotationid") in (None, "") and "id" in fields
        return label_studio.UNANNOTATED if unsubmitted and not shapes.has_spans(fields) else None

    def _record(self, fields: Fields, place: str, notes: Notes) -> Record | None:
        """None for a Label Studio task with nothing submitted."""
        where = f"{self._source}, {place}"
        if label_studio.is_task(fields):
            submitted = label_studio.submitted_spans(fields, where, notes)
            self.saw_annotation |= submitted is not None
            return submitted and self._from_task(fields, *submitted, place)
        text, tokens = shapes.text_of(fields), shapes.tokens_of(fields, where)
        if text is not None and self._options.text_column is not None and not self._options.annotated:
            return self._with_meta(self._from_text(text, [], place), fields, "text")
        if tagged := shapes.tags_of(fields, has_tokens=tokens is not None):
            key, values = tagged
            self.saw_annotation = True
            tags = [tag_name(value, self._given_names or self._file_names.get(key), where) for value in values]
            tokens = (text or "").split() if tokens is None else tokens
            record = record_from_tokens(tokens, tags, source=self._source, place=place, notes=notes)
            return self._with_meta(record, fields, key, shapes.text_key(fields))
        items = shapes.spans_of(fields, where)
        if items is not None or fields.get("answer") == "accept" or "annotationid" in fields:
            self.saw_annotation = True
        else:
            self.unmarked, self.first_unmarked = self.unmarked + 1, self.first_unmarked or place
        kept = [item for item in items or [] if not (isinstance(item, dict) and item.get("answer") == "reject")]
        if len(kept) < len(items or []):
            notes.dropped["Prodigy spans answered 'reject'"] += len(items or []) - len(kept)
        spans = parse_spans(kept, where)
        if tokens is not None and (text is None or "tokenizedtext" in fields):
            return self._with_meta(self._from_token_spans(tokens, spans, fields, place), fields)
        if text is not None and "annotationid" not in fields:
            record = self._from_text(text, spans, place, _words(fields.get("words"), len(text), where))
            return self._with_meta(record, fields, shapes.text_key(fields))
        if "annotationid" in fields or any(span.quoted for span in spans):
            return self._from_task_data(fields, spans, "", place)
        raise shapes.no_text(fields, where)

    def _with_meta(self, record: Record, fields: Fields, *used: str | None) -> Record:
        """Add the keys that hold neither the text, tokens nor spans, and are not among `used`."""
        tokens = [key for key in (*TOKEN_KEYS, *TEXT_KEYS) if isinstance(fields.get(key), list)]
        if record.words is not None:
            tokens += ["tokens", "words"]
        spans = shapes.annotation_keys(fields, empty_too=self._options.annotated)
        meta = other_keys(fields, {*filter(None, used), *tokens, *spans})
        return replace(record, meta=meta) if meta else record

    def _from_task(self, task: Fields, spans: list[CharacterSpan], target: str, place: str) -> Record:
        """Of a Label Studio task's own keys, only its id and its `meta` are kept: the others are bookkeeping."""
        data = fields_of(task["data"])
        if self._options.text_column is not None:
            data = with_text_from(data, self._options.text_column, f"{self._source}, {place}")
        record = self._from_task_data(data, spans, target, place)
        return replace(record, meta=merged(other_keys(task, task.keys() - {"id", "meta"}), record.meta))

    def _from_text(
        self, text: str, spans: list[CharacterSpan], place: str, words: tuple[Range, ...] | None = None
    ) -> Record:
        where = f"{self._source}, {place}"
        if len(text) > MAX_RECORD_CHARACTERS:
            raise too_large(where)
        if (clean := without_surrogates(text)) != text:
            self._notes.warn(f"{where}: half of a surrogate pair, such as a cut emoji, was replaced by U+FFFD.")
        return Record(clean, self._offsets.entities(clean, spans, where), words, self._source, place)

    def _from_task_data(self, data: Fields, spans: list[CharacterSpan], target: str, place: str) -> Record:
        keys = label_studio.text_keys(data, [self._text_key, target], f"{self._source}, {place}")
        if self._options.text_column is not None and "text" in keys:
            keys = ["text"]
        errors = []
        for key in keys[: _MOST_TEXT_KEYS if all(span.quoted for span in spans) else 1]:
            try:
                record = self._from_text(data[key], spans, place)
            except InputError as error:
                errors.append(error)
                continue
            self._text_key = key if spans else self._text_key
            return self._with_meta(record, data, key)
        raise errors[0]

    def _from_token_spans(self, tokens: list[str], spans: list[CharacterSpan], fields: Fields, place: str) -> Record:
        """GLiNER's spans count tokens, and include their end."""
        where = f"{self._source}, {place}"
        if spans and "tokenizedtext" not in fields and "ner" not in fields:
            raise InputError(
                f"{where}: the record has tokens and spans but no text, so it is unclear what the spans count. "
                "Add 'text' for character offsets, or put inclusive token indices under 'ner'."
            )
        for span in spans:
            if not 0 <= span.start <= span.end < len(tokens):
                raise InputError(
                    f"{where}: the span {span.start} to {span.end} does not fit the {len(tokens)} tokens. "
                    "GLiNER's indices start at 0 and include the end."
                )
        ranges = [(span.start, span.end + 1, span.label) for span in spans]
        return record_from_word_spans(tokens, ranges, source=self._source, place=place, notes=self._notes)


def _words(items: Any, length: int, where: str) -> tuple[Range, ...] | None:
    """The character ranges that fffner's own records hold under `words`."""
    if not isinstance(items, list):
        return None
    pairs = [(item.get("start"), item.get("end")) if isinstance(item, dict) else item for item in items]
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        return None
    words = tuple((offset(pair[0], pair, where), offset(pair[1], pair, where)) for pair in pairs)
    for before, word in pairwise([(0, 0), *words]):
        if not before[1] <= word[0] < word[1] <= length:
            raise InputError(f"{where}: the word {show(list(word))} is out of order or outside the text.")
    return words
