"""The charts of `fffner evaluate`: precision against recall, and calibration."""

from markupsafe import Markup

from fffner.evaluation.calibration import Calibration
from fffner.evaluation.curves import Curve
from fffner.evaluation.metrics import MatchScores
from fffner.evaluation.picking import Picked
from fffner.reporting.charts import BLUE, GREY, ORANGE, as_svg, styled_axes


def curve_chart(curve: Curve, present: MatchScores, picked: MatchScores | Picked | None, *, small: bool) -> Markup:
    """The curve, with a dot for the present thresholds and a diamond for the picked ones."""
    points = curve.points()
    with styled_axes(*((2.6, 2.3) if small else (5.2, 3.6))) as axes:
        recalls, precisions = [point.recall for point in points], [point.precision for point in points]
        axes.plot(recalls, precisions, color=BLUE, lw=1.4, label="One threshold for all types")
        axes.plot(present.recall, present.precision, "o", color=BLUE, label="Present thresholds")
        if picked:
            axes.plot(picked.recall, picked.precision, "D", color=ORANGE, ms=7, mfc="none", mew=1.5, label="Picked")
        axes.set(xlim=(-3, 103), ylim=(-3, 103), xlabel="Recall", ylabel="Precision")
        if not small:
            axes.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, fontsize=8)
        return as_svg(axes)


def calibration_chart(calibration: Calibration) -> Markup:
    """The share of entities that is correct against their score, with the number of entities in each bin."""
    scores, shares = [part.mean_score for part in calibration.bins], [100 * part.correct for part in calibration.bins]
    with styled_axes(5.2, 3.6) as axes:
        axes.plot([0, 1], [0, 100], "--", color=GREY, lw=1, label="Perfectly calibrated")
        axes.plot(scores, shares, "o-", color=BLUE, lw=1.4, label="This model, with the number of entities")
        for part, point in zip(calibration.bins, zip(scores, shares, strict=True), strict=True):
            axes.annotate(f"{part.entities:,}", point, (0, 6), textcoords="offset points", ha="center", color=GREY)
        axes.set(xlim=(-0.03, 1.03), ylim=(-3, 110), xlabel="Score", ylabel="Correct, in %")
        axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, fontsize=8)
        return as_svg(axes)
