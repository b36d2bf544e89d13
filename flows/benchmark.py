"""The flow behind the `fffner/benchmark` deployment."""

from pathlib import Path
from typing import Any, Literal

from prefect import flow

from fffner.config.base import merge
from fffner.pipeline.benchmark import Jobs, check_settings, raise_for_failures
from fffner.pipeline.plan import benchmark_plan
from fffner.pipeline.runs import choice, list_runs
from fffner.tasks.cluster import connect
from fffner.tasks.jobs import error_of, log_estimates, publish_report, run_jobs


@flow(name="fffner")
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
        shots: Sentences for each type, or "full".
        folds: Fold numbers, from 0.
        preset: One of the paper's tables or figures, such as table3. The lists above then pick among its runs.
        params: Other changes to params.yaml, such as {"score": {"sample": "rotating"}}.
        dry_run: Only log the runs with their estimated cost.
    """
    chosen = choice(preset, datasets=datasets, methods=methods, backbones=backbones, shots=shots, folds=folds)
    plan = benchmark_plan(Path.cwd(), preset, merge(params or {}, chosen))
    runs = list_runs(plan.params, preset)
    check_settings(plan, runs)
    if dry_run:
        log_estimates(plan, runs)
        return
    jobs = Jobs(plan, runs)
    with connect(plan.params.cluster, plan.workspace) as cluster:
        futures = run_jobs(cluster, jobs.all)
        errors = jobs.failures(lambda job: error_of(futures[job]))
        evaluated = [futures[jobs.by_run[run][-1]] for run in runs if run not in errors]
        publish_report(plan, runs, preset, [errors.get(run) for run in runs], wait_for=evaluated)
    raise_for_failures(plan, runs, errors)
