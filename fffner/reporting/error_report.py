"""The HTML page of `fffner evaluate`."""

from collections.abc import Sequence
from pathlib import Path

from fffner.evaluation.metrics import Metrics
from fffner.records import Entity, Record
from fffner.reporting.analysis import collect_mistakes, pool_confusions
from fffner.reporting.rendering import write_page

_EXAMPLES_OF_A_KIND = 100


def write_error_report(
    path: Path, gold: Sequence[Record], predicted: Sequence[Sequence[Entity]], metrics: Metrics, *, title: str
) -> None:
    """Write one self-contained page with the scores, the confusions and highlighted mistakes."""
    write_page(
        path,
        "errors.html",
        title=title,
        metrics=metrics,
        confusions=pool_confusions([metrics]),
        mistakes=collect_mistakes(gold, predicted, _EXAMPLES_OF_A_KIND),
        cap=_EXAMPLES_OF_A_KIND,
    )
