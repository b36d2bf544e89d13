"""The pipeline's jobs as Prefect tasks. A job skips itself when its fingerprint says that it has finished."""

import traceback
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from prefect import Task, get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from fffner.pipeline.benchmark import describe_error, write_report
from fffner.pipeline.job import Job
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run
from fffner.tasks.cluster import Cluster, Future
from fffner.tasks.retries import retried_task
from fffner.tasks.worker import use_all_threads_given, while_flow_runs


def run_jobs(cluster: Cluster, jobs: Iterable[Job]) -> dict[Job, Future]:
    """Submit each job with the futures of those that it needs, which come earlier, and wait for all of them."""
    by_output: dict[Path, Future] = {}
    futures = {}
    for job in jobs:
        upstream = [by_output[path] for path in job.needs]
        future = cluster.submit(_task_of(job.stage), {"job": job}, upstream, runs_model=job.runs_model)
        futures[job] = by_output[job.output.path] = future
    cluster.wait(futures.values())
    return futures


def error_of(future: Future) -> str | None:
    try:
        future.result()
    except Exception as error:
        return describe_error(error)
    return None


@cache
def _task_of(stage: str) -> Task[..., Any]:
    return retried_task(name=stage, task_run_name="{job.stage}: {job.title}")(_run_job)


def _run_job(job: Job, on_worker: bool = False) -> None:
    with ExitStack() as stack:
        if on_worker:
            use_all_threads_given()
            stack.enter_context(while_flow_runs())
        try:
            if not job.run_if_stale():
                get_run_logger().info("Finished earlier; nothing to do.")
        except Exception as error:
            traceback.clear_frames(error.__traceback__)  # the future keeps the error, and would keep its model too
            raise


@task(name="report", task_run_name="report", cache_policy=NO_CACHE)
def publish_report(plan: Plan, runs: Sequence[Run], preset: str | None, errors: Sequence[str | None]) -> None:
    """`errors` holds one item for each run."""
    write_report(plan, runs, preset, {run: message for run, message in zip(runs, errors, strict=True) if message})
    summary = (plan.reports / "summary.md").read_text("utf-8")
    description = f"The full report is `{plan.reports / 'report.html'}`."
    create_markdown_artifact(summary, key=f"fffner-{preset or 'benchmark'}", description=description)


@task(name="estimate", cache_policy=NO_CACHE)
def log_estimates(plan: Plan, runs: Sequence[Run]) -> None:
    from fffner.pipeline.estimate import describe_estimates, estimate  # imports torch

    get_run_logger().info("%s", describe_estimates(list(estimate(plan, runs))))
