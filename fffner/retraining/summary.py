"""A retraining run's outcome as Markdown, for the terminal and for the Prefect artifact."""

from collections.abc import Iterable

from fffner.errors import printable
from fffner.retraining.candidate import Outcome
from fffner.retraining.registry import Comparison


def describe_outcome(outcome: Outcome) -> str:
    parts = [f"# {outcome.headline}"]
    if version := outcome.version:
        parts.append(_verbatim([version.reason.replace(". ", ".\n")]))
        parts.append(f"It learned from {version.records} records with {version.entities} entities.")
        if version.comparison.new:
            parts.append(_verbatim(_table(version.name, version.comparison)))
    parts.append(f"The current model is {outcome.current}." if outcome.current else "There is no model yet.")
    if outcome.notes:
        parts += ["Notes:", _verbatim(outcome.notes)]
    return "\n\n".join(parts) + "\n"


def describe_failure(message: str) -> str:
    return f"# The run failed.\n\n{_verbatim([message])}\n\n`fffner versions` shows the model that serves on.\n"


def _table(name: str, comparison: Comparison) -> list[str]:
    both = {comparison.current_version: comparison.current, name: comparison.new}
    columns = {key: scores for key, scores in both.items() if scores}
    rows = {key.title(): [getattr(scores, key) for scores in columns.values()] for key in ("precision", "recall", "f1")}
    for label in sorted({label for scores in columns.values() for label in scores.per_type}):
        rows[f"F1 of {label}"] = [scores.per_type.get(label, 0) for scores in columns.values()]
    title = "On the gold set" if comparison.judged_by == "gold" else f"Cross-validated with {comparison.method}"
    width = max(map(len, [title, *rows]))
    lines = [f"{key:{width}}" + "".join(f"{value:8.1f}" for value in values) for key, values in rows.items()]
    return [f"{title:{width}}" + "".join(f"{key:>8}" for key in columns), *lines]


def _verbatim(texts: Iterable[str]) -> str:
    """An indented block, so that the user's labels, file names and text are not read as Markdown."""
    return "\n".join(f"    {printable(line)}" for text in texts for line in text.splitlines())
