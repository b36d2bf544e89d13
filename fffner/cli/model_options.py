"""The flags for thresholds and rules."""

from typing import Annotated

import typer

from fffner.config.thresholds import Thresholds
from fffner.errors import ConfigError

ThresholdFlags = Annotated[
    list[str] | None,
    typer.Option(
        "--threshold",
        metavar="[TYPE=]NUMBER",
        help="The lowest score kept, for all types or for one. Repeatable. Default: the model's.",
    ),
]
RuleFiles = Annotated[
    list[str] | None,
    typer.Option("--rules", metavar="FILE", help="Phrases and regular expressions that mark entities. Repeatable."),
]


def parse_thresholds(values: list[str] | None) -> Thresholds:
    """A value that is no threshold counts as a mistyped command line."""
    try:
        return Thresholds.parse(values)
    except ConfigError as error:
        raise typer.BadParameter(str(error), param_hint="--threshold") from None
