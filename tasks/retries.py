"""Which failures a task tries again."""

from collections.abc import Callable
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from fffner.errors import OutputError


def retried_task(*, name: str, task_run_name: str) -> Callable[[Callable[..., Any]], Task[..., Any]]:
    """For work that is safe to run twice, and that knows by itself whether it has finished."""
    return task(
        name=name,
        task_run_name=task_run_name,
        cache_policy=NO_CACHE,
        retries=2,
        retry_delay_seconds=5,
        retry_condition_fn=_may_pass,
    )


def _may_pass(_task: Any, _run: Any, state: State[Any]) -> bool:
    """Retry a fault of the disk or the network. Bad data or a bad setting would only fail again."""
    return isinstance(state.result(raise_on_failure=False), OSError | OutputError)
