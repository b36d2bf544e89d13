"""A Dask scheduler with workers, on loopback."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from workspaces import eventually, free_port

_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Dask:
    def __init__(self, workspace, stack, logs):
        self.address = f"tcp://127.0.0.1:{(port := free_port())}"
        self._start = lambda name, *command: stack.enter_context(
            workspace.started(logs / name, "python", "-m", "dask", *command)
        )
        self._logs, self.workers = logs, []
        self._start("scheduler", "scheduler", *_LOOPBACK, "--port", str(port))

    def add_worker(self, *flags, nanny=False):
        name = f"worker-{len(self.workers)}"
        flags = [*_LOOPBACK, "--nthreads", "1", "--memory-limit", "0", "--nanny" if nanny else "--no-nanny", *flags]
        self.workers.append(self._start(name, "worker", self.address, *flags))
        eventually(lambda: "Registered to" in (self._logs / name).read_text(), name)
        return self.workers[-1]

    def training_worker(self):
        """A worker that holds the lock of a train stage which has begun to write checkpoints."""
        for worker in self.workers:
            for path in (Path(file.path) for file in psutil.Process(worker.pid).open_files()):
                if path.name == ".model.lock" and (path.parent / "checkpoint/checkpoint.safetensors").exists():
                    return worker
        return None

    def params(self, gpu=False):
        return {"cluster": {"scheduler": self.address, "gpu": gpu}}


@contextmanager
def dask_cluster(workspace, logs):
    with ExitStack() as stack:
        yield Dask(workspace, stack, logs)
