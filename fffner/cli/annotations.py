"""The commands for annotations: `check`, `convert`, `assess` and `suggest`."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fffner.cli import options
from fffner.cli import outputs as output_options
from fffner.cli.options import RuleFiles
from fffner.cli.outputs import WriteOptions, file_output, is_model, record_output, show
from fffner.errors import ConfigError, InputError, ModelError, OutputError, printable
from fffner.formats import Notes, ReadOptions, logged_notes, read, read_annotations
from fffner.formats.corrections import corrected
from fffner.formats.parsing.source import Spool
from fffner.records import Record
from fffner.storage.destinations import hub_address
from fffner.storage.files import real_path
from fffner.storage.manifest import MANIFEST

if TYPE_CHECKING:
    from fffner.model.model import Model


_SHOWN_SUSPECTS = 10

logger = logging.getLogger(__name__)


def check(
    source: options.AnnotatedInput,
    language: options.Language = None,
    backbone: options.Backbone = None,
    tag_names: options.TagNames = None,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    as_json: options.Json = False,
) -> None:
    """Count the annotations, and say what will hurt training."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from fffner.annotation.checking import check_annotations, tokenizer_to_check

    notes = Notes()
    records = read_annotations(source, None, _reading(tag_names, input_format, encoding, text_column), notes)
    tokenizer = tokenizer_to_check(backbone, language, records, notes)
    findings = check_annotations(records, tokenizer=tokenizer, notes=notes.messages())
    if as_json:
        show(json.dumps(findings.to_dict(), indent=2))
        return
    warnings = findings.warnings
    numbers = (Column(title, justify="right") for title in ("Entities", "Records"))
    table = Table(Column("Type", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    for label, count in findings.counts.items():
        table.add_row(Text(printable(label)), str(count.entities), str(count.records))
    show(f"{findings.records} records.")
    show(table)
    show(findings.reach.summary)
    show("\n".join(f"- {warning}" for warning in warnings) or "No problem found.")
    if len(warnings) < len(findings.findings):
        show(f"--json lists all {len(findings.findings):,} findings, with their offsets.")


def convert(
    source: options.AnnotatedInput,
    to: options.Format = None,
    output: options.OutputFile = None,
    renames: options.Renames = None,
    drops: options.Drops = None,
    tag_names: options.TagNames = None,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    label_config: output_options.LabelConfig = None,
    studio_names: output_options.StudioNames = None,
) -> None:
    """Write annotations in another format."""
    writing = WriteOptions.from_flags(to, output, label_config, studio_names)
    with logged_notes() as notes, record_output(writing, [source]) as destination, Spool() as spool:
        # The last record may correct the first.
        for record in read(source, _reading(tag_names, input_format, encoding, text_column), notes):
            spool.append(record)
        records: Iterator[Record] = filter(None, corrected(spool, notes))
        if renames or drops:
            from fffner.config.relabelling import Relabelling  # pydantic is slow to import

            records = Relabelling.parse(renames, drops).apply(records)
        destination.write(records, notes)


def _reading(
    tag_names: str | None, input_format: str | None, encoding: str | None, text_column: str | None
) -> ReadOptions:
    return ReadOptions(options.tag_list(tag_names), format=input_format, encoding=encoding, text_column=text_column)


def assess(
    source: options.AnnotatedInput,
    as_json: options.Json = False,
    html: Annotated[Path | None, typer.Option(help="Also write a page with the curve and the suspect labels.")] = None,
    tasks: Annotated[
        Path | None, typer.Option(help="Also write the records with suspect labels, as tasks to correct.")
    ] = None,
    to: Annotated[str | None, typer.Option(help="The tasks' format. Default: by extension, else label-studio.")] = None,
    studio_names: output_options.StudioNames = None,
    rules: RuleFiles = None,
    renames: options.Renames = None,
    drops: options.Drops = None,
    method: Annotated[str, typer.Option(help="Any other takes about seven times its training time.")] = "probe",
    recipe: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    language: options.Language = None,
    backbone: options.Backbone = None,
    assignments: options.Assignments = None,
    tag_names: options.TagNames = None,
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    text_column: options.TextColumn = None,
    seed: int = 0,
    device: options.DeviceName = None,
) -> None:
    """Say how good a model of these annotations would be, and which labels look wrong. It needs no test set."""
    from fffner.config.base import parse_assignments
    from fffner.config.relabelling import Relabelling
    from fffner.labellers.rule_files import read_rules
    from fffner.training.fitting import with_flags

    if tasks is None and (to or studio_names):
        raise ConfigError("--to and --label-studio-names describe the tasks, so they need --tasks FILE.")
    if html and tasks and real_path(html) == real_path(tasks):
        raise OutputError(f"The page and the tasks cannot both be written to {html}.")
    writing = WriteOptions.from_flags(to, tasks, None, studio_names, "label-studio")
    reading = ReadOptions(format=input_format, encoding=encoding, text_column=text_column)
    inputs = [source, backbone, *(rules or ())]
    with logged_notes() as notes, file_output(html, inputs) as page, record_output(writing, inputs) as destination:
        annotations = read_annotations(source, options.tag_list(tag_names), reading)
        # These take seconds to import, so a bad input is reported first.
        from fffner.annotation.assessing import assess_annotations
        from fffner.annotation.suspects import correction_tasks
        from fffner.reporting.assessment import assessment_table, suspect_line, write_assessment_page

        relabelling = Relabelling.parse(renames, drops)
        records, found = assess_annotations(
            annotations,
            rules=read_rules(rules or ()),
            relabelling=relabelling,
            method=method,
            backbone=backbone,
            settings=with_flags(parse_assignments(assignments or ()), recipe, language),
            seed=seed,
            device=device,
        )
        if page:
            name = "standard input" if source == "-" else Path(source).resolve().name
            write_assessment_page(page, found, records, title=f"Assessment of {name}")
        if tasks:
            destination.write(correction_tasks(annotations, found.suspects, relabelling), notes)
    if as_json:
        show(json.dumps(found.model_dump(mode="json"), indent=2))
        return
    show(assessment_table(found))
    show("\n".join(found.summary))
    if found.suspects:
        show(f"\nThe most suspect labels, of {len(found.suspects):,}. --html shows them all in their text.")
        show("\n".join(suspect_line(suspect, records) for suspect in found.suspects[:_SHOWN_SUSPECTS]))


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
    from fffner.annotation import suggesting as suggestion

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
        picked = suggestion.pick_texts(
            model, text, excluded, count=count, pool=sentences, seed=seed, documents=documents
        )
        destination.write(picked, notes, labels=model.labels if model else ())


def _load(folder: Path, device: str | None) -> "Model":
    if not hub_address(folder) and not (folder / MANIFEST).is_file():
        problem = f"is not an fffner model: it has no {MANIFEST}" if folder.exists() else "does not exist"
        raise ModelError(f"{folder} {problem}. Of several paths the first is the model, unless you add --no-model.")
    from fffner.encoders.device import Device
    from fffner.model.folder import load_model

    return load_model(folder, Device.choose(device))


def _refuse_models(sources: list[str]) -> None:
    """Without this, a model's card would be read as text."""
    for source in sources:
        if is_model(Path(source)):
            raise InputError(f"{source} is a model, not text. Name both: fffner suggest MODEL UNLABELLED")
