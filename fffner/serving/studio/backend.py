"""What the backend does for each of Label Studio's requests, at once or in the background."""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Generic, TypeVar

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from fffner.errors import InputError
from fffner.formats import Notes, logged_notes
from fffner.formats.corrections import apply_corrections
from fffner.progress import cancelled_when, without_progress
from fffner.serving import limits
from fffner.serving.batching import Batcher, Worker
from fffner.serving.failures import log_unexpected
from fffner.serving.predicting import candidates
from fffner.serving.reloading import ModelWatcher, Served
from fffner.serving.studio import prelabels
from fffner.serving.studio.catching_up import KEY_VARIABLE, URL_VARIABLE, StudioApi
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.learning import Learner
from fffner.serving.studio.messages import Event, PredictionRequest, ProjectFacts, Setup, TaskToPredict
from fffner.serving.studio.projects import Project, Projects

T = TypeVar("T", bound=Hashable)

logger = logging.getLogger(__name__)

# How long a prediction waits for a fit that is under way, and for a project's first since the service started.
_FIT_SECONDS, _FIRST_FIT_SECONDS = 1, 60
# Label Studio drops a reply that takes over 100 seconds.
_PREDICT_SECONDS = 90
# A request's texts join the batcher's queue in parts of this size, which leaves the queue open to other requests.
_PART_CHARACTERS, _PART_TEXTS = 20_000, 200
# A project that is in use is fetched this often. Any is checked for deletion more often, and sooner after a failure.
_CATCH_UP_SECONDS, _CHECK_SECONDS, _RETRY_SECONDS = 600, 60, 15
# An event's count may include annotations whose own events are still on their way.
_SETTLE_SECONDS = 2
_SAVED = ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED")
# Imported tasks may have annotations that no event brings.
_ASK_FOR_CATCH_UP = ("START_TRAINING", "TASKS_CREATED")


class Background(Worker, Generic[T]):
    """Requests that come before the work starts count as one. A request during the work has it done again."""

    def __init__(self, name: str, work: Callable[[T], None]) -> None:
        super().__init__(name)
        self._work_on = work
        # When each item is due, by `time.monotonic`.
        self._waiting: dict[T, float] = {}
        self._current: T | None = None

    def request(self, item: T, delay: float = 0) -> None:
        """Of two requests for one item, the one that is due first counts."""
        with self._changed:
            due = time.monotonic() + delay
            self._waiting[item] = min(due, self._waiting.get(item, due))
            self._changed.notify()

    def is_pending(self, item: T) -> bool:
        with self._changed:
            return item in self._waiting or item is self._current

    def _work(self) -> None:
        with cancelled_when(lambda: self._closed), without_progress():
            while (item := self._next()) is not None:
                try:
                    self._work_on(item)
                except Exception as error:
                    if not self._closed:
                        log_unexpected(self._thread.name, error)

    def _next(self) -> T | None:
        with self._changed:
            self._current = None
            while not self._closed:
                item = min(self._waiting, key=self._waiting.__getitem__, default=None)
                if item is not None and self._waiting[item] <= time.monotonic():
                    del self._waiting[item]
                    self._current = item
                    break
                self._changed.wait(None if item is None else self._waiting[item] - time.monotonic())
            return self._current


