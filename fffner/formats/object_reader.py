"""One object to one record: fffner's own, Hugging Face, doccano, Prodigy, spaCy pairs, GLiNER and Label Studio.

Tools whose objects have a shape of their own, Argilla and Dataturks, are asked first.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fffner.errors import InputError
from fffner.formats import argilla, dataturks, label_studio, shapes
from fffner.formats.documents import UNREADABLE, DocumentReader
from fffner.formats.entities import CharacterSpan
from fffner.formats.fields import TEXT_KEYS, TOKEN_KEYS, Fields, fields_of, parse_spans, parse_words, with_text_from
from fffner.formats.meta import merged, other_keys
from fffner.formats.options import Notes, ReadOptions
from fffner.formats.spelling import TagReader
from fffner.formats.tags import record_from_tokens, record_from_word_spans
from fffner.formats.token_spans import SpanUnit, gliner_spans, token_ranges
from fffner.records import Record

# How many of a task's strings, the likeliest first, are tried as the text that its spans quote.
_MOST_TEXT_KEYS = 20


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
