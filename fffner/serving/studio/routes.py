"""The routes under /label-studio, and what has to be open behind them."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from fastapi import APIRouter, Request

from fffner.errors import OutputError
from fffner.formats import read_annotations
from fffner.records import Record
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


@contextmanager
def studio_routes(
    folder: Path,
    watcher: ModelWatcher | None,
    batcher: Batcher,
    *,
    annotations: Path | None = None,
    backbone: str | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Iterator[APIRouter]:
    """Raises `OutputError` if the folder cannot be written, or another service keeps its annotations there."""
    api, own = StudioApi.from_environment(), None if annotations is None else _earlier(annotations, folder)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    with ExitStack() as stack:
        if stack.enter_context(try_lock(folder)) is LockState.BUSY:
            raise OutputError(f"Another `fffner host --learn` is using {folder}. Stop it, or choose another folder.")
        projects = Projects(folder)
        learner = Learner(watcher.current if watcher else None, own, backbone, settings or {}, device)
        yield _router(Backend(projects, learner, api, watcher, batcher, stack))


def _earlier(annotations: Path, folder: Path) -> list[Record]:
    """The two may be one folder. The projects' own tasks are left out, since they may yet be deleted."""
    tasks = {path.resolve() for path in folder.glob("project-*/task-*.json")}
    records = read_annotations(annotations)
    from_projects = {source for source in {record.source for record in records} if Path(source).resolve() in tasks}
    return [record for record in records if record.source not in from_projects]


def _router(backend: Backend) -> APIRouter:
    router = APIRouter(prefix=LABEL_STUDIO_PREFIX, tags=["Label Studio"])

    @router.get("/health")
    async def studio_health() -> dict[str, str]:
        return {"status": "UP"}

    @router.post("/setup")
    async def studio_setup(body: Setup) -> dict[str, str]:
        """Check a project's labelling config, and name its present model."""
        return {"model_version": backend.setup(body)}

    @router.post("/predict")
    async def studio_predict(body: PredictionRequest, request: Request) -> dict[str, list[Any]]:
        """Pre-label tasks. The one with the lowest score is the most useful to annotate."""
        return {"results": await backend.predict(body, request)}

    @router.post("/webhook")
    async def studio_webhook(body: Event) -> dict[str, str]:
        """Store an event, and learn from it in the background."""
        await backend.take(body)
        return {"status": "ok"}

    return router
