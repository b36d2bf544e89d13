"""`fffner retrain`, `versions`, `rollback` and `prune`."""

import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fffner.cli import options

if TYPE_CHECKING:
    from fffner.retraining.registry import Registry

logger = logging.getLogger(__name__)


def retrain(
    assignments: options.Assignments = None,
    force: Annotated[bool, typer.Option("--force", help="Train even if nothing is new.")] = False,
) -> None:
    """Train on this workspace's inbox if it has changed, and serve the result as models/current if it is no worse."""
    from fffner.config.sources import parse_assignments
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
