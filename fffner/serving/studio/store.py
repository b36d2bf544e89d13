"""One project's annotations on disk: a file for each annotated task, in the shape of Label Studio's own export."""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions
from fffner.formats.parsing.fields import fields_of, json_value, other_keys, plain_name
from fffner.formats.parsing.objects import read_objects
from fffner.records import Record
from fffner.serving.studio.config import UNNAMED_KEY, LabellingConfig
from fffner.serving.studio.messages import Annotation, ExportedTask, Task
from fffner.storage.documents import Document
from fffner.storage.failures import writing_to

logger = logging.getLogger(__name__)

# Readers of the folder pass over hidden files.
_STATE = ".state"
# Sorts after every time stamp.
_FOR_GOOD = "~"


class StoredAnnotation(BaseModel):
    id: int
    updated_at: str
    result: list[dict[str, Any]]


class StoredTask(Document):
    """Its text is under `data.text` whatever the project calls it, so a reader needs no config. It holds no skip."""

    remedy: ClassVar[str] = "Mend or remove it. With an API token, the service fetches it again."

    id: int
    data: dict[str, Any]
    annotations: list[StoredAnnotation]


class State(Document):
    """What has to be remembered of a project besides its annotations."""

    remedy: ClassVar[str] = "Mend or remove it. It holds no annotations."

    label_config: str = ""
    renamed: dict[str, str] = Field(default={})
    deleted_tasks: set[int] = Field(default=set())
    # For each annotation that was deleted or became a skip, the time before which its events are out of date.
    removed_annotations: dict[int, str] = Field(default={})
    # Whether the project is known to live in another Label Studio than that of the API key.
    elsewhere: bool = False


