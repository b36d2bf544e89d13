"""`fffner check` and `fffner convert`."""

import json
from collections.abc import Iterator

from fffner.cli import options, output_options
from fffner.cli.output_options import WriteOptions, record_output
from fffner.cli.outputs import show
from fffner.errors import printable
from fffner.formats import Notes, ReadOptions, logged_notes, read, read_annotations
from fffner.formats.corrections import corrected
from fffner.formats.spool import Spool
from fffner.records import Record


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

    from fffner.validation.annotations import check as check_annotations
    from fffner.validation.vocabulary import tokenizer_to_check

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
