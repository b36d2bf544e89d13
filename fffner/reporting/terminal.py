"""The table that `fffner evaluate` prints."""

from rich import box
from rich.table import Table
from rich.text import Text

from fffner.errors import printable
from fffner.evaluation.metrics import Metrics, TypeScores


def metrics_table(metrics: Metrics) -> Table:
    """A row for each type, and the micro average."""
    low, high = metrics.f1_interval
    caption = f"95% interval of F1: {low:.1f} to {high:.1f}. Untyped F1: {metrics.untyped.f1:.1f}."
    if metrics.candidate_recall is not None:
        caption += f" Gold entities among the candidates: {metrics.candidate_recall:.1f}%."
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left")
    table.add_column("Type", overflow="fold")
    for heading in ("Precision", "Recall", "F1", "Gold", "Predicted", "Correct"):
        table.add_column(heading, justify="right", no_wrap=True)
    for label, scores in metrics.per_type.items():
        # Text() keeps brackets from being read as markup.
        table.add_row(Text(printable(label).replace("\n", r"\n")), *_cells(scores))
    table.add_row("All types", *_cells(metrics), style="bold")
    return table


def _cells(scores: TypeScores) -> list[str]:
    shares = [f"{share:.1f}" for share in (scores.precision, scores.recall, scores.f1)]
    return shares + [f"{count:,}" for count in (scores.gold, scores.predicted, scores.correct)]
