"""The steps of retraining as Prefect tasks."""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from fffner.tasks.cluster import Cluster, Future
from fffner.tasks.retries import retried_task


class StepChain:
    """Runs each step as a task that follows the one before. A step's result decides what comes next."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.upstream: list[Future] = []

    def __call__(self, name: str, run: Callable[[], Any]) -> Any:
        step = retried_task(name=name, task_run_name=name)(_run_step)
        self.upstream = [self._cluster.submit(step, {"run": run}, self.upstream)]
        return self.upstream[0].result()


def _run_step(run: Callable[[], Any]) -> Any:
    return run()


@task(name="decision", task_run_name="decision", cache_policy=NO_CACHE)
def publish_decision(markdown: str) -> None:
    create_markdown_artifact(markdown, key="fffner-retrain", description=markdown.splitlines()[0].lstrip("# "))
    get_run_logger().info("%s", markdown)
