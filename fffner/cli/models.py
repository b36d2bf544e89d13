"""`fffner train`, `predict` and `evaluate`."""

import json
import logging
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated

import typer

import fffner
from fffner.cli import options
from fffner.cli.outputs import file_output, model_output, show
from fffner.errors import InputError, printable
from fffner.formats import ReadOptions, logged_notes, read_annotations, write
from fffner.formats.reading import read_with_pauses
from fffner.methods import METHODS
from fffner.progress import counted

logger = logging.getLogger(__name__)


def train(
    source: options.AnnotatedInput,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model folder to write.")],
    method: Annotated[str, typer.Option(help=", ".join(METHODS))] = "fff",
    recipe: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    held_out: Annotated[str | None, typer.Option(help="Annotations to measure the model on, for its card.")] = None,
    label_name: Annotated[
        list[str] | None, typer.Option(metavar="TYPE=NAME", help="A readable name for a type: PER=person")
    ] = None,
    tag_names: options.TagNames = None,
    seed: int = 0,
    device: options.DeviceName = None,
    force: options.Force = False,
) -> None:
    """Train a model on annotated sentences or documents. After a crash, the same command resumes."""
    from fffner.config.sources import parse_assignments

    if malformed := [pair for pair in label_name or () if "=" not in pair]:
        raise typer.BadParameter(f"expected TYPE=NAME, found '{printable(malformed[0])}'", param_hint="--label-name")
    with model_output(output, force, [source, held_out, backbone]) as (checkpoints, save):
        model = fffner.train(
            source,
            method=method,
            recipe=recipe,
            backbone=backbone,
            settings=parse_assignments(assignments or ()),
            held_out=held_out,
            tag_names=options.tag_list(tag_names),
            label_names=dict(pair.split("=", 1) for pair in label_name or ()),
            seed=seed,
            device=device,
            checkpoints=checkpoints,
        )
        save(model._trained)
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
    threshold: options.Threshold = None,
    nested: options.Nested = False,
    device: options.DeviceName = None,
) -> None:
    """Find entities in raw text of any length."""
    if missing := [source for source in sources if source != "-" and not Path(source).exists()]:
        raise InputError(
            f"{missing[0][:200]} does not exist. To pass text itself: echo 'TEXT' | fffner predict MODEL -"
        )
    several = len(sources) > 1 or Path(sources[0]).is_dir()
    to = options.output_format(to, output)
    reading = ReadOptions(lines=lines, annotated=False, as_text=as_text)
    with logged_notes() as notes, file_output(output, [*sources, model]) as path:
        loaded = fffner.load(model, device=device)
        items = (item for source in sources for item in read_with_pauses(source, reading, notes))
        # A pause in the input ends a batch, so that the lines so far are answered before the next is awaited.
        bursts = (filter(None, burst) for paused, burst in groupby(items, lambda item: item is None) if not paused)
        predicted = chain.from_iterable(loaded.predict_many(b, threshold=threshold, nested=nested) for b in bursts)
        # A bar would garble results that go to the same terminal.
        shown = counted("Predicting", predicted, None) if output else predicted
        write(shown, to, path, notes, sources=several, unbuffered=lines and "-" in sources)


def evaluate(
    model: options.ModelFolder,
    gold: Annotated[str, typer.Argument(metavar="GOLD", help="A file or folder of annotations.")],
    as_json: options.Json = False,
    html: Annotated[Path | None, typer.Option(help="Also write an HTML report of the errors to this file.")] = None,
    threshold: options.Threshold = None,
    nested: options.Nested = False,
    tag_names: options.TagNames = None,
    device: options.DeviceName = None,
) -> None:
    """Measure a model on annotations that it was not trained on."""
    from fffner.backbones.device import Device
    from fffner.evaluation import measure
    from fffner.model.decoding import resolve
    from fffner.model.folder import load_model
    from fffner.model.scoring import score_records
    from fffner.reporting import metrics_table, write_error_report

    with file_output(html, [gold, model]) as page:
        records = read_annotations(gold, options.tag_list(tag_names))
        method = load_model(model, Device.choose(device)).method
        if unknown := sorted({entity.label for record in records for entity in record.entities} - set(method.labels)):
            logger.warning("The model was not trained on %s; those entities count as missed.", ", ".join(unknown))
        scored = counted("Predicting", score_records(method, records), len(records))
        candidates = [record.entities for record in scored]
        floor = method.threshold if threshold is None else threshold
        predicted = [resolve(entities, floor, nested=nested) for entities in candidates]
        metrics = measure(records, predicted, candidates=candidates if method.judges_spans else None)
        for event, count in method.counts.items():
            logger.info("%s: %d", event.capitalize(), count)
        if page:
            write_error_report(page, records, predicted, metrics, title=f"{model.resolve().name} on {Path(gold).name}")
    show(json.dumps(metrics.to_dict(), indent=2) if as_json else metrics_table(metrics))
