"""Many runs: their jobs, their failures and their report."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

from fffner.errors import FffnerError
from fffner.methods import method_class
from fffner.pipeline.graph import INGEST, REPORT, SPLIT, VALIDATE, last_stage
from fffner.pipeline.job import Job
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run

logger = logging.getLogger(__name__)


class Jobs:
    """The jobs of some runs. Runs on one data set or fold share the jobs that make it."""

    def __init__(self, plan: Plan, runs: Sequence[Run]) -> None:
        by_output: dict[Path, Job] = {}
        self.by_run: dict[Run, list[Job]] = {run: [] for run in runs}
        for run in runs:
            for stage in last_stage(run).lineage:
                if (path := stage.path(plan, run)) not in by_output:
                    by_output[path] = stage.job(plan, run)
                self.by_run[run].append(by_output[path])
        # Each job stands after those that it needs.
        self.all = list(by_output.values())

    def failures(self, error_of: Callable[[Job], str | None]) -> dict[Run, str]:
        """The first error of each run that has one. `error_of` is not asked about the run's later jobs."""
        errors = {run: next(filter(None, map(error_of, jobs)), None) for run, jobs in self.by_run.items()}
        return {run: error for run, error in errors.items() if error}


def check_settings(plan: Plan, runs: Sequence[Run]) -> None:
    """Find a mistyped setting before the first run, not hours later."""
    for run in runs:
        method_class(run.method).parse_settings(plan.settings(run), f"params.yaml, methods.{run.method}")
    if any(run.student for run in runs):
        method_class("student").parse_settings(plan.params.distill.settings, "params.yaml, distill")


def run_all(plan: Plan, runs: Sequence[Run]) -> dict[Run, str]:
    """Finish every run in this process, and return the error of each that failed."""

    @cache
    def attempt(job: Job) -> str | None:
        try:
            if job.run_if_stale():
                logger.info("Finished %s: %s.", job.stage, job.title)
        except Exception as error:  # one failed run must not lose the rest
            logger.error("%s", describe_error(error), exc_info=not isinstance(error, FffnerError))
            return describe_error(error)
        return None

    return Jobs(plan, runs).failures(attempt)


def write_report(
    plan: Plan, runs: Sequence[Run], preset: str | None = None, errors: Mapping[Run, str] | None = None
) -> None:
    from fffner.reporting.runs import RunFiles

    def files(run: Run) -> RunFiles:
        evaluate = last_stage(run)
        score = evaluate.inputs["scores"]
        return RunFiles(
            dataset=run.dataset,
            method=run.method,
            backbone=run.backbone,
            shots=run.shots,
            fold=run.fold,
            variant=f"student-{Path(run.student).name}" if run.student else run.variant,
            data=INGEST.path(plan, run),
            validation=VALIDATE.path(plan, run),
            fold_folder=SPLIT.path(plan, run),
            model=score.inputs["model"].path(plan, run),
            scores=score.path(plan, run),
            evaluation=evaluate.path(plan, run),
            error=(errors or {}).get(run),
        )

    resolve_name(REPORT)(list(map(files, runs)), plan.reports, preset=preset)
    logger.info("The report is %s", plan.reports / "report.html")


def describe_error(error: object) -> str:
    return str(error) if isinstance(error, FffnerError) else f"{type(error).__name__}: {error}"


def raise_for_failures(plan: Plan, runs: Sequence[Run], errors: Mapping[Run, str]) -> None:
    if errors:
        first, message = next(iter(errors.items()))
        raise FffnerError(
            f"{len(errors)} of {len(runs)} runs failed; {plan.reports / 'report.html'} shows all the others. "
            f"The first was {first}: {message}"
        )
