"""The commands that make and change models: `train`, `distill`, `edit` and `export`."""

import logging
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

import fffner
from fffner.cli import options
from fffner.cli.outputs import model_output
from fffner.config.base import parse_assignments
from fffner.config.labels import Relabelling, parse_renames
from fffner.errors import ConfigError, printable
from fffner.formats import ReadOptions, logged_notes, read, read_annotations
from fffner.methods import METHODS

logger = logging.getLogger(__name__)

_Output = Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The folder to write the new model to.")]
_Copy = Annotated[
    Path | None, Option("--output", "-o", metavar="COPY", help="Write a copy to this folder, and leave MODEL as it is.")
]
_Force = Annotated[bool, Option("--force", help="Replace a model that is in the output folder already.")]
_KeepAnnotations = Annotated[
    bool, Option("--keep-annotations", help="Store the annotated text in the model, and not only hashes of it.")
]


def train(
    output: _Output,
    reading: options.AnnotationReading,
    source: Annotated[
        str | None, Argument(metavar="INPUT", help="A file or folder of annotations, or `-` for standard input.")
    ] = None,
    unlabelled: Annotated[
        str | None, Option(metavar="TEXTS", help="A file or folder of unlabelled text to learn from too, or `-`.")
    ] = None,
    rules: options.Rules = None,
    rename: options.Rename = None,
    drop: options.Drop = None,
    method: Annotated[str, Option(help=f"The method to train: {', '.join(METHODS)}.")] = "fff",
    recipe: options.Recipe = None,
    language: options.Language = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    held_out: Annotated[str | None, Option(help="Annotations to measure the finished model on, for its card.")] = None,
    label_name: Annotated[
        list[str] | None, Option(metavar="TYPE=NAME", help="A readable name for a type: `PER=person`. Repeatable.")
    ] = None,
    keep_annotations: _KeepAnnotations = False,
    seed: options.Seed = 0,
    device: options.Device = None,
    force: _Force = False,
) -> None:
    """Train a model on annotated sentences or documents.

    Label every entity in each text, because an unlabelled one is learned as no entity. After a crash, the same command
    resumes from its checkpoint. With `--rules` and no INPUT, it makes a model of rules alone. The options that
    describe the input also apply to `--held-out`.

    Examples:

        fffner train annotations.jsonl -o model

        fffner train annotations.jsonl -o quick-model --method probe
    """
    if malformed := [pair for pair in label_name or () if "=" not in pair]:
        raise BadParameter(f"expected TYPE=NAME, found '{printable(malformed[0])}'", param_hint="--label-name")
    if source is None and not rules:
        raise BadParameter("give annotations, or --rules FILE for a model of rules alone", param_hint="INPUT")
    if source == unlabelled == "-":
        raise BadParameter("standard input can be read only once", param_hint="--unlabelled")
    with model_output(output, force, [source, unlabelled, held_out, backbone, *(rules or ())]) as (checkpoints, save):
        model = fffner.train(
            source,
            unlabelled=unlabelled,
            rules=rules,
            rename=parse_renames(rename),
            drop=drop,
            method=method,
            recipe=recipe,
            language=language,
            backbone=backbone,
            settings=parse_assignments(assignments or ()),
            held_out=held_out,
            tag_names=reading.tag_names,
            input_format=reading.format,
            encoding=reading.encoding,
            text_column=reading.text_column,
            skip_bad=reading.skip_bad,
            label_names=dict(pair.split("=", 1) for pair in label_name or ()),
            keep_annotations=keep_annotations,
            seed=seed,
            device=device,
            checkpoints=checkpoints,
        )
        save(model)
    logger.info("Saved the model to %s. It finds %s.", output, ", ".join(model.labels))


def distill(
    model: options.ModelFolder,
    source: Annotated[str, Argument(metavar="UNLABELLED", help="A file or folder of text, or `-` for standard input.")],
    output: _Output,
    reading: options.TextReading,
    backbone: Annotated[str | None, Option(help="The student's encoder. Default: a MiniLM for the language.")] = None,
    language: options.Language = None,
    sentences: Annotated[int | None, Option(min=1, help="The most sentences that MODEL labels. Default: 8000.")] = None,
    gold: Annotated[
        str | None, Option("--annotations", "--gold", help="Annotations to learn from too. Default: any in MODEL.")
    ] = None,
    keep_annotations: _KeepAnnotations = False,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    force: _Force = False,
) -> None:
    """Train a small, fast student of a model.

    MODEL labels the text, and a tagger that reads each sentence in one pass learns from those labels. The options that
    describe the input apply only to UNLABELLED.

    Example:

        fffner distill model documents/ --annotations train.jsonl -o student
    """
    from fffner.training import distillation
    from fffner.training.fitting import with_flags

    with logged_notes() as notes, model_output(output, force, [model, source, gold, backbone]) as (checkpoints, save):
        teacher = fffner.load(model, device=device)
        given = read_annotations(gold, options=ReadOptions(skip_bad=reading.skip_bad)) if gold else None
        annotations = teacher.gold() if given is None else teacher.with_present_names(given)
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


def edit(
    model: options.ModelFolder,
    output: _Copy = None,
    rename: options.Rename = None,
    drop: options.Drop = None,
    threshold: options.Threshold = None,
    rules: options.Rules = None,
    no_annotations: Annotated[
        bool, Option("--no-annotations", help="Remove the training text, if the model stores it, and its hashes.")
    ] = False,
    force: _Force = False,
) -> None:
    """Change a model's types, thresholds or rules.

    Nothing is trained. The model is changed in place, unless `-o` names a copy. `--threshold` uses the names after
    `--rename`, and `--rules` replaces all of the model's rules.

    Example:

        fffner edit model --rename PER=PERSON --threshold PERSON=0.4
    """
    from fffner.labellers.rule_files import read_rules
    from fffner.model.changes import Changes
    from fffner.model.editing import edit_copy, edit_in_place

    relabelling, thresholds = Relabelling.parse(rename, drop), options.parse_thresholds(threshold)
    changes = Changes(relabelling, thresholds, read_rules(rules) if rules else None, annotations=not no_annotations)
    if not (output or changes.affect_predictions or no_annotations):
        flags = "--rename, --drop, --threshold, --rules or --no-annotations"
        raise ConfigError(f"There is nothing to change. Pass {flags}.")
    manifest = edit_copy(model, changes, output, overwrite=force) if output else edit_in_place(model, changes)
    logger.info("Saved the model to %s. It finds %s.", output or model, ", ".join(manifest.found_labels))


def export(
    model: options.ModelFolder,
    output: _Copy = None,
    precision: Annotated[
        Literal["int8", "float32", "none"] | None,
        Option(help="The graphs' number type; `none` removes them. Default: int8, or with `-o` that of MODEL's own."),
    ] = None,
    force: _Force = False,
) -> None:
    """Export a model to ONNX, to predict faster on a CPU.

    It adds ONNX graphs to the model's folder, which only a CPU uses. With `-o` it writes a copy for fffner-runtime
    instead. That copy predicts without torch, and holds no annotations.

    Example:

        fffner export model -o small-model
    """
    from fffner.model.export import export_copy, export_model

    if output:
        if precision == "none":
            raise BadParameter("a copy runs on its graphs alone, so it cannot be none", param_hint="--precision")
        manifest = export_copy(model, output, precision, overwrite=force)
        graphs = f", in {manifest.exported}" if manifest.exported else ""
        logger.info("Saved the export to %s%s. It needs no torch, and holds no annotations.", output, graphs)
        return
    from fffner.encoders.device import Device  # it needs torch, which a copy of an export does not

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
