"""The records of Label Studio, Argilla and Dataturks: which annotation counts, and which spans it holds."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fffner.errors import InputError
from fffner.formats.options import Notes, show
from fffner.formats.parsing.entities import CharacterSpan
from fffner.formats.parsing.fields import (
    TEXT_KEYS,
    Fields,
    column_named,
    fields_of,
    first_of,
    is_span,
    json_value,
    no_such_column,
    offset,
    other_keys,
    parse_spans,
    plain_name,
)
from fffner.formats.parsing.offsets import Document, count_faults

UNANNOTATED = "Label Studio tasks with no submitted annotation"
CANCELLED = "cancelled Label Studio annotations"
_BOOKKEEPING = ("id", "annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement")
_FILE_REFERENCE = re.compile(r"(?:/?data/(?:upload|local-files)/|(?:s3|gs|azure-blob)://)\S+|https?://\S+\.txt")

_UNANNOTATED = "Argilla records with no submitted response"
_ARGILLA_BOOKKEEPING = ("id", "status", "_server_id", "inserted_at", "updated_at")
_MOST_FIELDS = 20


def is_task(fields: Fields) -> bool:
    return isinstance(fields.get("data"), dict) and not isinstance(fields.get("text"), str)


def latest(annotations: Sequence[Fields]) -> Fields:
    """The annotation that was changed last; without dates, the last listed."""
    return max(reversed(annotations), key=lambda fields: str(first_of(fields, ("updatedat", "createdat")) or ""))


def warn_of_disagreement(versions: Sequence[Sequence[CharacterSpan]], where: str, notes: Notes) -> None:
    if len({frozenset(span[:3] for span in spans) for spans in versions}) > 1:
        notes.warn(f"{where}: the task's {len(versions)} annotations disagree. The latest counts.")


def submitted_spans(task: Fields, where: str, notes: Notes) -> tuple[list[CharacterSpan], str] | None:
    """The spans of the annotation that counts and the name of their text, or None if nothing was submitted."""
    annotations = _objects(first_of(task, ("annotations", "completions")), "annotations", where)
    submitted = [fields for fields in annotations if not (fields.get("wascancelled") or fields.get("skipped"))]
    if len(submitted) < len(annotations):
        notes.dropped[CANCELLED] += len(annotations) - len(submitted)
    if isinstance(task.get("predictions"), list) and task["predictions"]:
        notes.dropped["Label Studio predictions"] += len(task["predictions"])
    if not submitted:
        return None
    chosen = latest(submitted)
    spans, target = _spans(chosen, where, notes)
    if len(submitted) > 1:
        versions = [spans]
        for other in submitted:
            if other is not chosen:
                try:
                    versions.append(_spans(other, where, Notes())[0])
                except InputError:  # an earlier annotation that is unreadable counts as a disagreement
                    versions.append([CharacterSpan(0, 0, "")])
        warn_of_disagreement(versions, where, notes)
    return spans, target


def text_keys(data: Fields, preferred: Sequence[str], where: str) -> list[str]:
    """The keys that may hold the annotated text, likeliest first. Each project names its own."""
    texts = {key: value for key, value in data.items() if isinstance(value, str) and key not in _BOOKKEEPING}
    named = [key for key in (*preferred, *TEXT_KEYS) if key in texts]
    keys = list(dict.fromkeys([*named, *sorted(texts, key=lambda key: -len(texts[key]))]))
    if not keys:
        raise InputError(f"{where}: the task's data holds no text.")
    if _FILE_REFERENCE.fullmatch(texts[keys[0]]):
        raise InputError(
            f"{where}: the task holds only a reference to a file, {show(texts[keys[0]])}, and not its text. "
            "Put the file's text in its place."
        )
    return keys


def _objects(items: Any, name: str, where: str) -> list[Fields]:
    if items is None:
        return []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError(f"{where}: expected a list of objects under '{name}', found {show(items)}.")
    return [fields_of(item) for item in items]


def _spans(annotation: Fields, where: str, notes: Notes) -> tuple[list[CharacterSpan], str]:
    if "result" not in annotation:
        raise InputError(f"{where}: an annotation has no 'result'.")
    values, targets = [], set()
    for result in _objects(annotation["result"], "result", where):
        kind = str(result.get("type", "labels")).lower()
        if kind == "labels":
            values.append(result.get("value"))
            targets.add(plain_name(str(result.get("toname", ""))))
        elif kind.endswith("labels"):
            raise InputError(f"{where}: results of type {show(kind)} cannot be read; only 'labels' on a plain text.")
        else:
            notes.dropped["Label Studio relations, choices and other results that are not spans"] += 1
    if len(targets) > 1:
        raise InputError(f"{where}: the spans belong to several texts, {show(sorted(targets))}; a record has one.")
    return parse_spans(values, where), "".join(targets)


class _Question(NamedTuple):
    submitted: list[Any]
    others: list[Any]
    suggestion: Any


def is_record(fields: Fields) -> bool:
    if isinstance(fields.get("fields"), dict):
        return "responses" in fields or "suggestions" in fields
    return "annotationagent" in fields or any(
        str(key).endswith((".responses", ".suggestion")) for key in fields.as_written
    )


class ArgillaReader:
    """Reads the records of one file. Each project names its own fields and questions, which the records reveal."""

    def __init__(self, text_column: str | None, notes: Notes) -> None:
        self._text_column, self._notes = text_column, notes
        self._span_questions: set[str] = set()
        self._text_key = ""

    def document(self, fields: Fields, where: str) -> Document | None:
        """None for a record of another tool."""
        if not is_record(fields):
            return None
        record = {str(key): fields[name] for name, key in fields.keys_as_written.items() if name in fields}
        shape = (
            _nested if isinstance(record.get("fields"), dict) else _version_1 if "annotationagent" in fields else _flat
        )
        values, questions = shape(record)
        spans = self._submitted_spans(questions, where)
        key = self._key_of_text(values, spans or [], where)
        text = values.pop(key)
        return Document(text or "", spans or [], json_value(values), _UNANNOTATED if spans is None else None)

    def _submitted_spans(self, questions: Mapping[str, _Question], where: str) -> list[CharacterSpan] | None:
        for name, question in questions.items():
            if any(map(_holds_spans, (*question.submitted, *question.others, question.suggestion))):
                self._span_questions.add(name)
            if _holds_spans(question.suggestion):
                self._notes.dropped["Argilla suggestions"] += 1
        # Until a record shows a span, an empty list may be the answer to any question.
        answers = [
            question.submitted
            for name, question in questions.items()
            if question.submitted and (name in self._span_questions or not self._span_questions)
            if all(answer == [] or _holds_spans(answer) for answer in question.submitted)
        ]
        spans = []
        for submitted in answers:
            versions = [parse_spans(answer, where) for answer in submitted]
            warn_of_disagreement(versions, where, self._notes)
            spans += versions[-1]
        if sum(bool(submitted[-1]) for submitted in answers) > 1:
            self._notes.warn(f"{where}: several questions have spans. All were read as entities of one text.")
        return spans if answers else None

    def _key_of_text(self, values: Mapping[str, Any], spans: list[CharacterSpan], where: str) -> str:
        if self._text_column is not None:
            key = column_named(self._text_column, (key for key in values if isinstance(values[key], str | None)))
            if key is None:
                raise InputError(no_such_column(self._text_column, values, where))
            return key
        texts = {
            key: value or ""
            for key, value in values.items()
            if key not in _ARGILLA_BOOKKEEPING
            and (isinstance(value, str) or (value is None and key in ("text", self._text_key)))
        }
        if not texts:
            raise InputError(f"{where}: the record has no field with a text, only {show(list(values))}.")
        keys = sorted(texts, key=lambda key: (key != self._text_key, _unlikeliness(key, texts[key])))
        if spans:
            self._text_key = min(keys[:_MOST_FIELDS], key=lambda key: count_faults(texts[key], spans))
        return self._text_key if spans else keys[0]


def _unlikeliness(key: str, value: str) -> tuple[bool, bool, int]:
    """Sorts the likeliest text first: one with a usual name, then the longest that is no link."""
    return plain_name(key) not in TEXT_KEYS, value.startswith(("http://", "https://")), -len(value)


def _flat(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, _Question]]:
    names = [key.rpartition(".")[0] for key in record if key.endswith((".responses", ".suggestion"))]
    questions = {}
    for name in names:
        answers = _as_list(record.get(f"{name}.responses"))
        statuses = dict(enumerate(_as_list(record.get(f"{name}.responses.status"))))
        marked = [(answer, statuses.get(index)) for index, answer in enumerate(answers)]
        questions[name] = _question(marked, record, record.get(f"{name}.suggestion"))
    return {key: record[key] for key in record if ".responses" not in key and ".suggestion" not in key}, questions


def _nested(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, _Question]]:
    responses, suggestions = _as_dict(record.get("responses")), _as_dict(record.get("suggestions"))
    questions = {}
    for name in (*responses, *suggestions):
        marked = [(item.get("value"), item.get("status")) for item in map(_as_dict, _as_list(responses.get(name)))]
        questions[name] = _question(marked, record, _as_dict(suggestions.get(name)).get("value"))
    others = {key: record[key] for key in record if key not in ("fields", "responses", "suggestions")}
    return {**others, **record["fields"]}, questions


def _version_1(record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, _Question]]:
    """Argilla 1 has one `annotation`, which counts once it is validated, beside a `prediction`."""
    status = "submitted" if record.get("status") in ("Validated", None) else "draft"
    question = _question([(record.get("annotation"), status)], record, record.get("prediction"))
    own = ("tokens", "annotation", "annotation_agent", "prediction", "prediction_agent")
    return {key: record[key] for key in record if key not in own}, {"annotation": question}


def _question(answers: list[tuple[Any, Any]], record: Mapping[str, Any], suggestion: Any) -> _Question:
    """Sort answers by their status. One that has none counts if the record is completed."""
    question = _Question([], [], suggestion)
    for answer, status in answers:
        is_submitted = status == "submitted" if status else record.get("status") == "completed"
        (question.submitted if is_submitted and answer is not None else question.others).append(answer)
    return question


def _holds_spans(answer: Any) -> bool:
    return isinstance(answer, list) and bool(answer) and isinstance(answer[0], dict) and is_span(answer[0])


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def document(fields: Fields, where: str) -> Document | None:
    """None for a record of another tool."""
    text, annotations = fields.get("content"), fields.get("annotation")
    if not (isinstance(text, str) and isinstance(annotations, list) and any(map(_has_points, annotations))):
        return None
    spans = []
    for annotation in annotations:
        points = annotation["points"] if _has_points(annotation) else None
        if not points or not isinstance(points, list) or not all(isinstance(point, dict) for point in points):
            raise InputError(f"{where}: expected 'points' with a start and an end, found {show(annotation)}.")
        for point in points:
            spans.append({**point, "end": offset(point.get("end"), point, where) + 1, "label": annotation.get("label")})
    return Document(text, spans, other_keys(fields, ("content", "annotation")))


def _has_points(annotation: Any) -> bool:
    return isinstance(annotation, dict) and "points" in annotation
