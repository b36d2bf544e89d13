"""`fffner suggest`."""

from typing import Annotated

import typer

from fffner.cli import options
from fffner.cli.outputs import file_output
from fffner.formats import ReadOptions, logged_notes, read, write


def suggest(
    model: options.ModelFolder,
    sources: Annotated[
        list[str], typer.Argument(metavar="UNLABELLED...", help="Files or folders of text, or - for standard input.")
    ],
    output: options.OutputFile = None,
    to: Annotated[
        str | None, typer.Option("--to", help="Default: by the output's extension, else label-studio.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many sentences to pick.")] = 20,
    sentences: Annotated[int, typer.Option(min=1, help="The most to pick from; of more, a random choice.")] = 2000,
    exclude: Annotated[
        list[str] | None, typer.Option(help="Texts never to pick, such as data/annotations. Repeatable.")
    ] = None,
    lines: options.Lines = False,
    as_text: options.AsText = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: options.DeviceName = None,
) -> None:
    """Pick the sentences to annotate next, and write them as Label Studio tasks with the model's guesses."""
    from fffner.backbones.device import Device
    from fffner.model.folder import load_model
    from fffner.training import suggestion

    to = options.output_format(to, output, "label-studio")
    reading = ReadOptions(lines=lines, annotated=False, as_text=as_text)
    with logged_notes() as notes, file_output(output, [*sources, *(exclude or ()), model]) as path:
        method, _, annotations = load_model(model, Device.choose(device))
        excluded = (record for source in exclude or () for record in read(source, ReadOptions(annotated=False)))
        text = (record for source in sources for record in read(source, reading, notes))
        picked = suggestion.suggest(method, text, [*annotations, *excluded], count=count, pool=sentences, seed=seed)
        write(picked, to, path, notes)
