"""`fffner check` and `fffner convert`."""

import json
from typing import Any

import typer

from fffner.cli import options
from fffner.errors import ModelError
from fffner.formats import Notes, ReadOptions, logged_notes, read


def check(
    source: options.Annotations,
    backbone: options.Backbone = None,
    tag_names: options.TagNames = None,
    as_json: options.Json = False,
) -> None:
    """Count the annotations, and say what will hurt training."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from fffner.validation.annotations import check as check_annotations

    notes = Notes()
    records = list(read(source, ReadOptions(tag_names=options.tag_list(tag_names)), notes))
    findings = check_annotations(records, tokenizer=_tokenizer(backbone, notes))
    warnings = [*notes.messages(), *findings.warnings]
    if as_json:
        typer.echo(json.dumps({**findings.to_dict(), "warnings": warnings}, indent=2))
        return
    numbers = (Column(title, justify="right") for title in ("Entities", "Records"))
    table = Table(Column("Type", overflow="fold"), *numbers, box=box.SIMPLE_HEAD)
    for label, count in findings.counts.items():
        table.add_row(Text(label), str(count.entities), str(count.records))
    typer.echo(f"{findings.records} records.")
    Console().print(table)
    typer.echo("\n".join(f"- {warning}" for warning in warnings) or "No problem found.")


def convert(
    source: options.Annotations,
    to: options.Format = None,
    output: options.Output = None,
    tag_names: options.TagNames = None,
) -> None:
    """Write annotations in another format."""
    options.protect_inputs(output, source)
    with logged_notes() as notes:
        options.write_output(read(source, ReadOptions(tag_names=options.tag_list(tag_names)), notes), to, output, notes)


def _tokenizer(backbone: str | None, notes: Notes) -> Any:
    """With no network, the default backbone is no reason to withhold the other findings."""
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
