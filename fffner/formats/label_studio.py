"""Label Studio's tasks: which annotation counts, which spans it holds, and which text they belong to."""

import re
from collections.abc import Sequence
from typing import Any

from fffner.errors import InputError
from fffner.formats.entities import CharacterSpan
from fffner.formats.faults import show
from fffner.formats.fields import TEXT_KEYS, Fields, fields_of, first_of, parse_spans, plain_name
from fffner.formats.options import Notes

UNANNOTATED = "Label Studio tasks with no submitted annotation"
CANCELLED = "cancelled Label Studio annotations"
_BOOKKEEPING = ("id", "annotator", "annotationid", "createdat", "updatedat", "leadtime", "agreement")
_FILE_REFERENCE = re.compile(r"(?:/?data/(?:upload|local-files)/|(?:s3|gs|azure-blob)://)\S+|https?://\S+\.txt")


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
