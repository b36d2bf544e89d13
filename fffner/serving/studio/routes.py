"""The routes under /label-studio, and what has to be open behind them."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from fastapi import APIRouter, Request

from fffner.errors import FffnerError, OutputError
from fffner.serving.batching import Batcher
from fffner.serving.limits import LABEL_STUDIO_PREFIX
from fffner.serving.reloading import ModelWatcher
from fffner.serving.studio.backend import Backend
from fffner.serving.studio.catching_up import StudioApi
from fffner.serving.studio.learning import Learner
from fffner.serving.studio.messages import Event, PredictionRequest, Setup
from fffner.serving.studio.projects import Projects
from fffner.storage.failures import writing_to
from fffner.storage.locks import LockState, try_lock

logger = logging.getLogger(__name__)


@contextmanager
def studio_routes(
    folder: Path,
    watcher: ModelWatcher | None,
    batcher: Batcher,
    *,
    backbone: str | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Iterator[APIRouter]:
    """Raises `OutputError` if the folder cannot be written, or another service keeps its annotations there."""
    api = StudioApi.from_environment()
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    with ExitStack() as stack:
        if stack.enter_context(try_lock(folder)) is LockState.BUSY:
            raise OutputError(f"Another `fffner host --learn` is using {folder}. Stop it, or choose another folder.")
        projects = Projects(folder)
        learner = Learner(watcher.current if watcher else None, backbone, settings or {}, device)
        yield _router(Backend(projects, learner, api, watcher, batcher, stack))


def _router(backend: Backend) -> APIRouter:
    router = APIRouter(prefix=LABEL_STUDIO_PREFIX, tags=["Label Studio"])

    @router.get("/health")
    async def studio_health() -> dict[str, str]:
        return {"status": "UP"}

    @router.post("/setup")
    async def studio_setup(body: Setup) -> dict[str, str]:
        """Check a project's labelling config, and name its present model."""
        with _refusal_logged():
            return {"model_version": backend.setup(body)}

    @router.post("/predict")
    async def studio_predict(body: PredictionRequest, request: Request) -> dict[str, list[dict[str, Any]]]:
        """Pre-label tasks. The one with the lowest score is the most useful to annotate."""
        with _refusal_logged():
            return {"results": await backend.predict(body, request)}

    @router.post("/webhook")
    async def studio_webhook(body: Event) -> dict[str, str]:
        """Store an event, and learn from it in the background."""
        with _refusal_logged():
            await backend.take(body)
        return {"status": "ok"}

    return router


@contextmanager
def _refusal_logged() -> Iterator[None]:
    """Label Studio shows its users no more than a reply's status."""
    try:
        yield
    except FffnerError as error:
        logger.warning("A request from Label Studio was refused. %s", error)
        raise
