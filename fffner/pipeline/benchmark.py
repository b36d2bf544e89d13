"""Many runs: in this process, or through the benchmark flow's tasks."""

import logging
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from fffner.errors import FffnerError
from fffner.methods import method_class
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run

logger = logging.getLogger(__name__)


def check_settings(plan: Plan, runs: Sequence[Run]) -> None:
    """Find a mistyped setting before the first run, not hours later."""
    for run in runs:
        method_class(run.method).parse_settings(plan.settings(run), f"params.yaml, methods.{run.method}")
    if any(run.student for run in runs):
        method_class("student").parse_settings(plan.params.distill.settings, "params.yaml, distill")


def run_all(
    plan: Plan,
    runs: Sequence[Run],
    start: Callable[[str, Run], Future[None]] | None = None,
    wait: Callable[[Collection[Future[None]]], None] | None = None,
) -> dict[Run, str]:
    """Finish every run, and return the error of each that failed.

    Runs share the stages of their data set and fold. A failed stage ends the runs that need it, and no others.
    `start` begins a stage, by default here and to its end. `wait` returns once one of those still running has ended.
    """
    begin = start or partial(_finish_here, plan)
    started: dict[Path, Future[None]] = {}
    while True:
        errors, running = {}, set()
        for run in runs:
            for name, owner in run.stages:
                if (out := plan.stage(name, owner).out) not in started:
                    started[out] = begin(name, owner)
                if not started[out].done():
                    running.add(started[out])
                    break
                if error := started[out].exception():
                    errors[run] = describe_error(error)
                    break
        if not running:
            return errors
        assert wait, "a stage that runs elsewhere must be waited for"
        wait(running)


def _finish_here(plan: Plan, name: str, run: Run) -> Future[None]:
    if name == "propose":
        logger.info("Run: %s", run)
    outcome: Future[None] = Future()
    try:
        plan.stage(name, run).finish()
        outcome.set_result(None)
    except Exception as error:  # one failed run must not lose the rest
        logger.error("%s", describe_error(error), exc_info=not isinstance(error, FffnerError))
        outcome.set_exception(FffnerError(describe_error(error)))  # the error itself would keep its model in memory
    return outcome


def describe_error(error: object) -> str:
    return str(error) if isinstance(error, FffnerError) else f"{type(error).__name__}: {error}"


def raise_for_failures(plan: Plan, runs: Sequence[Run], errors: dict[Run, str]) -> None:
    if errors:
        first, message = next(iter(errors.items()))
        raise FffnerError(
            f"{len(errors)} of {len(runs)} runs failed; {plan.reports / 'report.html'} shows all the others. "
            f"The first was {first}: {message}"
        )