class TaskStore:
    """Each method that changes it returns once the change is on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = State.read(folder / _STATE) if (folder / _STATE).exists() else State()
        xml = self.state.label_config
        self.config = replace(LabellingConfig.parse(xml), renamed=self.state.renamed) if xml else None
        self._tasks: dict[int, StoredTask] = {}
        self._records: dict[int, Record] = {}
        self._disputed: set[int] = set()
        self._lock = threading.RLock()
        # What events have changed since the latest `mirror` began. They are newer than what it fetches.
        self._changed_tasks: set[int] = set()
        self._deleted_annotations: set[int] = set()
        for path in folder.glob("task-*.json"):
            task = StoredTask.read(path)
            if path == self._path(task.id):
                self._remember(task)

    def records(self) -> list[Record]:
        """The latest annotation of each task, in the order of their ids."""
        with self._lock:
            return [self._records[number] for number in sorted(self._records)]

    def annotation_count(self) -> int:
        with self._lock:
            return sum(len(task.annotations) for task in self._tasks.values())

    def disputed(self) -> set[int]:
        """The tasks whose annotations differ in their entities."""
        with self._lock:
            return self._disputed & self._tasks.keys()

    def note(self, **changes: Any) -> None:
        """Change fields of `state`."""
        with self._lock:
            if (state := self.state.model_copy(update=changes)) != self.state:
                state.write(self.folder / _STATE)
                self.state = state

    def configure(self, xml: str) -> dict[str, str]:
        """Make `xml` the project's `config`, and return the renames that it brings."""
        with self._lock:
            before, config = self.state.renamed, LabellingConfig.parse(xml).following(self.config)
            self.note(label_config=xml, renamed=dict(config.renamed))
            self.config = config
            return {old: new for old, new in config.renamed.items() if old not in before}

    def move(self, folder: Path) -> None:
        with self._lock, writing_to(folder):
            if self.folder.exists():
                folder.parent.mkdir(exist_ok=True)
                self.folder.rename(folder)
            self.folder = folder

    def save(self, task: Task, annotation: Annotation, config: LabellingConfig) -> bool:
        """Add or update an annotation, or remove it if it is a skip. False if a later change has overtaken it."""
        with self._lock:
            known = {old.id: old for old in self._tasks[task.id].annotations} if task.id in self._tasks else {}
            old, removed = known.pop(annotation.id, None), self.state.removed_annotations
            since = max(old.updated_at if old else "", removed.get(annotation.id, ""))
            if task.id in self.state.deleted_tasks or since == _FOR_GOOD or (annotation.updated_at or since) < since:
                return False
            stored = _stored(task, [annotation], config)
            stored.annotations[:0] = known.values()
            self._changed_tasks.add(task.id)
            self._put(task.id, stored)
            if annotation.was_cancelled:
                self.note(removed_annotations=removed | {annotation.id: annotation.updated_at or ""})
            return True

    def delete_annotations(self, ids: Collection[int]) -> None:
        with self._lock:
            self._deleted_annotations.update(ids)
            for task in [task for task in self._tasks.values() if any(old.id in ids for old in task.annotations)]:
                kept = [old for old in task.annotations if old.id not in ids]
                self._put(task.id, task.model_copy(update={"annotations": kept}))
            self.note(removed_annotations=self.state.removed_annotations | dict.fromkeys(ids, _FOR_GOOD))

    def delete_tasks(self, ids: Collection[int]) -> None:
        with self._lock:
            self._changed_tasks.update(ids)
            for number in ids:
                self._put(number, None)
            self.note(deleted_tasks=self.state.deleted_tasks.union(ids))

    def mirror(self, fetch: Callable[[], Iterable[ExportedTask]], config: LabellingConfig) -> None:
        """Hold just what `fetch` gives, apart from what events change meanwhile. It overrules earlier deletions."""
        with self._lock:
            self._changed_tasks, self._deleted_annotations = set(), set()
            before = dict(self._tasks)
        fetched = {task.id: task for task in fetch()}
        for number in sorted({*before, *fetched}):
            with self._lock:  # for one task at a time, since an event may wait for a second at most
                if number not in self._changed_tasks:
                    task = fetched.get(number)
                    kept = [
                        new for new in (task.annotations if task else ()) if new.id not in self._deleted_annotations
                    ]
                    try:
                        self._put(number, _stored(task, kept, config) if task else None)
                    except InputError as error:
                        logger.warning("%s: %s", self.folder, error)
        with self._lock:
            held = {new.id for task in self._tasks.values() for new in task.annotations}
            removed = {old.id: _FOR_GOOD for task in before.values() for old in task.annotations}
            removed |= {new.id: new.updated_at or "" for task in fetched.values() for new in task.annotations}
            removed |= self.state.removed_annotations
            self.note(
                deleted_tasks=self.state.deleted_tasks - self._tasks.keys(),
                removed_annotations={number: time for number, time in removed.items() if number not in held},
            )

    def _put(self, number: int, task: StoredTask | None) -> None:
        path = self._path(number)
        if task and task.annotations:
            if task != self._tasks.get(number):
                task.write(path)
                self._remember(task)
        elif number in self._tasks:
            with writing_to(path):
                path.unlink(missing_ok=True)
            del self._tasks[number]
            self._records.pop(number, None)

    def _remember(self, task: StoredTask) -> None:
        self._tasks[task.id], path = task, self._path(task.id)
        self._disputed.discard(task.id)
        if len(set(map(_entities, task.annotations))) > 1:
            self._disputed.add(task.id)
        try:
            [self._records[task.id]] = read_objects(
                [("record 1", task.model_dump())], str(path), ReadOptions(), Notes()
            )
        except InputError:  # its message quotes the text
            self._records.pop(task.id, None)
            logger.warning("Task %d is stored, but not learned from. `fffner check %s` says why.", task.id, path)

    def _path(self, number: int) -> Path:
        return self.folder / f"task-{number}.json"


def _entities(annotation: StoredAnnotation) -> frozenset[str]:
    values = (result["value"] for result in annotation.result if isinstance(result.get("value"), dict))
    return frozenset(repr([value.get(key) for key in ("start", "end", "labels")]) for value in values)


def _stored(task: Task, annotations: Sequence[Annotation], config: LabellingConfig) -> StoredTask:
    submitted = [annotation for annotation in annotations if not annotation.was_cancelled]
    if (text := config.text_of(task.data)) is None and submitted:
        raise InputError(
            f"Task {task.id} has no text under '{config.data_key}', where the labelling config expects it."
        )
    meta = other_keys(fields_of(task.data), [plain_name(config.data_key), plain_name(UNNAMED_KEY)])
    stored = [
        StoredAnnotation(id=new.id, updated_at=new.updated_at or "", result=_spans(new, text or "", config))
        for new in submitted
    ]
    return StoredTask(id=task.id, data={"text": text, **({"meta": meta} if meta else {})}, annotations=stored)


def _spans(annotation: Annotation, text: str, config: LabellingConfig) -> list[dict[str, Any]]:
    """The results that label the text. Their offsets count: the editor's own quote spells line breaks differently."""
    spans = []
    for result in annotation.result:
        if result.get("type") == "labels" and result.get("to_name", config.text_tag) == config.text_tag:
            value = json_value(result.get("value"))
            if isinstance(value, dict) and isinstance(value.get("start"), int) and isinstance(value.get("end"), int):
                value["text"] = text[value["start"] : value["end"]]
            spans.append({"from_name": "label", "to_name": "text", "type": "labels", "value": value})
    return spans
