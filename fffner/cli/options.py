"""Options that several commands share. Help texts also go into the manual, so they must be valid Markdown."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, BadParameter, Option

from fffner.config.labels import Thresholds
from fffner.errors import ConfigError, InputError
from fffner.formats import FORMATS, ReadOptions
from fffner.formats.options import FaultsError

AnnotatedInput = Annotated[
    str, Argument(metavar="INPUT", help="A file or folder of annotations, or `-` for standard input.")
]
ModelFolder = Annotated[
    Path, Argument(metavar="MODEL", help="A model's folder, or `hf://ORG/NAME[@REVISION]` on the Hugging Face hub.")
]

_InputFormat = Annotated[str | None, Option("--from", help="The input's format, such as conll. Default: detected.")]
_Encoding = Annotated[str | None, Option(help="The input's encoding, such as cp1252. Default: detected.")]
_TextColumn = Annotated[str | None, Option(help="The column or JSON key that holds the text. Default: detected.")]
_SkipBad = Annotated[
    bool, Option("--skip-bad", help="Go on without the records and files that cannot be read, and list them.")
]
TagNames = Annotated[str | None, Option(help="The tags that integer tags stand for, in order: `O,B-PER,I-PER`.")]
OutputFormat = Annotated[
    str | None, Option(help=f"The output's format: {', '.join(FORMATS)}. Default: by the output's extension.")
]
LabelConfig = Annotated[
    Path | None, Option(metavar="FILE", help="Also write a labelling config for Label Studio to this file.")
]
StudioNames = Annotated[
    str | None,
    Option(
        metavar="FROM_NAME,TO_NAME,DATA_KEY",
        help="The names of a Label Studio project's Labels tag, Text tag and data key. Default: `label,text,text`.",
    ),
]

Rename = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="Rename a type. Types that get one name are merged. Repeatable.")
]
Drop = Annotated[list[str] | None, Option(metavar="TYPE", help="Leave out the entities of a type. Repeatable.")]
Rules = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="A file of phrases and regular expressions that mark entities. Repeatable."),
]
Threshold = Annotated[
    list[str] | None,
    Option(
        metavar="[TYPE=]NUMBER",
        help="The lowest score to keep: `0.4` for all types, or `PER=0.4` for one. Repeatable. Default: the model's.",
    ),
]
Nested = Annotated[bool, Option("--nested", help="Also keep entities that lie inside another entity.")]

Recipe = Annotated[str | None, Option(help="The preset of training settings: `fast` (the default) or `paper`.")]
Backbone = Annotated[
    str | None, Option(help="The pretrained encoder, as a Hugging Face name or a folder. Default: the method's own.")
]
Language = Annotated[
    str | None, Option(help="Use the default encoders for `english`, or the `multilingual` ones. Default: detected.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting (docs/reference/parameters.md). Repeatable."),
]
Seed = Annotated[int, Option(help="The random seed. The same seed gives the same result on the same machine.")]
Device = Annotated[str | None, Option(help="Where to compute: cpu, mps, cuda or cuda:N. Default: the fastest present.")]
Json = Annotated[bool, Option("--json", help="Print the full result as JSON instead of a table.")]


def tag_list(names: str | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(name.strip() for name in names.split(","))


def parse_thresholds(values: list[str] | None) -> Thresholds:
    """A bad value is a usage error, with exit status 2."""
    try:
        return Thresholds.parse(values)
    except ConfigError as error:
        raise BadParameter(str(error), param_hint="--threshold") from None


def _annotation_reading(
    tag_names: TagNames = None,
    input_format: _InputFormat = None,
    encoding: _Encoding = None,
    text_column: _TextColumn = None,
    skip_bad: _SkipBad = False,
) -> ReadOptions:
    return ReadOptions(
        tag_list(tag_names), format=input_format, encoding=encoding, text_column=text_column, skip_bad=skip_bad
    )


def _text_reading(
    lines: Annotated[bool, Option("--lines", help="Read plain text as one record a line, not one a file.")] = False,
    as_text: Annotated[bool, Option("--as-text", help="Read the input as plain text, whatever it looks like.")] = False,
    input_format: _InputFormat = None,
    encoding: _Encoding = None,
    text_column: _TextColumn = None,
    skip_bad: _SkipBad = False,
) -> ReadOptions:
    shared = _annotation_reading(None, input_format, encoding, text_column, skip_bad)
    return replace(shared, lines=lines, annotated=False, as_text=as_text)


class WriteOptions(NamedTuple):
    """Where and how a command writes its records."""

    output: Annotated[Path | None, Option("--output", "-o", help="The file to write. Default: standard output.")] = None
    to: OutputFormat = None
    label_config: LabelConfig = None
    label_studio_names: StudioNames = None


# Groups of options; see `with_option_groups`.
AnnotationReading = Annotated[ReadOptions, _annotation_reading]
TextReading = Annotated[ReadOptions, _text_reading]
Writing = Annotated[WriteOptions, WriteOptions]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a command take a group of options as one parameter, which Typer cannot do by itself.

    A parameter of the type `Annotated[T, make]` adds the parameters of `make` to the command's options, and gets the
    `T` that `make` returns for them.
    """
    own = signature(command).parameters
    extras = {name: getattr(parameter.annotation, "__metadata__", ()) for name, parameter in own.items()}
    groups = {name: make for name in own for make in extras[name] if callable(make)}
    parameters = [own[name] for name in own if name not in groups]
    parameters += (member for make in groups.values() for member in signature(make).parameters.values())

    @wraps(command)
    def run(**values: Any) -> None:
        for name, make in groups.items():
            values[name] = make(**{key: values.pop(key) for key in signature(make).parameters})
        try:
            command(**values)
        except FaultsError as error:
            if not any(isinstance(value, ReadOptions) for value in values.values()):
                raise
            raise InputError(f"{error}\nWith --skip-bad, fffner goes on without what it cannot read.") from None

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
