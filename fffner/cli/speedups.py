"""`fffner distill` and `fffner export`: the two ways to make a model faster."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from fffner.cli import options
from fffner.cli.models import KeepAnnotations
from fffner.cli.outputs import model_output
from fffner.formats import ReadOptions, logged_notes, read, read_annotations

logger = logging.getLogger(__name__)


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
    from fffner.backbones.device import Device
    from fffner.config.sources import parse_assignments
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
    from fffner.backbones.device import Device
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
