"""`fffner edit`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from fffner.cli import options
from fffner.cli.model_options import RuleFiles, ThresholdFlags, parse_thresholds
from fffner.config.relabelling import Relabelling
from fffner.errors import ConfigError

logger = logging.getLogger(__name__)


def edit(
    model: options.ModelFolder,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="COPY", help="Write a copy, and leave MODEL as it is.")
    ] = None,
    renames: options.Renames = None,
    drops: options.Drops = None,
    threshold: ThresholdFlags = None,
    rules: RuleFiles = None,
    no_annotations: Annotated[
        bool, typer.Option("--no-annotations", help="Remove the training text, if it is kept, and its hashes.")
    ] = False,
    force: options.Force = False,
) -> None:
    """Rename or drop a model's types, or set its thresholds or rules, without training."""
    from fffner.model.changes import Changes
    from fffner.model.editing import edit_copy, edit_in_place
    from fffner.model.rule_files import read_rules

    changes = Changes(
        Relabelling.parse(renames, drops),
        parse_thresholds(threshold),
        read_rules(rules) if rules else None,
        annotations=not no_annotations,
    )
    if output:
        manifest = edit_copy(model, changes, output, overwrite=force)
    elif changes.affect_predictions or no_annotations:
        manifest = edit_in_place(model, changes)
    else:
        raise ConfigError(
            "There is nothing to change. Pass --rename, --drop, --threshold, --rules or --no-annotations."
        )
    logger.info("Saved the model to %s. It finds %s.", output or model, ", ".join(manifest.found_labels))
