"""Tasks on a Dask scheduler's workers. The scheduler gives a dead worker's tasks to another, so one may run twice."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import distributed
from prefect import Task
from prefect_dask import DaskTaskRunner

from fffner.errors import ConfigError
from fffner.pipeline.params import ClusterParams
from fffner.tasks.cluster import Cluster, Future

_GPU = "GPU"
_CONNECT_SECONDS = 10
# How long to wait for a suitable worker: at the start, and after the last one has gone, which may be restarting.
_FIRST_SECONDS, _RESTART_SECONDS = 5, 120


class DaskCluster:
    def __init__(self, runner: DaskTaskRunner, params: ClusterParams) -> None:
        self._runner, self._params = runner, params

    def submit(
        self, task: Task[..., Any], parameters: dict[str, Any], upstream: Sequence[Any], *, runs_model: bool = False
    ) -> Future:
        with dask.annotate(resources={_GPU: 1} if runs_model and self._params.gpu else {}):
            return self._runner.submit(task, {**parameters, "on_worker": True}, wait_for=upstream)

    def wait(self, futures: Collection[Any]) -> None:
        """Dask alone would wait for ever once no suitable worker is left."""
        while True:
            try:
                with self._runner.client.as_current():
                    distributed.wait([future.wrapped_future for future in futures], _FIRST_SECONDS)
                return
            except TimeoutError:
                self.need_worker(_RESTART_SECONDS)

    def need_worker(self, seconds: float) -> None:
        deadline, gpu = time.monotonic() + seconds, self._params.gpu
        while True:
            workers = self._runner.client.scheduler_info(n_workers=-1).get("workers", {}).values()
            if any(worker["resources"].get(_GPU, 0) >= gpu for worker in workers):
                return
            if time.monotonic() > deadline:
                kind = f' with a GPU: start one with --resources "{_GPU}=1", or set cluster.gpu to false' if gpu else ""
                raise ConfigError(f"The Dask scheduler at {self._params.scheduler} has no worker{kind}.")
            time.sleep(1)

    def need_folder(self, folder: Path) -> None:
        for worker, sees in self._runner.client.run(os.path.isdir, str(folder)).items():
            if not sees:
                raise ConfigError(f"The Dask worker at {worker} has no folder {folder}. Mount it at the same path.")


@contextmanager
def dask_cluster(params: ClusterParams, folder: Path) -> Iterator[Cluster]:
    with DaskTaskRunner(address=params.scheduler, client_kwargs={"timeout": _CONNECT_SECONDS}) as runner:
        cluster = DaskCluster(runner, params)
        try:
            cluster.need_worker(_FIRST_SECONDS)
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"No Dask scheduler answers at {params.scheduler}, the cluster.scheduler: {error}"
            ) from None
        cluster.need_folder(folder)
        yield cluster
