"""How commands write records and models, and the flags that say where."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

import typer

from fffner.cli.options import output_format
from fffner.errors import ConfigError, OutputError, printable
from fffner.formats import Notes, write
from fffner.formats.reading import files_read
from fffner.formats.writers import tools as label_studio
from fffner.records import Record
from fffner.storage.destinations import claimed_checkpoints, output_file
from fffner.storage.failures import writing_to
from fffner.storage.files import is_stream, real_path, remove, write_text
from fffner.storage.manifest import ANNOTATIONS, HEADS, MANIFEST, MODEL_FOLDERS, RULES

if TYPE_CHECKING:
    from rich.table import Table

    from fffner.model.model import Model


Inputs = Iterable[str | Path | None]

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


def show(result: "str | Table") -> None:
    """Print a result. The cells of a table must be printable already."""
    with writing_to("to standard output"):
        if isinstance(result, str):
            typer.echo(printable(result))
        else:
            from rich.console import Console

            Console().print(result)
        if sys.stdout:
            sys.stdout.flush()


@contextmanager
def file_output(output: Path | None, inputs: Inputs) -> Iterator[Path | None]:
    """Yield the name to write `output` under, or None for standard output. It takes its place if the block succeeds."""
    if output is None:
        yield None
        return
    if not is_stream(output):
        with writing_to(output):
            _protect_inputs(output, [output], inputs)
            _refuse_model_files(output)
    with output_file(output) as temporary:
        yield temporary


@contextmanager
def model_output(output: Path, force: bool, inputs: Inputs) -> Iterator[tuple[Path, Callable[["Model"], None]]]:
    """Yield the folder for checkpoints, and the function that saves the model. No other training gets `output`."""
    from fffner.model.destination import ModelDestination

    destination = ModelDestination(output, force)
    _protect_inputs(output, [output / name for name in destination.old_files], inputs)

    def save(model: "Model") -> None:
        from fffner.model.folder import save_model

        save_model(model, output, destination.check_again)

    # Beside the model, where the same command finds it again after a crash.
    checkpoints = real_path(output).parent / f".{real_path(output).name}.checkpoint"
    with claimed_checkpoints(checkpoints, output):
        yield checkpoints, save
        remove(checkpoints)


def is_model(folder: Path) -> bool:
    """A manifest alone does not tell: other programs use that name too."""
    return (folder / MANIFEST).is_file() and any((folder / name).is_file() for name in (HEADS, RULES))


def _protect_inputs(output: Path, replaced: Collection[Path], inputs: Inputs) -> None:
    """Refuse to replace a file that is an input under any name, or that lies in an input folder."""
    present = [file for file in replaced if file.exists()]
    identities = {(found.st_dev, found.st_ino) for found in map(Path.stat, present)}
    for source in map(str, filter(None, inputs)) if present else ():
        inside = source != "-" and any(real_path(file).is_relative_to(real_path(Path(source))) for file in present)
        if inside or any((found.st_dev, found.st_ino) in identities for found in files_read(source)):
            name = "standard input" if source == "-" else source
            raise OutputError(
                f"Writing {output} would replace a file of {name}, which is also the input. Choose another name."
            )


def _refuse_model_files(output: Path) -> None:
    """A result must not take the place of a model's file, nor stand among those that it loads."""
    target = real_path(output)
    for folder in target.parents[:2]:
        name = target.relative_to(folder).parts[0]
        if name in (MANIFEST, HEADS, RULES, ANNOTATIONS, *MODEL_FOLDERS) and is_model(folder):
            raise OutputError(f"{output} would be a part of the model {folder}. Choose another name.")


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
