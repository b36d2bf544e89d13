"""The flags of the commands that write records, and the one way in which they write them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import typer

from fffner.cli.options import output_format
from fffner.cli.outputs import file_output
from fffner.errors import ConfigError, OutputError
from fffner.formats import Notes, write
from fffner.formats.writers import label_studio
from fffner.records import Record
from fffner.storage.files import real_path, write_text

LabelConfig = Annotated[
    Path | None, typer.Option("--label-config", metavar="FILE", help="Also write Label Studio's labelling config.")
]
StudioNames = Annotated[
    str | None,
    typer.Option(
        "--label-studio-names",
        metavar="FROM_NAME,TO_NAME,DATA_KEY",
        help="The names of a Label Studio project's Labels tag, Text tag and data key. Default: label,text,text.",
    ),
]


@dataclass(frozen=True)
class WriteOptions:
    """Where and how a command writes its records."""

    to: str
    output: Path | None
    label_config: Path | None
    studio_names: label_studio.StudioNames

    @classmethod
    def from_flags(
        cls,
        to: str | None,
        output: Path | None,
        label_config: Path | None,
        studio_names: str | None,
        default: str = "jsonl",
    ) -> Self:
        """Either of Label Studio's flags makes its tasks the default format."""
        for_studio = label_config is not None or studio_names is not None
        to = output_format(to, output, "label-studio" if for_studio else default)
        if for_studio and to != "label-studio":
            raise ConfigError(f"--label-config and --label-studio-names need --to label-studio; the format is {to}.")
        if output and label_config and real_path(output) == real_path(label_config):
            raise OutputError(f"The tasks and the labelling config cannot both be written to {output}.")
        names = label_studio.STOCK_NAMES if studio_names is None else label_studio.StudioNames.parse(studio_names)
        return cls(to, output, label_config, names)


@dataclass(frozen=True)
class RecordOutput:
    """A command's checked destinations, under the temporary names that they are written to."""

    options: WriteOptions
    path: Path | None
    config_path: Path | None

    def write(
        self,
        records: Iterable[Record],
        notes: Notes,
        *,
        labels: Iterable[str] = (),
        sources: bool = False,
        unbuffered: bool = False,
    ) -> None:
        """The labelling config offers `labels`, such as a model's, and every type in the records."""
        types, options = set(labels), self.options

        def noting_types() -> Iterator[Record]:
            for record in records:
                types.update(entity.label for entity in record.entities)
                yield record

        write(
            noting_types(),
            options.to,
            self.path,
            notes,
            sources=sources,
            unbuffered=unbuffered,
            studio_names=options.studio_names,
            suffix=options.output.suffix if options.output else None,  # the target of a link can have another
        )
        if self.config_path:
            write_text(self.config_path, label_studio.labelling_config(types, options.studio_names))
            if not types:
                notes.warn(
                    f"No type is known yet, so {options.label_config} offers only {label_studio.EXAMPLE_TYPE}. "
                    "Put a <Label> for each of your types in its place."
                )


@contextmanager
def record_output(options: WriteOptions, inputs: Sequence[str | Path | None]) -> Iterator[RecordOutput]:
    """Enter this before the work. The files take their places if the block succeeds, and never those of `inputs`."""
    with file_output(options.label_config, inputs) as config_path, file_output(options.output, inputs) as path:
        yield RecordOutput(options, path, config_path)
