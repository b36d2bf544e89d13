"""One project's annotations on disk: a file for each annotated task, in the shape of Label Studio's own export."""

import logging
import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions
from fffner.formats.fields import fields_of, plain_name
from fffner.formats.meta import json_value, other_keys
from fffner.formats.objects import read_objects
from fffner.records import Record
from fffner.serving.studio.config import UNNAMED_KEY, LabellingConfig
from fffner.serving.studio.messages import Annotation, ExportedTask, Task
from fffner.storage.documents import Document
from fffner.storage.failures import writing_to

logger = logging.getLogger(__name__)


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


class TaskStore:
    """Each method that changes it returns once the change is on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tasks: dict[int, StoredTask] = {}
        self._records: dict[int, Record] = {}
        self._lock = threading.RLock()
        # What events have changed since the latest export was asked for. They are newer than that export.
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

    def save(self, task: Task, annotation: Annotation, config: LabellingConfig) -> None:
        """Add or update an annotation. A skip takes its place with nothing."""
        with self._lock:
            known = {old.id: old for old in self._tasks[task.id].annotations} if task.id in self._tasks else {}
            old = known.pop(annotation.id, None)
            if old and annotation.updated_at and annotation.updated_at < old.updated_at:  # an event that came late
                return
            stored = _stored(task, [annotation], config)
            stored.annotations[:0] = known.values()
            self._changed_tasks.add(task.id)
            self._put(task.id, stored)

    def delete_annotations(self, ids: Collection[int]) -> None:
        with self._lock:
            self._deleted_annotations.update(ids)
            for task in [task for task in self._tasks.values() if any(old.id in ids for old in task.annotations)]:
                kept = [old for old in task.annotations if old.id not in ids]
                self._put(task.id, task.model_copy(update={"annotations": kept}))

    def delete_tasks(self, ids: Collection[int]) -> None:
        with self._lock:
            self._changed_tasks.update(ids)
            for number in ids:
                self._put(number, None)

    def mirror(self, export: Callable[[], Iterable[ExportedTask]], config: LabellingConfig) -> None:
        """Hold just what `export` gives, apart from what events change meanwhile."""
        with self._lock:
            self._changed_tasks, self._deleted_annotations = set(), set()
            missing: dict[int, ExportedTask | None] = dict.fromkeys(self._tasks)
        for number, task in (missing | {task.id: task for task in export()}).items():
            with self._lock:  # for one task at a time, since an event may wait for a second at most
                if number not in self._changed_tasks:
                    kept = [
                        new for new in (task.annotations if task else ()) if new.id not in self._deleted_annotations
                    ]
                    try:
                        self._put(number, _stored(task, kept, config) if task else None)
                    except InputError as error:
                        logger.warning("%s: %s", self.folder, error)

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
        try:
            [self._records[task.id]] = read_objects(
                [("record 1", task.model_dump())], str(path), ReadOptions(), Notes()
            )
        except InputError:  # its message quotes the text
            self._records.pop(task.id, None)
            logger.warning("Task %d is stored, but not learned from. `fffner check %s` says why.", task.id, path)

    def _path(self, number: int) -> Path:
        return self.folder / f"task-{number}.json"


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
