"""One project's annotations on disk, with a file for each annotated task.

Changes may arrive out of order, so the store remembers what was deleted, and ignores a change that is out of date.
"""

import logging
import threading
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions
from fffner.formats.options import Context
from fffner.formats.parsing.objects import records_from_objects
from fffner.records import Record
from fffner.storage.documents import Document
from fffner.storage.files import writing_to

logger = logging.getLogger(__name__)

# Readers of the folder ignore hidden files.
_STATE = ".state"
# Sorts after every time stamp.
_FOREVER = "~"


class StoredAnnotation(BaseModel):
    id: int
    updated_at: str
    result: list[dict[str, Any]]
    # Skipping a task deletes its annotation, so one that is skipped is never written.
    skipped: bool = Field(default=False, exclude=True)


class StoredTask(Document):
    """A task in the shape of Label Studio's export, which fffner reads. The text is always under `data.text`."""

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
    # For each annotation that was deleted or skipped, the time before which its changes are out of date.
    removed_annotations: dict[int, str] = Field(default={})
    # Whether the project is known to live in another Label Studio than that of the API key.
    elsewhere: bool = False


class TaskStore:
    """Any thread may call its methods. Each one that changes the store returns once the change is on disk."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.state = State.read(folder / _STATE) if (folder / _STATE).exists() else State()
        self.lock = threading.RLock()
        # The running `mirror` leaves these tasks alone, and does not restore these annotations.
        self.spared_tasks: set[int] = set()
        self._deleted_annotations: set[int] = set()
        self._tasks: dict[int, StoredTask] = {}
        self._records: dict[int, Record] = {}
        for path in folder.glob("task-*.json"):
            task = StoredTask.read(path)
            if path == self._path(task.id):
                self._remember(task)

    def records(self) -> list[Record]:
        """The latest annotation of each task, in the order of their ids."""
        with self.lock:
            return [self._records[number] for number in sorted(self._records)]

    def annotation_count(self) -> int:
        with self.lock:
            return sum(len(task.annotations) for task in self._tasks.values())

    def disputed(self) -> set[int]:
        """The tasks whose annotations differ in their entities."""
        with self.lock:
            repeated = [task for task in self._tasks.values() if len(task.annotations) > 1]
        return {task.id for task in repeated if len(set(map(_entities, task.annotations))) > 1}

    def update_state(self, **changes: Any) -> None:
        with self.lock:
            if (state := self.state.model_copy(update=changes)) != self.state:
                state.write(self.folder / _STATE)
                self.state = state

    def move(self, folder: Path) -> None:
        with self.lock, writing_to(folder):
            if self.folder.exists():
                folder.parent.mkdir(exist_ok=True)
                self.folder.rename(folder)
            self.folder = folder

    def save(self, task: StoredTask) -> bool:
        """Add, update or skip the one annotation that `task` has. Return False if that change is out of date."""
        [new] = task.annotations
        with self.lock:
            known = {old.id: old for old in self._tasks[task.id].annotations} if task.id in self._tasks else {}
            old, removed = known.pop(new.id, None), self.state.removed_annotations
            since = max(old.updated_at if old else "", removed.get(new.id, ""))
            if task.id in self.state.deleted_tasks or since == _FOREVER or (new.updated_at or since) < since:
                return False
            self.spared_tasks.add(task.id)
            self._put(task, [*known.values(), new])
            if new.skipped:
                self.update_state(removed_annotations=removed | {new.id: new.updated_at})
            return True

    def delete_annotations(self, ids: Collection[int]) -> None:
        with self.lock:
            self._deleted_annotations.update(ids)
            for task in [task for task in self._tasks.values() if any(old.id in ids for old in task.annotations)]:
                self._put(task, [old for old in task.annotations if old.id not in ids])
            self.update_state(removed_annotations=self.state.removed_annotations | dict.fromkeys(ids, _FOREVER))

    def delete_tasks(self, ids: Collection[int]) -> None:
        with self.lock:
            self.spared_tasks.update(ids)
            for number in self._tasks.keys() & ids:
                self._put(self._tasks[number], [])
            self.update_state(deleted_tasks=self.state.deleted_tasks.union(ids))

    def mirror(self, tasks: Iterable[StoredTask]) -> None:
        """Make the store hold exactly `tasks`, even those that were deleted earlier.

        `tasks` should fetch lazily: changes that are made while it is being read are newer, so they are kept.
        """
        with self.lock:
            self.spared_tasks, self._deleted_annotations = set(), set()
            before = dict(self._tasks)
        fetched = {task.id: task for task in tasks}
        for number, task in sorted((before | fetched).items()):
            with self.lock:  # for one task at a time, since an event may wait for a second at most
                if number not in self.spared_tasks:
                    listed = task.annotations if number in fetched else []
                    self._put(task, [new for new in listed if new.id not in self._deleted_annotations])
        with self.lock:
            held = {new.id for task in self._tasks.values() for new in task.annotations}
            removed = {old.id: _FOREVER for task in before.values() for old in task.annotations}
            removed |= {new.id: new.updated_at for task in fetched.values() for new in task.annotations}
            removed |= self.state.removed_annotations
            self.update_state(
                deleted_tasks=self.state.deleted_tasks - self._tasks.keys(),
                removed_annotations={number: time for number, time in removed.items() if number not in held},
            )

    def _put(self, task: StoredTask, annotations: Iterable[StoredAnnotation]) -> None:
        """Write the task with these annotations, or delete its file if that leaves none."""
        task = task.model_copy(update={"annotations": [one for one in annotations if not one.skipped]})
        path = self._path(task.id)
        if task.annotations and task != self._tasks.get(task.id):
            task.write(path)
            self._remember(task)
        elif not task.annotations and task.id in self._tasks:
            with writing_to(path):
                path.unlink(missing_ok=True)
            del self._tasks[task.id]
            self._records.pop(task.id, None)

    def _remember(self, task: StoredTask) -> None:
        self._tasks[task.id], path = task, self._path(task.id)
        try:
            [record] = records_from_objects(
                [("record 1", task.model_dump())], Context(str(path), ReadOptions(), Notes())
            )
            self._records[task.id] = record
        except InputError:  # its message quotes the text, so it is not logged
            self._records.pop(task.id, None)
            logger.warning("Task %d is stored, but not learned from. `fffner check %s` says why.", task.id, path)

    def _path(self, number: int) -> Path:
        return self.folder / f"task-{number}.json"


def _entities(annotation: StoredAnnotation) -> frozenset[str]:
    values = (result["value"] for result in annotation.result if isinstance(result.get("value"), dict))
    return frozenset(repr([value.get(key) for key in ("start", "end", "labels")]) for value in values)
