"""How commands write: to standard output, to a file, or to a model folder. Each is checked before the work."""

import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from fffner.errors import OutputError, printable
from fffner.formats.reading import files_read
from fffner.storage.destinations import claimed_checkpoints, output_file
from fffner.storage.failures import writing_to
from fffner.storage.files import is_stream, real_path, remove
from fffner.storage.model_files import ANNOTATIONS, HEADS, MANIFEST, MODEL_FOLDERS, RULES

if TYPE_CHECKING:
    from rich.table import Table

    from fffner.model.recogniser import Recogniser

Inputs = Iterable[str | Path | None]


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
def model_output(output: Path, force: bool, inputs: Inputs) -> Iterator[tuple[Path, Callable[["Recogniser"], None]]]:
    """Yield the folder for checkpoints, and the function that saves the model. No other training gets `output`."""
    from fffner.model.destination import ModelDestination

    destination = ModelDestination(output, force)
    _protect_inputs(output, [output / name for name in destination.old_files], inputs)

    def save(model: "Recogniser") -> None:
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
