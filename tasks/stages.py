"""The pipeline's stages as Prefect tasks. A stage skips itself when its fingerprint says that it has finished."""

from collections.abc import Mapping, Sequence
from typing import Any

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from fffner.errors import OutputError
from fffner.stages.estimate import describe_estimates, estimate
from fffner.stages.plan import Plan
from fffner.stages.runs import Run


def _may_pass(_task: Any, _run: Any, state: State[Any]) -> bool:
    """Retry a fault of the disk or the network. Bad data or a bad setting would only fail again."""
    return isinstance(state.result(raise_on_failure=False), OSError | OutputError)


@task(
    name="stage",
    task_run_name="{name}: {title}",
    cache_policy=NO_CACHE,
    retries=2,
    retry_delay_seconds=5,
    retry_condition_fn=_may_pass,
)
def run_stage(plan: Plan, name: str, run: Run, title: str) -> None:
    if not plan.stage(name, run).finish():
        get_run_logger().info("Finished earlier; nothing to do.")


@task(name="report", cache_policy=NO_CACHE)
def publish_report(plan: Plan, runs: Sequence[Run], preset: str | None, errors: Mapping[int, str]) -> None:
    """`errors` is keyed by a run's index in `runs`."""
    plan.report(runs, preset, {runs[index]: message for index, message in errors.items()})
    summary = (plan.reports / "summary.md").read_text("utf-8")
    page = plan.reports / "report.html"
    create_markdown_artifact(
        summary, key=f"fffner-{preset or 'benchmark'}", description=f"The full report is `{page}`."
    )
    get_run_logger().info("The report is %s", page)


@task(name="estimate", cache_policy=NO_CACHE)
def log_estimates(plan: Plan, runs: Sequence[Run]) -> None:
    get_run_logger().info("%s", describe_estimates(list(estimate(plan, runs))))
