"""What `fffner stage NAME` does: the commands that dvc.yaml runs."""

import logging
from collections.abc import Callable
from functools import partial

from fffner.config.base import unknown
from fffner.errors import ConfigError, InputError
from fffner.pipeline.benchmark import check_settings, write_report
from fffner.pipeline.graph import STAGES
from fffner.pipeline.plan import DVC_WORK, Plan
from fffner.pipeline.runs import Run, list_runs
from fffner.pipeline.stage import Stage
from fffner.storage.files import write_text
from fffner.storage.hashes import hash_path

logger = logging.getLogger(__name__)

SOURCES = DVC_WORK / "sources"


def command_name(stage: Stage) -> str:
    """A student's stage shares its teacher's command, and differs by the flag --student."""
    return stage.function.partition(":")[2]


def run_command(name: str, plan: Plan, run: Run) -> None:
    stages = [stage for stage in STAGES if ("student" in stage.axes) == bool(run.student)]
    commands: dict[str, Callable[[Plan, Run], None]] = {
        "watch": _watch,
        **{command_name(stage): partial(_run_stage, stage) for stage in stages},
        "report": lambda plan, _: write_report(plan, list_runs(plan.params)),
    }
    if name not in commands:
        raise ConfigError(unknown("stage", name, commands))
    commands[name](plan, run)


def _run_stage(stage: Stage, plan: Plan, run: Run) -> None:
    if any(key.startswith("methods.") for key in stage.params):  # the stage itself sees only some sections
        check_settings(plan, [run])
    stage.job(plan, run).run_if_stale()


def _watch(plan: Plan, run: Run) -> None:
    """Write the hash of each custom data set that lacks one. DVC has just deleted that of the set that changed."""
    if run.dataset:
        logger.warning(
            "This dvc.yaml hands the names under data.custom to the shell. "
            "Take `--dataset '${key}'` out of the command of its watch stage."
        )
    for name, source in plan.params.data.custom.items():
        path, out = plan.workspace / source, plan.workspace / SOURCES / f"{name}.sha256"
        if name == run.dataset or not out.exists():
            if not path.exists():
                raise InputError(f"{path} does not exist. It is data.custom.{name} in params.yaml.")
            write_text(out, hash_path(path) + "\n")
