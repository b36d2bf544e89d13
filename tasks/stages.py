"""The pipeline's stages as Prefect tasks. A stage skips itself when its fingerprint says that it has finished."""

from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE

from fffner.pipeline.estimate import describe_estimates, estimate
from fffner.pipeline.job import Stage
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import DATA_STAGES, Run
from fffner.pipeline.shards import ShardJob
from fffner.progress import cancelled_when
from fffner.tasks.cluster import Cluster, abandonment_check
from fffner.tasks.retries import retried_task

_MODEL_STAGES = ("propose", "train", "distill", "score")


def start_stage(cluster: Cluster, plan: Plan, name: str, run: Run) -> Future[None]:
    parameters = {"plan": plan, "name": name, "run": run, "title": run.dataset if name in DATA_STAGES else str(run)}
    return cluster.start(run_stage, parameters, runs_model=name in _MODEL_STAGES)


@retried_task(name="stage", task_run_name="{name}: {title}")
def run_stage(plan: Plan, name: str, run: Run, title: str) -> None:
    _finish(plan.stage(name, run))


@retried_task(name="shard", task_run_name="{shard.name}")
def predict_shard(job: ShardJob, shard: Path) -> None:
    _finish(job.stage(shard))


def _finish(stage: Stage) -> None:
    with cancelled_when(abandonment_check()):
        if not stage.finish():
            get_run_logger().info("Finished earlier; nothing to do.")


@task(name="report", cache_policy=NO_CACHE)
def publish_report(plan: Plan, runs: Sequence[Run], preset: str | None, errors: Sequence[str | None]) -> None:
    """`errors` holds one item for each run."""
    plan.report(runs, preset, {run: message for run, message in zip(runs, errors, strict=True) if message})
    summary = (plan.reports / "summary.md").read_text("utf-8")
    page = plan.reports / "report.html"
    create_markdown_artifact(
        summary, key=f"fffner-{preset or 'benchmark'}", description=f"The full report is `{page}`."
    )
    get_run_logger().info("The report is %s", page)


@task(name="estimate", cache_policy=NO_CACHE)
def log_estimates(plan: Plan, runs: Sequence[Run]) -> None:
    get_run_logger().info("%s", describe_estimates(list(estimate(plan, runs))))
