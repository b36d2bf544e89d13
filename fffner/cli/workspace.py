"""The commands of a workspace: the pipeline, retraining, and their versions and backups."""

import json
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fffner.cli import options
from fffner.errors import printable

if TYPE_CHECKING:
    from fffner.retraining.registry import Registry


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
    from fffner.config.base import merge, parse_assignments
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


def retrain(
    assignments: options.Assignments = None,
    force: Annotated[bool, typer.Option("--force", help="Train even if nothing is new.")] = False,
) -> None:
    """Train on this workspace's inbox if it has changed, and serve the result as models/current if it is no worse."""
    from fffner.config.base import parse_assignments
    from fffner.pipeline.params import Params
    from fffner.retraining import job
    from fffner.retraining.summary import describe_outcome

    params = Params.load(Path(), parse_assignments(assignments or ()))
    typer.echo(describe_outcome(job.retrain(Path(), params, force=force)), nl=False)


def versions(as_json: options.Json = False) -> None:
    """List the models that retraining has made."""
    from rich.console import Console
    from rich.table import Table

    ledger = _registry().read_settled()
    if as_json:
        listed = [{**version.model_dump(), "current": version is ledger.current} for version in ledger.versions]
        typer.echo(json.dumps(listed, indent=2, ensure_ascii=False))
        return
    table = Table("Version", "Made (UTC)", "Records", "F1", "Against", "Judged by", "Decision", "Now")
    table.box, table.pad_edge = None, False
    for version in ledger.versions:
        new, current = version.comparison.new, version.comparison.current
        table.add_row(
            version.name,
            version.created[:16].replace("T", " "),
            str(version.records),
            f"{new.f1:.1f}" if new else "",
            f"{version.comparison.rival}: {current.f1:.1f}" if current else "",
            (version.comparison.judged_by or "") if new else "",
            "promoted" if version.promoted else "rejected" if version.fingerprint else "not known",
            "current" if version is ledger.current else "pruned" if version.pruned else "",
        )
    Console().print(table if ledger.versions else "There is no version yet. `fffner retrain` makes the first.")


def rollback(
    version: Annotated[
        str | None, typer.Argument(help="Any stored version, such as v3. Default: the one that served before.")
    ] = None,
) -> None:
    """Make another version the current one."""
    logger.info("The current model is %s.", _registry().roll_back(version).name)


def prune(keep: Annotated[int, typer.Option(min=0, help="How many of the newest versions stay.")] = 3) -> None:
    """Delete old versions. The current one stays, and so does the one that a rollback would serve."""
    if names := _registry().prune(keep):
        logger.info("Deleted %s. DVC's cache holds a copy until you run `dvc gc`.", ", ".join(names))
    else:
        logger.info("There is nothing to delete.")


def _registry() -> "Registry":
    from fffner.pipeline.params import Params
    from fffner.retraining.registry import Registry

    Params.load(Path())
    return Registry(Path())
