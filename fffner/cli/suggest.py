"""`fffner suggest`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fffner.cli import options, output_options
from fffner.cli.output_options import WriteOptions, record_output
from fffner.cli.outputs import is_model
from fffner.errors import InputError, ModelError
from fffner.formats import ReadOptions, logged_notes, read
from fffner.storage.addresses import hub_address
from fffner.storage.model_files import MANIFEST

if TYPE_CHECKING:
    from fffner.model.recogniser import Recogniser

logger = logging.getLogger(__name__)


def suggest(
    paths: Annotated[
        list[str],
        typer.Argument(
            metavar="[MODEL] UNLABELLED...",
            help="A model, then files or folders of text, or - for standard input. A single path is the text.",
        ),
    ],
    output: options.OutputFile = None,
    to: Annotated[
        str | None, typer.Option("--to", help="Default: by the output's extension, else label-studio.")
    ] = None,
    no_model: Annotated[bool, typer.Option("--no-model", help="All of several paths are text.")] = False,
    count: Annotated[int, typer.Option(min=1, help="How many to pick.")] = 20,
    documents: Annotated[bool, typer.Option("--documents", help="Pick whole records, not sentences.")] = False,
    sentences: Annotated[int, typer.Option(min=1, help="The most to pick from; of more, a random choice.")] = 2000,
    exclude: Annotated[
        list[str] | None,
        typer.Option("--exclude", "--annotations", help="Texts never to pick, such as data/annotations. Repeatable."),
    ] = None,
    lines: options.Lines = False,
    as_text: options.AsText = False,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    label_config: output_options.LabelConfig = None,
    studio_names: output_options.StudioNames = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: options.DeviceName = None,
) -> None:
    """Pick what to annotate next, as Label Studio tasks: with a model its doubts, and without one a varied batch."""
    from fffner.training import suggestion

    folder, sources = (None, paths) if no_model or len(paths) == 1 else (Path(paths[0]), paths[1:])
    writing = WriteOptions.from_flags(to, output, label_config, studio_names, "label-studio")
    reading = ReadOptions(
        lines=lines, annotated=False, as_text=as_text, format=input_format, encoding=encoding, text_column=text_column
    )
    with logged_notes() as notes, record_output(writing, [*paths, *(exclude or ())]) as destination:
        if folder is None:
            _refuse_models(sources)
            logger.info("No model is given, so the picks are a varied first batch.")
        model = None if folder is None else _load(folder, device)
        excluded = (record for source in exclude or () for record in read(source, ReadOptions(annotated=False)))
        text = (record for source in sources for record in read(source, reading, notes))
        picked = suggestion.suggest(model, text, excluded, count=count, pool=sentences, seed=seed, documents=documents)
        destination.write(picked, notes, labels=model.labels if model else ())


def _load(folder: Path, device: str | None) -> "Recogniser":
    if not hub_address(folder) and not (folder / MANIFEST).is_file():
        problem = f"is not an fffner model: it has no {MANIFEST}" if folder.exists() else "does not exist"
        raise ModelError(f"{folder} {problem}. Of several paths the first is the model, unless you add --no-model.")
    from fffner.backbones.device import Device
    from fffner.model.folder import load_model

    return load_model(folder, Device.choose(device))


def _refuse_models(sources: list[str]) -> None:
    """Without this, a model's card would be read as text."""
    for source in sources:
        if is_model(Path(source)):
            raise InputError(f"{source} is a model, not text. Name both: fffner suggest MODEL UNLABELLED")
