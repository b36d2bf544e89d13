"""What a task needs on a Dask worker, which outlives the flow run and gets none of its signals."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect import get_client
from prefect.runtime import flow_run

from fffner.progress import cancelled_when

_POLL_SECONDS = 2


@contextmanager
def while_flow_runs() -> Iterator[None]:
    """Make the block's long loops fail once the task's flow run is cancelled or has ended."""
    asked = time.monotonic()

    def has_ended() -> bool:
        nonlocal asked
        if time.monotonic() - asked < _POLL_SECONDS:
            return False
        try:
            with get_client(sync_client=True) as client:
                state = client.read_flow_run(flow_run.id).state
        except httpx.HTTPError:  # a busy or restarting server is no reason to drop the work
            state = None
        asked = time.monotonic()
        return state is not None and (state.is_final() or state.is_cancelling())

    with cancelled_when(has_ended):
        yield


def use_all_threads_given() -> None:
    """Dask sets MKL_NUM_THREADS=1, which torch prefers to the OMP_NUM_THREADS that the worker was started with."""
    if (threads := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(threads) > 1:
        import torch

        torch.set_num_threads(int(threads))
