"""`fffner assess`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from fffner.cli import options, output_options
from fffner.cli.model_options import RuleFiles
from fffner.cli.output_options import WriteOptions, record_output
from fffner.cli.outputs import file_output, show
from fffner.errors import ConfigError, OutputError
from fffner.formats import ReadOptions, logged_notes, read_annotations
from fffner.storage.files import real_path

_SHOWN_SUSPECTS = 10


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
    from fffner.config.relabelling import Relabelling
    from fffner.config.sources import parse_assignments
    from fffner.model.rule_files import read_rules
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
        from fffner.assessment.assessing import assess_annotations
        from fffner.assessment.suspects import correction_tasks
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
