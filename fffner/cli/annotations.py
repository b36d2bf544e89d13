"""`fffner check` and `fffner convert`."""

import json
from typing import Any

from fffner.cli import options
from fffner.cli.outputs import file_output, show
from fffner.errors import ModelError, printable
from fffner.formats import Notes, ReadOptions, logged_notes, read, write


def check(
    source: options.AnnotatedInput,
    backbone: options.Backbone = None,
    tag_names: options.TagNames = None,
    as_json: options.Json = False,
) -> None:
    """Count the annotations, and say what will hurt training."""
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    from fffner.validation.annotations import check as check_annotations

    notes = Notes()
    records = list(read(source, ReadOptions(tag_names=options.tag_list(tag_names)), notes))
    findings = check_annotations(records, tokenizer=_tokenizer(backbone, notes))
    warnings = [*notes.messages(), *findings.warnings]
    if as_json:
        show(json.dumps({**findings.to_dict(), "warnings": warnings}, indent=2))
        return
    numbers = (Column(title, justify="right") for title in ("Entities", "Records"))
    table = Table(Column("Type", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    for label, count in findings.counts.items():
        table.add_row(Text(printable(label)), str(count.entities), str(count.records))
    show(f"{findings.records} records.")
    show(table)
    show("\n".join(f"- {warning}" for warning in warnings) or "No problem found.")


def convert(
    source: options.AnnotatedInput,
    to: options.Format = None,
    output: options.OutputFile = None,
    tag_names: options.TagNames = None,
) -> None:
    """Write annotations in another format."""
    to = options.output_format(to, output)
    with logged_notes() as notes, file_output(output, [source]) as path:
        write(read(source, ReadOptions(tag_names=options.tag_list(tag_names)), notes), to, path, notes)


def _tokenizer(backbone: str | None, notes: Notes) -> Any:
    """The tokenizer, or None with a warning if the default backbone cannot be downloaded."""
    from fffner.backbones.loading import load_tokenizer
    from fffner.backbones.pieces import Pieces
    from fffner.methods.base import BERT

    try:
        return Pieces(load_tokenizer(backbone or BERT)).backend
    except ModelError:
        if backbone:
            raise
        notes.warn(f"The vocabulary was not checked: {BERT} could not be downloaded.")
        return None
