"""What the backend does for each of Label Studio's requests."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from fffner.errors import InputError
from fffner.serving import limits
from fffner.serving.batching import Batcher
from fffner.serving.predicting import candidates
from fffner.serving.reloading import ModelWatcher, Served
from fffner.serving.studio import prelabels
from fffner.serving.studio.background import Background
from fffner.serving.studio.catching_up import StudioApi
from fffner.serving.studio.config import LabellingConfig
from fffner.serving.studio.learning import Learner
from fffner.serving.studio.messages import Event, PredictionRequest, Setup, TaskToPredict
from fffner.serving.studio.projects import Project, Projects

logger = logging.getLogger(__name__)

# How long a prediction waits for a fit that is under way, and for a project's first since the service started.
_FIT_SECONDS, _FIRST_FIT_SECONDS = 1, 60
# A project that is in use is compared with its export this often.
_CATCH_UP_SECONDS = 600
_SAVED = ("ANNOTATION_CREATED", "ANNOTATIONS_CREATED", "ANNOTATION_UPDATED")
# Imported tasks may have annotations that no event brings.
_ASK_FOR_EXPORT = ("START_TRAINING", "TASKS_CREATED")


class Backend:
    """Its threads end with `stack`. Only `_store`, `_fit` and `_catch_up` run outside the event loop."""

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
        self._exports: Background[Project] = stack.enter_context(Background("Catching up", self._catch_up))
        for project in projects.known.values():
            self._keep_fresh(project)

    @property
    def _served(self) -> Served | None:
        return self._watcher.current if self._watcher else None

    def setup(self, body: Setup) -> str:
        """The project's model version."""
        project, served = self._projects.named(body.project), self._served
        config = project.config(body.label_config)
        missing = {label for label in (served.recogniser.labels if served else ()) if not config.type_for(label)}
        if missing - project.missing_types:
            names = ", ".join(sorted(missing))
            logger.warning("Project %d gets no %s: its labelling config lacks the type.", project.id, names)
        project.missing_types = missing
        self._keep_fresh(project)
        return prelabels.version(project.learned, served, config)

    async def predict(self, body: PredictionRequest, request: Request) -> list[dict[str, Any]]:
        project = self._projects.named(body.project)
        config, started = project.config(body.label_config), time.monotonic()
        while self._fits.is_pending(project):
            if time.monotonic() - started > (_FIT_SECONDS if project.learned else _FIRST_FIT_SECONDS):
                break
            await asyncio.sleep(0.02)
        learned, served = project.learned, self._served
        texts, sources = _texts(body.tasks, config), prelabels.sources(learned, served, config)
        scored = [await candidates(request, self._batcher, one.model, texts, one.floor, False) for one in sources]
        version = {"model_version": prelabels.version(learned, served, config)}
        results = (
            prelabels.prediction(text, list(zip(sources, records, strict=True)), config) | version
            for text, *records in zip(texts, *scored, strict=True)
        )
        return await run_in_threadpool(list, results)

    async def take(self, event: Event) -> None:
        """Returns once the event is on disk."""
        if event.project is None:
            if event.action in _SAVED:
                raise InputError("project: an annotation's event must name its project.")
            return
        project = self._projects.get(event.project.id, event.project.created)
        try:
            await run_in_threadpool(_store, event, project)
        finally:
            self._fits.request(project)
        if event.action in _ASK_FOR_EXPORT:
            project.caught_up = float("-inf")
        self._keep_fresh(project)

    def _keep_fresh(self, project: Project) -> None:
        served = self._served
        if project.learned is None or project.learned.helped_by != (served and served.version):
            self._fits.request(project)
        if self._api and time.monotonic() - project.caught_up > _CATCH_UP_SECONDS:
            project.caught_up = time.monotonic()
            self._exports.request(project)

    def _fit(self, project: Project) -> None:
        started, records, before = time.monotonic(), project.store.records(), project.learned
        project.learned = self._learner.learn(records, self._served, before)
        if project.learned is not before and project.learned.probe:
            seconds = time.monotonic() - started
            logger.info("Project %d: learned in %.1f s. Annotated tasks: %d.", project.id, seconds, len(records))

    def _catch_up(self, project: Project) -> None:
        if self._api:
            self._api.catch_up(project)
            self._fits.request(project)


def _store(event: Event, project: Project) -> None:
    if event.action == "ANNOTATIONS_DELETED":
        project.store.delete_annotations({annotation.id for annotation in event.annotations})
    elif event.action == "TASKS_DELETED":
        project.store.delete_tasks({task.id for task in event.tasks})
    elif event.action in _SAVED:
        config = project.config(event.project.label_config if event.project else None)
        tasks = {task.id: task for task in event.task}
        if not event.annotation or not tasks:
            raise InputError("annotation, task: the event lacks them. Let the webhook send its payload.")
        for place, annotation in enumerate(event.annotation):
            in_order = event.task[place].id if len(event.task) == len(event.annotation) else -1
            if (task := tasks.get(in_order if annotation.task is None else annotation.task)) is None:
                raise InputError(f"task: the event lacks the task of annotation {annotation.id}.")
            project.store.save(task, annotation, config)


def _texts(tasks: Sequence[TaskToPredict], config: LabellingConfig) -> list[str]:
    """A task that cannot be read gets no entities: on an error, Label Studio drops the whole batch without a word."""
    texts = []
    for task in tasks:
        text = config.text_of(task.data)
        if text is None or len(text) > limits.TEXT_CHARACTERS:
            fault = (
                f"no text under '{config.data_key}'" if text is None else f"over {limits.TEXT_CHARACTERS:,} characters"
            )
            logger.warning("Task %s is not pre-labelled, as it has %s.", task.id, fault)
            text = ""
        texts.append(text)
    return texts
