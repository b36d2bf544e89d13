"""The flow behind the `fffner/benchmark` deployment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from prefect import flow

from fffner.config.base import merge
from fffner.stages.benchmark import check_settings, describe_error, raise_for_failures
from fffner.stages.plan import Plan, benchmark_plan
from fffner.stages.runs import DATA_STAGES, Run, choice, list_runs
from fffner.tasks.stages import log_estimates, publish_report, run_stage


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
    errors = _run_all(plan, runs)
    publish_report(plan, runs, preset, errors)
    raise_for_failures(plan, runs, {runs[index]: message for index, message in errors.items()})


def _run_all(plan: Plan, runs: Sequence[Run]) -> dict[int, str]:
    """Runs share the stages of their data set and fold. A failed stage ends the runs that need it, and no others."""
    outcomes: dict[Path, str | None] = {}
    errors = {}
    for index, run in enumerate(runs):
        for name, owner in run.stages:
            out = plan.stage(name, owner).out
            if out not in outcomes:
                state = run_stage(
                    plan, name, owner, run.dataset if name in DATA_STAGES else str(owner), return_state=True
                )
                outcomes[out] = None if state.is_completed() else describe_error(state.result(raise_on_failure=False))
            if (message := outcomes[out]) is not None:
                errors[index] = message
                break
    return errors
