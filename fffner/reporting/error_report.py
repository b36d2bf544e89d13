"""The HTML page of `fffner evaluate`."""

from pathlib import Path

from fffner.evaluation.results import Evaluation
from fffner.reporting.analysis import collect_mistakes, pool_confusions
from fffner.reporting.charts import calibration_chart, curve_chart
from fffner.reporting.rendering import write_page

_EXAMPLES_OF_A_KIND = 100
_MOST_TYPE_CHARTS = 12


def write_error_report(path: Path, evaluation: Evaluation, *, title: str) -> None:
    """Write one self-contained page with the scores, the curves, the confusions and highlighted mistakes."""
    metrics, picked, calibration = evaluation.metrics, evaluation.picked, evaluation.calibration
    drawable = {label: curve for label, curve in evaluation.type_curves.items() if curve.gold and curve.scores}
    commonest = sorted(drawable, key=lambda label: -drawable[label].gold)[:_MOST_TYPE_CHARTS]
    type_charts = {
        label: curve_chart(
            drawable[label], metrics.per_type[label], picked.per_type[label] if picked else None, small=True
        )
        for label in sorted(commonest)
    }
    write_page(
        path,
        "errors.html",
        title=title,
        evaluation=evaluation,
        metrics=metrics,
        curve=curve_chart(evaluation.curve, metrics, picked, small=False) if drawable else None,
        type_charts=type_charts,
        undrawn_types=len(drawable) - len(type_charts),
        reliability=calibration_chart(calibration) if calibration.bins else None,
        confusions=pool_confusions([metrics]),
        mistakes=collect_mistakes(evaluation.gold, evaluation.predicted, _EXAMPLES_OF_A_KIND),
        cap=_EXAMPLES_OF_A_KIND,
    )
