"""`fffner evaluate`."""

import json
import logging
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from fffner.cli import options
from fffner.cli.options import ThresholdFlags, parse_thresholds
from fffner.cli.outputs import file_output, show
from fffner.formats import ReadOptions, read_annotations

logger = logging.getLogger(__name__)


def evaluate(
    model: options.ModelFolder,
    gold: Annotated[str, typer.Argument(metavar="GOLD", help="A file or folder of annotations.")],
    as_json: options.Json = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page with the curves and the errors.")] = None,
    threshold: ThresholdFlags = None,
    pick_thresholds: Annotated[
        str | None, typer.Option(metavar="GOAL", help="Pick a threshold for each type, for f1 or for precision=90.")
    ] = None,
    annotations: Annotated[
        str | None, typer.Option(help="What the model was trained on, to compare GOLD with. Default: its hashes.")
    ] = None,
    nested: options.Nested = False,
    tag_names: options.TagNames = None,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    device: options.DeviceName = None,
) -> None:
    """Measure a model on annotations that it was not trained on."""
    from fffner.encoders.device import Device
    from fffner.evaluation.curves import Goal
    from fffner.model.evaluating import evaluate_model
    from fffner.model.folder import load_model
    from fffner.reporting.error_report import write_error_report
    from fffner.reporting.terminal import metrics_table, picked_table

    thresholds, goal = parse_thresholds(threshold), None if pick_thresholds is None else Goal.parse(pick_thresholds)
    reading = ReadOptions(format=input_format, encoding=encoding, text_column=text_column)
    with file_output(html, [gold, model, annotations]) as page:
        records = read_annotations(gold, options.tag_list(tag_names), reading)
        trained_on = read_annotations(annotations, options.tag_list(tag_names), reading) if annotations else ()
        loaded = load_model(model, Device.choose(device))
        result = evaluate_model(loaded, records, threshold=thresholds, nested=nested, goal=goal, annotations=trained_on)
        for event, count in loaded.method.counts.items() if loaded.method else ():
            logger.info("%s: %d", event.capitalize(), count)
        if page:
            write_error_report(page, result, title=f"{model.resolve().name} on {Path(gold).name}")
    if as_json:
        show(json.dumps(result.to_dict(), indent=2))
        return
    show(metrics_table(result.metrics))
    show(result.calibration.verdict)
    show(result.reach.summary)
    if picked := result.picked:
        show(f"\nThresholds for {picked.goal}:")
        show(picked_table(picked))
        show("\n".join(picked.notes))
        if picked.thresholds:
            show(f"To store them: {_edit_command(model, picked.thresholds)}")


def _edit_command(model: Path, thresholds: Mapping[str, float]) -> str:
    flags = [part for label, threshold in thresholds.items() for part in ("--threshold", f"{label}={threshold:g}")]
    return shlex.join(["fffner", "edit", str(model), *flags])
