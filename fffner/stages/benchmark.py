"""Many runs in one process, without Prefect. The benchmark flow makes the same calls as tasks."""

import logging
from collections.abc import Sequence

from fffner.errors import FffnerError
from fffner.methods import method_class
from fffner.stages.plan import Plan
from fffner.stages.runs import Run

logger = logging.getLogger(__name__)


def check_settings(plan: Plan, runs: Sequence[Run]) -> None:
    """Find a mistyped setting before the first run, not hours later."""
    for run in runs:
        method_class(run.method).parse_settings(plan.settings(run), f"params.yaml, methods.{run.method}")


def run_all(plan: Plan, runs: Sequence[Run]) -> dict[Run, str]:
    """Finish every run, and return the error of each that failed."""
    errors = {}
    for number, run in enumerate(runs, 1):
        logger.info("Run %d of %d: %s", number, len(runs), run)
        try:
            for name, owner in run.stages:
                plan.stage(name, owner).finish()
        except Exception as error:  # one failed run must not lose the rest
            errors[run] = describe_error(error)
            logger.error("%s", errors[run], exc_info=not isinstance(error, FffnerError))
    return errors


def describe_error(error: object) -> str:
    return str(error) if isinstance(error, FffnerError) else f"{type(error).__name__}: {error}"


def raise_for_failures(plan: Plan, runs: Sequence[Run], errors: dict[Run, str]) -> None:
    if errors:
        first, message = next(iter(errors.items()))
        raise FffnerError(
            f"{len(errors)} of {len(runs)} runs failed; {plan.reports / 'report.html'} shows all the others. "
            f"The first was {first}: {message}"
        )
