"""Where tasks run: one after the other in the flow's process, or on the workers of a Dask scheduler."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from concurrent.futures import Future
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from prefect import Task
from prefect.states import State

from fffner.errors import ConfigError, FffnerError
from fffner.pipeline.benchmark import describe_error
from fffner.pipeline.params import ClusterParams

_GPU = "GPU"
_CONNECT_SECONDS = 10
# How long to wait for a fit worker: at the start, and after the last one has gone, which may be restarting.
_FIRST_SECONDS, _RESTART_SECONDS = 5, 120


class Cluster:
    """This process alone. A task has ended by the time that `start` returns."""

    def start(self, task: Task[..., Any], parameters: dict[str, Any], *, runs_model: bool) -> Future[None]:
        outcome: Future[None] = Future()
        _settle(outcome, lambda: task(**parameters, return_state=True))
        return outcome

    def wait(self, running: Collection[Future[None]]) -> None:
        """Return once one of these has ended."""


class _Dask(Cluster):
    """The scheduler gives a dead worker's tasks to another, so a task may run twice."""

    def __init__(self, client: Any, params: ClusterParams) -> None:
        self._client, self._params = client, params
        # Dask drops a task whose future nobody holds, and computes a lost result again while somebody does.
        self._held: dict[Future[None], Any] = {}

    def start(self, task: Task[..., Any], parameters: dict[str, Any], *, runs_model: bool) -> Future[None]:
        outcome: Future[None] = Future()
        resources = {_GPU: 1} if runs_model and self._params.gpu else None
        own = self._client.submit(task, parameters=parameters, return_type="state", resources=resources, pure=False)
        self._held[outcome] = own
        own.add_done_callback(lambda _: _settle(outcome, self._held.pop(outcome).result))
        return outcome

    def wait(self, running: Collection[Future[None]]) -> None:
        while not futures.wait(running, _FIRST_SECONDS, futures.FIRST_COMPLETED).done:
            self.need_worker(_RESTART_SECONDS)

    def need_worker(self, seconds: float) -> None:
        deadline, gpu = time.monotonic() + seconds, self._params.gpu
        while True:
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
            if any(worker["resources"].get(_GPU, 0) >= gpu for worker in workers):
                return
            if time.monotonic() > deadline:
                kind = f' with a GPU: start one with --resources "{_GPU}=1", or set cluster.gpu to false' if gpu else ""
                raise ConfigError(f"The Dask scheduler at {self._params.scheduler} has no worker{kind}.")
            time.sleep(1)

    def need_folder(self, folder: Path) -> None:
        if blind := [worker for worker, sees in self._client.run(os.path.isdir, str(folder)).items() if not sees]:
            raise ConfigError(f"The Dask worker at {blind[0]} has no folder {folder}. Mount it there at the same path.")


@contextmanager
def connect(params: ClusterParams, workspace: Path) -> Iterator[Cluster]:
    """Leaving the block, also by a cancellation, abandons the tasks that are still running."""
    if params.scheduler is None:
        yield Cluster()
        return
    if not find_spec("prefect_dask"):
        raise ConfigError("cluster.scheduler needs fffner's dask extra: pip install '.[dask]' in its checkout.")
    from prefect_dask import PrefectDaskClient

    try:
        client = PrefectDaskClient(params.scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"No Dask scheduler answers at {params.scheduler}, the cluster.scheduler: {error}") from None
    with client:
        cluster = _Dask(client, params)
        cluster.need_worker(_FIRST_SECONDS)
        cluster.need_folder(workspace)
        yield cluster


def abandonment_check() -> Callable[[], bool]:
    """A check of whether the Dask task that calls this is still wanted. Dask itself cannot stop a running thread."""
    if "distributed" not in sys.modules:
        return lambda: False
    try:
        worker = sys.modules["distributed"].get_worker()
    except ValueError:
        return lambda: False
    own = worker.state.tasks[worker.get_current_task()]
    return lambda: own.state == "cancelled"


def _settle(outcome: Future[None], final_state: Callable[[], State[Any]]) -> None:
    try:
        final_state().result()
    except (Exception, futures.CancelledError) as error:
        outcome.set_exception(FffnerError(describe_error(error)))
    else:
        outcome.set_result(None)
