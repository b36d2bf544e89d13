"""The steps of retraining as Prefect tasks."""

from collections.abc import Callable
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from fffner.tasks.retries import retried_task


@retried_task(name="step", task_run_name="{name}")
def run_step(name: str, run: Callable[[], Any]) -> Any:
    return run()


@task(name="decision", cache_policy=NO_CACHE)
def publish_decision(markdown: str) -> None:
    create_markdown_artifact(markdown, key="fffner-retrain", description=markdown.splitlines()[0].lstrip("# "))
    get_run_logger().info("%s", markdown)
