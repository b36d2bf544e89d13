"""What `fffner evaluate` and `fffner assess` print."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

from fffner.errors import printable
from fffner.evaluation.curves import Picked
from fffner.evaluation.metrics import Metrics, TypeScores
from fffner.evaluation.results import Assessment, Estimate, Suspect
from fffner.records import Record
from fffner.reporting.analysis import suspect_place


def metrics_table(metrics: Metrics) -> Table:
    """A row for each type, and the micro average."""

    def cells(scores: TypeScores) -> list[str]:
        return _shares(scores) + [f"{count:,}" for count in (scores.gold, scores.predicted, scores.correct)]

    low, high = metrics.f1_interval
    caption = f"95% interval of F1: {low:.1f} to {high:.1f}. Untyped F1: {metrics.untyped.f1:.1f}."
    if metrics.candidate_recall is not None:
        caption += f" Gold entities among the candidates: {metrics.candidate_recall:.1f}%."
    rows = {label: cells(scores) for label, scores in metrics.per_type.items()}
    return _table(["Precision", "Recall", "F1", "Gold", "Predicted", "Correct"], rows, cells(metrics), caption)


def picked_table(picked: Picked) -> Table:
    """Each type's picked threshold, and the scores that it gives."""
    thresholds = {label: f"{threshold:g}" for label, threshold in picked.thresholds.items()}
    rows = {label: [thresholds.get(label, ""), *_shares(scores)] for label, scores in picked.per_type.items()}
    return _table(["Threshold", "Precision", "Recall", "F1"], rows, ["", *_shares(picked)])


def assessment_table(found: Assessment) -> Table:
    """A row for each type, and the micro average."""

    def cells(scores: Estimate) -> list[str]:
        if scores.too_few:
            return ["", "too few to tell", "", "", f"{scores.gold:,}"]
        precision, recall, f1 = _shares(scores)
        return [f1, "{:.0f} to {:.0f}".format(*scores.f1_interval), precision, recall, f"{scores.gold:,}"]

    caption = f"{found.folds}-fold cross-validation of {found.method} on {found.records:,} records."
    rows = {label: cells(scores) for label, scores in found.per_type.items()}
    return _table(["F1", "95% interval", "Precision", "Recall", "Entities"], rows, cells(found), caption)


def suspect_line(suspect: Suspect, records: Sequence[Record]) -> str:
    record = records[suspect.record - 1]
    return f"{suspect.score:.2f}  {suspect_place(suspect, record)}: {suspect.describe(record.text)}"


def _table(headings: list[str], rows: Mapping[str, list[str]], total: list[str], caption: str | None = None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
    table.add_column("Type", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    for label, cells in rows.items():
        table.add_row(Text(printable(label).replace("\n", r"\n")), *cells)  # in a Text, brackets are not markup
    table.add_row("All types", *total, style="bold")
    return table


def _shares(scores: TypeScores | Picked | Estimate) -> list[str]:
    return [f"{share:.1f}" for share in (scores.precision, scores.recall, scores.f1)]