class Backend:
    """Its threads end with `stack`. Only `_store`, `_fit`, `_count` and `_catch_up` run outside the event loop."""

    def __init__(
        self,
        projects: Projects,
        learner: Learner,
        api: StudioApi | None,
        watcher: ModelWatcher | None,
        batcher: Batcher,
        stack: ExitStack,
    ) -> None:
        self._projects, self._learner, self._api = projects, learner, api
        self._watcher, self._batcher = watcher, batcher
        self._fits: Background[Project] = stack.enter_context(Background("Learning", self._fit))
        self._catch_ups: Background[Project] = stack.enter_context(Background("Catching up", self._catch_up))
        self._counts: Background[Project] = stack.enter_context(Background("Counting", self._count))
        for project in projects.known.values():
            self._keep_fresh(project)

    @property
    def _served(self) -> Served | None:
        return self._watcher.current if self._watcher else None

    def setup(self, body: Setup) -> str:
        """The project's model version."""
        project, served = self._projects.named(body.project), self._served
        if project.is_deleted:  # unlike an event, this request cannot come late
            project.bring_back()
            project.catch_up_asked = float("-inf")
            self._fits.request(project)
        config = self._config(project, body.label_config)
        models = [served and served.model, project.learned and project.learned.probe]
        missing = {label for model in models if model for label in model.labels if not config.type_for(label)}
        if missing - project.missing_types:
            names = ", ".join(sorted(missing))
            logger.warning("Project %d gets no %s: its labelling config lacks the type.", project.id, names)
        project.missing_types = missing
        self._keep_fresh(project)
        return prelabels.version(project.learned, served, config)

    async def predict(self, body: PredictionRequest, request: Request) -> list[Any]:
        """A prediction for each task, up to a limit of text and time. The others get a list of none."""
        project = self._projects.named(body.project)
        config, started = self._config(project, body.label_config), time.monotonic()
        while self._fits.is_pending(project):
            if time.monotonic() - started > (_FIT_SECONDS if project.learned else _FIRST_FIT_SECONDS):
                break
            await asyncio.sleep(0.02)
        learned, served = project.learned, self._served
        texts, sources = await run_in_threadpool(_texts, body.tasks, config), prelabels.sources(learned, served, config)
        version = {"model_version": prelabels.version(learned, served, config)}
        results: list[Any] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(started + _PREDICT_SECONDS - time.monotonic()):
                for part in _parts(texts):
                    scored = [await candidates(request, self._batcher, s.model, part, s.floor, False) for s in sources]
                    made = (
                        prelabels.prediction(text, list(zip(sources, records, strict=True)), config) | version
                        for text, *records in zip(part, *scored, strict=True)
                    )
                    results += await run_in_threadpool(list, made)
        if left := len(body.tasks) - len(results):
            message = (
                "Project %d: one request had room for %d of the %d tasks. Retrieve predictions again for the rest."
            )
            logger.warning(message, project.id, len(results), len(body.tasks))
        return results + [[]] * left

    async def take(self, event: Event) -> None:
        """Returns once the event is on disk."""
        if event.project is None:
            if event.action in _SAVED:
                raise InputError("project: an annotation's event must name its project.")
            return
        project = self._projects.get(event.project.id, event.project.created)
        if event.action == "PROJECT_UPDATED":
            self._config(project, event.project.label_config)
        try:
            await run_in_threadpool(_store, event, event.project, project)
        finally:
            self._fits.request(project)
            self._counts.request(project, _SETTLE_SECONDS)
        self._keep_fresh(project, catch_up=event.action in _ASK_FOR_CATCH_UP)

    def _config(self, project: Project, xml: str | None) -> LabellingConfig:
        before, config = project.store.config, project.config(xml)
        if before and before != config:
            self._fits.request(project)
            self._keep_fresh(project, catch_up=True)  # renaming a type in the annotations sends no event
        return config

    def _keep_fresh(self, project: Project, *, catch_up: bool = False) -> None:
        served = self._served
        if project.learned is None or project.learned.helped_by != (served and served.version):
            self._fits.request(project)
        if self._api and (catch_up or time.monotonic() - project.catch_up_asked > _CATCH_UP_SECONDS):
            project.catch_up_asked, project.is_behind = time.monotonic(), True
            self._catch_ups.request(project)

    def _fit(self, project: Project) -> None:
        started, store, served, before = time.monotonic(), project.store, self._served, project.learned
        records, disputed = ([], set()) if project.is_deleted else (store.records(), store.disputed())
        if tasks := ", ".join(map(str, sorted(disputed - project.disputed))):
            logger.warning("Project %d: annotators disagree on these tasks: %s. The latest counts.", project.id, tasks)
        project.disputed = disputed
        project.learned = learned = self._learner.learn(
            apply_corrections(records, Notes()), store.config, served, before
        )
        if learned is not before and learned.probe:
            seconds = time.monotonic() - started
            logger.info("Project %d: learned in %.1f s. Annotated tasks: %d.", project.id, seconds, len(records))
        if served and (changed := learned.ready ^ (before.ready if before else set())):
            for label in sorted(changed.intersection(served.model.manifest.learned_labels)):
                state = "now" if label in learned.ready else "no longer"
                logger.info(
                    "Project %d: the probe %s finds %s in the place of the served model.", project.id, state, label
                )

    def _count(self, project: Project) -> None:
        """Compare the number of stored annotations with Label Studio's, to notice lost events."""
        if project.counted is None or project.is_deleted:
            return
        missing, before = project.counted - project.store.annotation_count(), project.missing_annotations
        project.missing_annotations = missing
        if missing == before:
            return
        advice = f"To catch up, the service needs a working {URL_VARIABLE} and {KEY_VARIABLE}."
        if self._api and not project.failure:
            self._keep_fresh(project, catch_up=bool(missing))
        elif missing > 0:
            message = "Project %d lacks %d of the %d annotations that Label Studio has, and learns without them. %s"
            logger.warning(message, project.id, missing, project.counted, advice)
        elif missing:
            message = "Project %d holds %d more annotations than Label Studio, and still learns from deleted ones. %s"
            logger.warning(message, project.id, -missing, advice)
        else:
            logger.info("Project %d holds as many annotations as Label Studio again.", project.id)

    def _catch_up(self, project: Project) -> None:
        if self._api and not project.is_deleted:
            self._catch_ups.request(project, _CHECK_SECONDS)
            was_behind = project.is_behind
            self._api.catch_up(project)
            if project.failure:
                self._catch_ups.request(project, _RETRY_SECONDS)
            elif was_behind or project.is_deleted:
                self._fits.request(project)


