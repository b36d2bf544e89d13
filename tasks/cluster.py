"""Where tasks run: on a thread of the flow's process, or on the workers of a Dask scheduler."""

import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from prefect import Task
from prefect.futures import PrefectFuture
from prefect.task_runners import ThreadPoolTaskRunner

from fffner.errors import ConfigError
from fffner.pipeline.params import ClusterParams
from fffner.progress import cancelled_when

Future = PrefectFuture[Any]


class Cluster(Protocol):
    """One of Prefect's task runners. The flow chooses it once it has read params.yaml."""

    def submit(
        self, task: Task[..., Any], parameters: dict[str, Any], upstream: Sequence[Future], *, runs_model: bool = False
    ) -> Future: ...

    def wait(self, futures: Collection[Future]) -> None:
        """Return once all of these have ended."""


class ThisProcess:
    def __init__(self, runner: ThreadPoolTaskRunner[Any]) -> None:
        self._runner = runner

    def submit(
        self, task: Task[..., Any], parameters: dict[str, Any], upstream: Sequence[Future], *, runs_model: bool = False
    ) -> Future:
        return self._runner.submit(task, parameters, wait_for=upstream)

    def wait(self, futures: Collection[Future]) -> None:
        for future in futures:
            future.wait()


@contextmanager
def this_process() -> Iterator[Cluster]:
    """One task at a time, since torch has one random generator for a process, and takes all the cores by itself.

    Leaving the block, as a cancelled flow does, stops the running task at its next step.
    """
    left = threading.Event()
    with cancelled_when(left.is_set), ThreadPoolTaskRunner[Any](max_workers=1) as runner:
        try:
            yield ThisProcess(runner)
        finally:
            left.set()


def connect(params: ClusterParams, folder: Path) -> AbstractContextManager[Cluster]:
    """`folder` is one that every worker must see."""
    if params.scheduler is None:
        return this_process()
    if not find_spec("prefect_dask"):
        raise ConfigError("cluster.scheduler needs fffner's dask extra: pip install '.[dask]' in its checkout.")
    from fffner.tasks.dask_cluster import dask_cluster

    return dask_cluster(params, folder)
