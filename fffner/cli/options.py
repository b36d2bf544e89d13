"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from fffner.config.thresholds import Thresholds
from fffner.errors import ConfigError, OutputError
from fffner.formats import FORMATS, format_for

AnnotatedInput = Annotated[
    str, typer.Argument(metavar="INPUT", help="A file or folder of annotations, or - for standard input.")
]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A model's folder, or hf://ORG/NAME[@REVISION].")]
TagNames = Annotated[
    str | None, typer.Option("--tag-names", help="The tags that integer tags stand for, in order: O,B-PER,I-PER")
]
InputFormat = Annotated[str | None, typer.Option("--from", help="The input's format. Default: by its content.")]
Encoding = Annotated[str | None, typer.Option(help="The input's encoding, such as cp1252. Default: detected.")]
TextColumn = Annotated[str | None, typer.Option(help="The column or key that holds the text.")]
Renames = Annotated[
    list[str] | None, typer.Option("--rename", metavar="OLD=NEW", help="Rename a type; two to one name merges them.")
]
Drops = Annotated[list[str] | None, typer.Option("--drop", metavar="TYPE", help="Leave a type out. Repeatable.")]
OutputFile = Annotated[Path | None, typer.Option("--output", "-o", help="A file to write. Default: standard output.")]
Format = Annotated[
    str | None, typer.Option("--to", help=f"{', '.join(FORMATS)}. Default: by the output's extension, else jsonl.")
]
Backbone = Annotated[str | None, typer.Option(help="A Hugging Face name or a folder. Default: the method's own.")]
Language = Annotated[
    str | None, typer.Option(help="english, or multilingual for any other. Default: the text decides.")
]
DeviceName = Annotated[str | None, typer.Option("--device", help="cpu, mps, cuda or cuda:N. Default: the fastest.")]
Threshold = Annotated[float | None, typer.Option(min=0, max=1, help="The lowest score kept. Default: the model's.")]
Nested = Annotated[bool, typer.Option("--nested", help="Also keep entities that lie inside another.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
Lines = Annotated[bool, typer.Option("--lines", help="Plain text is one record a line, not one a file.")]
AsText = Annotated[bool, typer.Option("--as-text", help="Read plain text, whatever it looks like.")]
Force = Annotated[bool, typer.Option("--force", help="Replace a model that is there already.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; see docs/parameters.md.")
]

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


def tag_list(names: str | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(name.strip() for name in names.split(","))


def output_format(to: str | None, output: Path | None, default: str = "jsonl") -> str:
    """The format that `--to` names, else the one that the output's extension stands for."""
    if to and to not in FORMATS:
        from fffner.config.base import unknown  # pydantic is slow to import

        raise OutputError(unknown("format", to, FORMATS))
    return to or (output and format_for(output)) or default


def parse_thresholds(values: list[str] | None) -> Thresholds:
    """A value that is no threshold counts as a mistyped command line."""
    try:
        return Thresholds.parse(values)
    except ConfigError as error:
        raise typer.BadParameter(str(error), param_hint="--threshold") from None
