"""The commands of a workspace: `init`, `benchmark`, `serve`, `backup`, `restore`, and DVC's `stage`."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from fffner.cli import options
from fffner.errors import printable

logger = logging.getLogger(__name__)


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder to make a workspace.")],
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Your annotations, to train on and assess. Default: a sample.")
    ] = None,
    tag_names: options.TagNames = None,
) -> None:
    """Make a workspace for the pipeline, with data, params.yaml, dvc.yaml and prefect.yaml."""
    from fffner.pipeline.workspace import create_workspace

    if tag_names and data is None:
        raise typer.BadParameter("it names the tags of --data, which is not given", param_hint="--tag-names")
    create_workspace(folder, data, options.tag_list(tag_names))
    logger.info("Made a workspace in %s. Run `dvc repro` there; commit it to git to use `dvc exp`.", folder)


def benchmark(
    preset: Annotated[str | None, typer.Option(help="A table or figure of the paper, such as table3.")] = None,
    dataset: Annotated[list[str] | None, typer.Option(help="Repeat for several, as with the next four.")] = None,
    method: list[str] | None = None,
    backbone: list[str] | None = None,
    shots: list[str] | None = None,
    fold: list[int] | None = None,
    assignments: options.Assignments = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the runs with their estimated cost.")] = False,
) -> None:
    """Train and evaluate every combination in this workspace, without a server. Finished runs are not repeated."""
    from fffner.config.base import merge
    from fffner.config.sources import parse_assignments
    from fffner.pipeline.benchmark import check_settings, raise_for_failures, run_all, write_report
    from fffner.pipeline.estimate import describe_estimates, estimate
    from fffner.pipeline.plan import benchmark_plan
    from fffner.pipeline.runs import choice, list_runs

    chosen = choice(preset, datasets=dataset, methods=method, backbones=backbone, shots=shots, folds=fold)
    plan = benchmark_plan(Path(), preset, merge(parse_assignments(assignments or ()), chosen))
    runs = list_runs(plan.params, preset)
    check_settings(plan, runs)
    if dry_run:
        typer.echo(printable(describe_estimates(list(estimate(plan, runs)))))
        return
    errors = run_all(plan, runs)
    write_report(plan, runs, preset, errors)
    typer.echo(printable((plan.reports / "summary.md").read_text("utf-8")))
    raise_for_failures(plan, runs, errors)


def serve(port: Annotated[int, typer.Option(min=1, max=65535, help="The server's port on 127.0.0.1.")] = 4200) -> None:
    """Start a Prefect server and a worker for this workspace, and register its deployments."""
    from fffner.pipeline.server import run_server

    run_server(Path.cwd(), port)


def backup() -> None:
    """Back up the inbox and retraining's state on a git branch of their own, and the versions with DVC."""
    from fffner.retraining.registry import Registry

    saved, remote = Registry(Path()).back_up()
    logger.info("Backed up on the branch %s. To copy it elsewhere: git push origin %s", saved.branch, saved.branch)
    if not saved.inbox:
        logger.warning("The backup lacks the inbox, which is not a folder of this git repository.")
    if remote:
        logger.info("The versions are on the DVC remote %s.", remote)
    else:
        logger.warning("The versions are only in DVC's cache. Add a remote: dvc remote add --default NAME URL")


def restore(
    version: Annotated[str | None, typer.Argument(help="Restore only this version, such as v3.")] = None,
) -> None:
    """Restore the inbox and models/ from the newest backup. It replaces no file that has unsaved changes."""
    from fffner.retraining.registry import Registry

    Registry(Path()).restore(version)
    logger.info("Restored %s.", version or "the newest backup")


def stage(
    name: str,
    dataset: str = "",
    method: str = "",
    backbone: str = "default",
    shots: str = "5",
    fold: int = 0,
    student: str = "",
) -> None:
    """Run one stage of dvc.yaml."""
    from fffner.pipeline.dvc_commands import run_command
    from fffner.pipeline.plan import dvc_plan
    from fffner.pipeline.runs import Run
    from fffner.retraining.backup import protect_from_experiments

    plan = dvc_plan(Path())
    if "DVC_EXP_NAME" not in os.environ:  # an experiment's params are not the workspace's
        protect_from_experiments(Path())
    run_command(
        name, plan, Run(dataset, method, backbone, "full" if shots == "full" else int(shots), fold, student=student)
    )