def _store(event: Event, facts: ProjectFacts, project: Project) -> None:
    """An annotation that is refused does not keep the event's others from being stored."""
    faults, is_late = [], False
    if event.action == "PROJECT_DELETED" and project.store.folder.exists():
        project.set_aside()
    elif event.action == "ANNOTATIONS_DELETED":
        project.store.delete_annotations({annotation.id for annotation in event.annotations})
    elif event.action == "TASKS_DELETED":
        project.store.delete_tasks({task.id for task in event.tasks})
    elif event.action in _SAVED:
        config, tasks = project.config(facts.label_config), {task.id: task for task in event.task}
        if not event.annotation or not tasks:
            raise InputError("annotation, task: the event lacks them. Let the webhook send its payload.")
        for place, annotation in enumerate(event.annotation):
            in_order = event.task[place].id if len(event.task) == len(event.annotation) else -1
            try:
                if (task := tasks.get(in_order if annotation.task is None else annotation.task)) is None:
                    raise InputError(f"task: the event lacks the task of annotation {annotation.id}.")
                is_late |= not project.store.save(task, annotation, config)
            except InputError as error:
                faults.append(str(error))
    changed_at = max((annotation.updated_at or "" for annotation in event.annotation), default=project.counted_at)
    if not is_late and changed_at >= project.counted_at:  # the count of an overtaken event is out of date
        project.counted, project.counted_at = facts.total_annotations_number, changed_at
    if faults:
        raise InputError(f"{faults[0]} Annotations that were not stored: {len(faults)}.")


def _parts(texts: Sequence[str]) -> Iterator[list[str]]:
    part: list[str] = []
    for text in texts:
        if part and (len(part) == _PART_TEXTS or sum(map(len, part)) + len(text) > _PART_CHARACTERS):
            yield part
            part = []
        part.append(text)
    yield part


def _texts(tasks: Sequence[TaskToPredict], config: LabellingConfig) -> list[str]:
    """The first texts, up to as much as `/predict` takes.

    A task that cannot be read gets no entities: on an error, Label Studio drops the whole batch without a word.
    """
    texts, room = [], limits.BODY_BYTES
    with logged_notes() as notes:
        for task in tasks:
            if (text := config.text_of(task.data)) is None:
                notes.warn(f"Task {task.id} is not pre-labelled, as it has no text under '{config.data_key}'.")
            elif len(text) > limits.TEXT_CHARACTERS:
                notes.warn(f"Task {task.id} is not pre-labelled, as it has over {limits.TEXT_CHARACTERS:,} characters.")
                text = None
            if (room := room - len(text or "")) < 0:
                break
            texts.append(text or "")
    return texts
