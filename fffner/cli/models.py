"""`fffner train` and `fffner predict`."""

import logging
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated

import typer

import fffner
from fffner.cli import options, output_options
from fffner.cli.model_options import RuleFiles, ThresholdFlags, parse_thresholds
from fffner.cli.outputs import model_output
from fffner.config.relabelling import parse_renames
from fffner.errors import InputError, printable
from fffner.formats import ReadOptions, logged_notes
from fffner.formats.reading import read_with_pauses
from fffner.methods import METHODS
from fffner.progress import counted

logger = logging.getLogger(__name__)

KeepAnnotations = Annotated[bool, typer.Option("--keep-annotations", help="Store the annotated text in the model.")]


def train(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder to write.")],
    source: Annotated[
        str | None,
        typer.Argument(metavar="[INPUT]", help="A file or folder of annotations, or -. Without it, --rules alone."),
    ] = None,
    unlabelled: Annotated[
        str | None, typer.Option(metavar="TEXTS", help="A file or folder of text to learn from too, or -.")
    ] = None,
    rules: RuleFiles = None,
    renames: options.Renames = None,
    drops: options.Drops = None,
    method: Annotated[str, typer.Option(help=", ".join(METHODS))] = "fff",
    recipe: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    language: options.Language = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    held_out: Annotated[str | None, typer.Option(help="Annotations to measure the model on, for its card.")] = None,
    label_name: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=NAME", help="A readable name for a type: PER=person")
    ] = None,
    keep_annotations: KeepAnnotations = False,
    tag_names: options.TagNames = None,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    seed: int = 0,
    device: options.DeviceName = None,
    force: options.Force = False,
) -> None:
    """Train a model on annotated sentences or documents. After a crash, the same command resumes."""
    from fffner.config.sources import parse_assignments

    if malformed := [pair for pair in label_name or () if "=" not in pair]:
        raise typer.BadParameter(f"expected TYPE=NAME, found '{printable(malformed[0])}'", param_hint="--label-name")
    if source is None and not rules:
        raise typer.BadParameter("give annotations, or --rules FILE for a model of rules alone", param_hint="INPUT")
    if source == unlabelled == "-":
        raise typer.BadParameter("standard input can be read only once", param_hint="--unlabelled")
    with model_output(output, force, [source, unlabelled, held_out, backbone, *(rules or ())]) as (checkpoints, save):
        model = fffner.train(
            source,
            unlabelled=unlabelled,
            rules=rules,
            rename=parse_renames(renames),
            drop=drops,
            method=method,
            recipe=recipe,
            language=language,
            backbone=backbone,
            settings=parse_assignments(assignments or ()),
            held_out=held_out,
            tag_names=options.tag_list(tag_names),
            input_format=input_format,
            encoding=encoding,
            text_column=text_column,
            label_names=dict(pair.split("=", 1) for pair in label_name or ()),
            keep_annotations=keep_annotations,
            seed=seed,
            device=device,
            checkpoints=checkpoints,
        )
        save(model._recogniser)
    logger.info("Saved the model to %s. It finds %s.", output, ", ".join(model.labels))


def predict(
    model: options.ModelFolder,
    sources: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files or folders of text, or - for standard input.")
    ],
    output: options.OutputFile = None,
    to: options.Format = None,
    lines: options.Lines = False,
    as_text: options.AsText = False,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    label_config: output_options.LabelConfig = None,
    studio_names: output_options.StudioNames = None,
    threshold: ThresholdFlags = None,
    nested: options.Nested = False,
    device: options.DeviceName = None,
) -> None:
    """Find entities in raw text of any length."""
    if missing := [source for source in sources if source != "-" and not Path(source).exists()]:
        raise InputError(
            f"{missing[0][:200]} does not exist. To pass text itself: echo 'TEXT' | fffner predict MODEL -"
        )
    several = len(sources) > 1 or Path(sources[0]).is_dir()
    thresholds = parse_thresholds(threshold)
    writing = output_options.WriteOptions.from_flags(to, output, label_config, studio_names)
    reading = ReadOptions(
        lines=lines, annotated=False, as_text=as_text, format=input_format, encoding=encoding, text_column=text_column
    )
    with logged_notes() as notes, output_options.record_output(writing, [*sources, model]) as destination:
        loaded = fffner.load(model, device=device)
        thresholds.for_types(loaded.labels)  # an unknown type is an error before anything is written
        items = (item for source in sources for item in read_with_pauses(source, reading, notes))
        # A pause in the input ends a batch, so that the lines so far are answered before the next is awaited.
        bursts = (filter(None, burst) for paused, burst in groupby(items, lambda item: item is None) if not paused)
        predicted = chain.from_iterable(loaded.predict_many(b, threshold=thresholds, nested=nested) for b in bursts)
        # A bar would garble results that go to the same terminal.
        shown = counted("Predicting", predicted, None) if output else predicted
        destination.write(shown, notes, labels=loaded.labels, sources=several, unbuffered=lines and "-" in sources)
