"""An assessment for people: its terminal table, and the parts of its page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup
from rich.table import Table

from fffner.evaluation.metrics import Mistake
from fffner.evaluation.results import Assessment, Estimate, Suspect
from fffner.records import Entity, Record
from fffner.reporting.analysis import Confusions, Excerpt, excerpt, pool_confusions
from fffner.reporting.charts import BLUE, ORANGE, as_svg, styled_axes
from fffner.reporting.rendering import write_page
from fffner.reporting.terminal import type_name, type_table


@dataclass(frozen=True)
class ShownSuspect:
    suspect: Suspect
    where: str
    annotated: Excerpt | None
    suggested: Excerpt | None


@dataclass(frozen=True)
class ShownAssessment:
    """What the template `assessed.html` draws."""

    found: Assessment
    curve: Markup | None
    confusions: Confusions
    suspects: list[ShownSuspect]


def assessment_table(found: Assessment) -> Table:
    """A row for each type, and the micro average."""

    def cells(scores: Estimate) -> list[str]:
        if scores.too_few:
            return ["", "too few to tell", "", "", f"{scores.gold:,}"]
        shares = (f"{share:.1f}" for share in (scores.precision, scores.recall))
        return [f"{scores.f1:.1f}", "{:.0f} to {:.0f}".format(*scores.f1_interval), *shares, f"{scores.gold:,}"]

    caption = f"{found.folds}-fold cross-validation of {found.method} on {found.records:,} records."
    table = type_table(["F1", "95% interval", "Precision", "Recall", "Entities"], caption)
    for label, scores in found.per_type.items():
        table.add_row(type_name(label), *cells(scores))
    table.add_row("All types", *cells(found), style="bold")
    return table


def suspect_line(suspect: Suspect, records: Sequence[Record]) -> str:
    record = records[suspect.record - 1]
    return f"{suspect.score:.2f}  {_where(suspect, record)}: {suspect.describe(record.text)}"


def write_assessment_page(path: Path, found: Assessment, records: Sequence[Record], *, title: str) -> None:
    """Write one self-contained page. `records` are those that were assessed."""
    write_page(path, "assessment.html", title=title, shown=show_assessment(found, records))


def show_assessment(found: Assessment, records: Sequence[Record]) -> ShownAssessment:
    def in_text(suspect: Suspect) -> ShownSuspect:
        record = records[suspect.record - 1]
        annotated = None if suspect.label is None else Entity(suspect.start, suspect.end, suspect.label, suspect.text)
        pair = Mistake("wrong type", annotated, suggested := suspect.suggestion(record.text))
        excerpts = excerpt(record, pair, annotated), excerpt(record, pair, suggested)
        return ShownSuspect(suspect, _where(suspect, record), *excerpts)

    curve = None if found.documents < 2 else _learning_curve(found)
    return ShownAssessment(found, curve, pool_confusions([found]), list(map(in_text, found.suspects)))


def _where(suspect: Suspect, record: Record) -> str:
    return record.where if record.source or record.place else f"record {suspect.record}"


def _learning_curve(found: Assessment) -> Markup:
    sizes, scores = [point.records for point in found.learning_curve], [point.f1 for point in found.learning_curve]
    with styled_axes(9, 3) as axes:
        axes.plot(sizes, scores, "o-", color=BLUE, lw=1.4, label="Cross-validated")
        axes.vlines(sizes[-1], *found.f1_interval, color=BLUE, alpha=0.25, lw=6, label="95% interval")
        if (doubled := found.f1_with_twice_the_annotations) is not None:
            line = [sizes[-1], 2 * found.records], [scores[-1], doubled]
            axes.plot(*line, "o--", color=ORANGE, lw=1.2, mfc="white", markevery=[1], label="Extrapolated")
        axes.set(xlim=(0, 2.1 * found.records), ylim=(-3, 103), xlabel="Records trained on", ylabel="F1")
        axes.legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, fontsize=8)
        return as_svg(axes)
