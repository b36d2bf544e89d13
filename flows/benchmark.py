"""The flow behind the `fffner/benchmark` deployment. Its stages are in `graphs.benchmark`."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from fffner.flows import graphs
from fffner.pipeline.jobs import Runner
from fffner.pipeline.plan import Plan, check_settings, raise_for_failures
from fffner.tasks.runners import connect


@flow(name="fffner", flow_run_name="benchmark")
def benchmark(
    datasets: list[str] | None = None,
    methods: list[str] | None = None,
    backbones: list[str] | None = None,
    shots: list[int | Literal["full"]] | None = None,
    folds: list[int] | None = None,
    preset: str | None = None,
    params: dict[str, Any] | None = None,
    dry_run: bool = False,
) -> None:
    """Train and evaluate every combination, and report. What is not given comes from the workspace's params.yaml.

    Args:
        datasets: Benchmark sets, or names under data.custom.
        methods: Such as fff and tagger.
        backbones: Hugging Face names or local folders; "default" is each method's own.
        shots: Sentences for each type, or documents in a dataset of documents; or "full".
        folds: Fold numbers, from 0.
        preset: One of the paper's tables or figures, such as table3. The lists above then pick among its runs.
        params: Other changes to params.yaml, such as {"score": {"sample": "rotating"}}.
        dry_run: Only log the runs with their estimated cost.
    """
    axes = {"datasets": datasets, "methods": methods, "backbones": backbones, "shots": shots, "folds": folds}
    plan = Plan.for_benchmark(Path.cwd(), preset, params, **axes)
    check_settings(runs := plan.runs())
    if dry_run:
        from fffner.pipeline.estimate import describe_cost  # imports torch

        get_run_logger().info("%s", describe_cost({run: graphs.evaluation(Runner(), run) for run in runs}))
        return
    with connect(plan.params.cluster, plan.workspace) as submit:
        errors = graphs.benchmark(submit, plan)
    summary = (plan.reports / "summary.md").read_text("utf-8")
    description = f"The full report is `{plan.reports / 'report.html'}`."
    create_markdown_artifact(summary, key=f"fffner-{preset or 'benchmark'}", description=description)
    raise_for_failures(runs, errors)
