"""The tables that `fffner evaluate` prints."""

from rich import box
from rich.table import Table
from rich.text import Text

from fffner.errors import printable
from fffner.evaluation.curves import Picked
from fffner.evaluation.metrics import Metrics, TypeScores


def metrics_table(metrics: Metrics) -> Table:
    """A row for each type, and the micro average."""
    low, high = metrics.f1_interval
    caption = f"95% interval of F1: {low:.1f} to {high:.1f}. Untyped F1: {metrics.untyped.f1:.1f}."
    if metrics.candidate_recall is not None:
        caption += f" Gold entities among the candidates: {metrics.candidate_recall:.1f}%."
    table = type_table(["Precision", "Recall", "F1", "Gold", "Predicted", "Correct"], caption)
    for label, scores in metrics.per_type.items():
        table.add_row(type_name(label), *_cells(scores))
    table.add_row("All types", *_cells(metrics), style="bold")
    return table


def picked_table(picked: Picked) -> Table:
    """Each type's picked threshold, and the scores that it gives."""
    table = type_table(["Threshold", "Precision", "Recall", "F1"])
    for label, scores in picked.per_type.items():
        threshold = f"{picked.thresholds[label]:g}" if label in picked.thresholds else ""
        table.add_row(type_name(label), threshold, *_shares(scores))
    table.add_row("All types", "", *_shares(picked), style="bold")
    return table


def type_table(headings: list[str], caption: str | None = None) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
    table.add_column("Type", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def type_name(label: str) -> Text:
    """Text() keeps brackets from being read as markup."""
    return Text(printable(label).replace("\n", r"\n"))


def _shares(scores: TypeScores | Picked) -> list[str]:
    return [f"{share:.1f}" for share in (scores.precision, scores.recall, scores.f1)]


def _cells(scores: TypeScores) -> list[str]:
    return _shares(scores) + [f"{count:,}" for count in (scores.gold, scores.predicted, scores.correct)]
