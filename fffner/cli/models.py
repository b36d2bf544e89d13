"""The commands that make and change models, and `predict`."""

import logging
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated, Literal

import typer

import fffner
from fffner.cli import options
from fffner.cli import outputs as output_options
from fffner.cli.options import RuleFiles, ThresholdFlags, parse_thresholds
from fffner.cli.outputs import model_output
from fffner.config.relabelling import Relabelling, parse_renames
from fffner.errors import ConfigError, InputError, printable
from fffner.formats import ReadOptions, logged_notes, read, read_annotations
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
    from fffner.config.base import parse_assignments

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
        save(model)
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


def distill(
    model: options.ModelFolder,
    source: Annotated[str, typer.Argument(metavar="UNLABELLED", help="A file or folder of text, or -.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="STUDENT", help="The model folder to write.")],
    backbone: Annotated[str | None, typer.Option(help="The student's. Default: a MiniLM for the language.")] = None,
    language: options.Language = None,
    sentences: Annotated[int | None, typer.Option(min=1, help="The most sentences to label. Default: 8000.")] = None,
    gold: Annotated[
        str | None,
        typer.Option("--annotations", "--gold", help="Annotations to learn from too. Default: any that MODEL keeps."),
    ] = None,
    keep_annotations: KeepAnnotations = False,
    assignments: options.Assignments = None,
    lines: options.Lines = False,
    as_text: options.AsText = False,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    seed: int = 0,
    device: options.DeviceName = None,
    force: options.Force = False,
) -> None:
    """Train a small one-pass student on text that the model labels."""
    from fffner.config.base import parse_assignments
    from fffner.encoders.device import Device
    from fffner.model.folder import load_model
    from fffner.training import distillation
    from fffner.training.fitting import with_flags

    reading = ReadOptions(
        lines=lines, annotated=False, as_text=as_text, format=input_format, encoding=encoding, text_column=text_column
    )
    with logged_notes() as notes, model_output(output, force, [model, source, gold, backbone]) as (checkpoints, save):
        teacher = load_model(model, Device.choose(device))
        annotations = teacher.with_present_names(read_annotations(gold)) if gold else teacher.gold()
        if not annotations:
            logger.warning("The student learns from the labels of %s alone. To add yours, pass --annotations.", model)
        student = distillation.distill(
            teacher,
            annotations,
            read(source, reading, notes),
            backbone=backbone,
            settings=with_flags(parse_assignments(assignments or ()), None, language),
            sentences=sentences,
            seed=seed,
            checkpoints=checkpoints,
            device=device,
            keep_annotations=keep_annotations,
        )
        save(student)
    logger.info("Saved the student to %s.", output)


def export(
    model: options.ModelFolder,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT", help="Write a copy for fffner-runtime, without annotations."),
    ] = None,
    precision: Annotated[
        Literal["int8", "float32", "none"] | None,
        typer.Option(help="none removes an export. Default: int8; with -o, that of the model's own export."),
    ] = None,
    force: options.Force = False,
) -> None:
    """Add ONNX graphs to a model, which a CPU then uses. With -o, write a copy that predicts without torch."""
    if output:
        from fffner.model.handover import export_copy

        if precision == "none":
            raise typer.BadParameter("a copy runs on its graphs alone, so it cannot be none", param_hint="--precision")
        manifest = export_copy(model, output, precision, overwrite=force)
        graphs = f", in {manifest.exported}" if manifest.exported else ""
        logger.info("Saved the export to %s%s. It needs no torch, and holds no annotations.", output, graphs)
        return
    from fffner.encoders.device import Device
    from fffner.model.folder import export_model

    default_device, precision = Device.choose().place.type, precision or "int8"
    export_model(model, None if precision == "none" else precision)
    logger.info("%s", describe_export(model, precision, default_device))


def describe_export(model: Path, precision: str, default_device: str) -> str:
    """What prediction runs on after an export. Only a CPU uses the graphs."""
    if precision == "none":
        return f"{model} now runs on torch."
    if default_device == "cpu":
        return f"{model} now runs on ONNX Runtime, in {precision}."
    return (
        f"{model} now has {precision} graphs, which only a CPU uses. This machine's default device is "
        f"{default_device}, where it still runs on torch; pass --device cpu to use them."
    )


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
    from fffner.labellers.rule_files import read_rules
    from fffner.model.changes import Changes
    from fffner.model.editing import edit_copy, edit_in_place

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
