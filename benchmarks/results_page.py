"""Builds docs/results.md and its plots from the runs that accuracy.py stored."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import numpy as np
import rows
from jinja2 import StrictUndefined, Template
from rows import ABLATIONS, FORMAT_VERSION, NEGATIVES, NOT_RUN, ROWS, SHOTS, STORED, STUDIED_SETS, Row
from scipy import stats

from fffner.datasets.benchmarks import BENCHMARKS
from fffner.datasets.paper import BERT, Published, published
from fffner.errors import InputError
from fffner.reporting.charts import BLUE, GREY, ORANGE, styled_axes
from fffner.storage.files import read_json, write_text

HERE = Path(__file__).parent
# What follows the data set's name, for each setting in the plot.
_PLOTTED = {"default": "", "probe": ", probe", "bert": ", on BERT alone"}


@dataclass(frozen=True)
class Result:
    """A row with those of its runs that are stored."""

    row: Row
    runs: list[dict[str, Any]]

    @property
    def title(self) -> str:
        return BENCHMARKS[self.row.dataset].title

    @property
    def paper(self) -> Published:
        return papers_figure(self.row.dataset, self.row.method if self.row.method in ABLATIONS else "fff")

    @property
    def f1s(self) -> list[float]:
        return [run["scores"]["f1"] for run in self.runs]

    @property
    def is_whole(self) -> bool:
        return len(self.runs) == self.row.folds

    @property
    def threshold(self) -> float:
        return fmean(run["scoring"]["threshold"] for run in self.runs)

    @property
    def calibration_error(self) -> float:
        return fmean(calibration_error(np.array(run["scores"]["bins"])) for run in self.runs)

    @property
    def pooled_calibration_error(self) -> float:
        return calibration_error(np.sum([run["scores"]["bins"] for run in self.runs], 0))

    @property
    def deviation(self) -> float | None:
        return pstdev(self.f1s) if len(self.runs) > 1 else None

    @property
    def interval(self) -> tuple[float, float]:
        """Student's interval for the mean of the folds. One fold has only its bootstrap over test sentences."""
        if len(self.runs) == 1:
            return tuple(self.runs[0]["scores"]["f1_interval"])
        reach = stats.t.ppf(0.975, len(self.runs) - 1) * stats.sem(self.f1s)
        return max(0, self.mean() - reach), min(100, self.mean() + reach)

    @property
    def folds(self) -> str:
        official = sum(run["fold"]["official"] for run in self.runs)
        counts = {"official": official, "of ours": len(self.runs) - official}
        kinds = " and ".join(f"{count} {kind}" for kind, count in counts.items() if count)
        incomplete = f". **Incomplete**: {len(self.runs)} of {self.row.folds} folds"
        return kinds if self.is_whole else kinds + incomplete

    def mean_on_folds_of(self, other: "Result") -> float | None:
        """None unless every fold that `other` has is stored here too."""
        f1s = {run["fold"]["number"]: run["scores"]["f1"] for run in self.runs}
        numbers = [run["fold"]["number"] for run in other.runs]
        return fmean(f1s[number] for number in numbers) if numbers and f1s.keys() >= set(numbers) else None

    def mean(self, score: str = "f1") -> float:
        return fmean(run["scores"][score] for run in self.runs)


def calibration_error(bins: Any) -> float:
    """bins: [ranges of scores, 3], with the entities predicted, the sum of their scores, and the correct ones."""
    predicted, scores, correct = bins.T
    return float(np.abs(scores - correct).sum() / predicted.sum())


def papers_figure(dataset: str, method: str = "fff") -> Published:
    figure = published(dataset, method, BERT, 5, "")
    assert figure, "the paper reports FFF-NER on all ten data sets, and its ablations on two"
    return figure


def load(row: Row, folder: Path) -> Result:
    runs = {path: read_json(path) for fold in range(row.folds) if (path := row.file(fold, folder)).exists()}
    for path, run in runs.items():
        if run.get("format_version") != FORMAT_VERSION:
            raise InputError(f"{path} is not a stored run of format {FORMAT_VERSION}.")
    return Result(row, list(runs.values()))


def page(results: list[Result]) -> str:
    runs = [run for result in results for run in result.runs]
    source = (HERE / "results.md.jinja").read_text("utf-8")
    template = Template(source, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        results=results,
        by_name={result.row.name: result for result in results},
        rows=rows,
        not_run=[(BENCHMARKS[name], papers_figure(name)) for name in NOT_RUN],
        commits=sorted({run["commit"][:7] for run in runs}),
    )


def plot(results: list[Result], path: Path) -> None:
    """Each fold and each mean as its distance from the paper's figure, so that all data sets share one axis."""
    shown = [result for result in results if result.runs and result.row.setting in _PLOTTED]
    with styled_axes(8, 1.2 + 0.32 * len(shown)) as axes:
        legend: dict[str, Any] = {"Paper": axes.axvline(0, color=GREY, lw=1)}
        for y, result in enumerate(shown):
            paper, mean, (low, high) = float(result.paper.f1), result.mean(), result.interval
            folds = [f1 - paper for f1 in result.f1s]
            [legend["One fold"]] = axes.plot(folds, [y + 0.22] * len(folds), "o", color=BLUE, alpha=0.35, ms=4, mew=0)
            legend["Mean and 95% interval"] = axes.errorbar(
                mean - paper, y, xerr=[[mean - low], [high - mean]], fmt="o", color=BLUE, capsize=3
            )
        names = [result.title + _PLOTTED[result.row.setting] for result in shown]
        axes.set_yticks(range(len(shown)), names)
        axes.set(ylim=(len(shown) - 0.4, -0.6), xlabel="F1 above the paper's FFF-NER on BERT-base")
        axes.grid(axis="y", visible=False)
        figure = axes.get_figure(root=True)
        figure.legend(legend.values(), legend, ncols=3, loc="outside upper right")
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date")))


def plot_studies(results: list[Result], path: Path) -> None:
    """F1 against the negative spans and against the shots, each with the paper's one published point."""
    f1s = {result.row.name: result.mean() for result in results if result.runs}

    def draw(axes: Any, name: str, values: Sequence[int], title: str, colour: str, paper: tuple[int, float]) -> None:
        axes.plot(values, [f1s.get(name.format(value), np.nan) for value in values], "o-", color=colour, label=title)
        axes.plot(*paper, "D", color=colour, mfc="none", label=f"{title}, in the paper")
        axes.set_xscale("log")
        axes.set_xticks(values, map(str, values))
        axes.minorticks_off()
        axes.legend(ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))

    with styled_axes(9, 3.4) as unused:
        figure = unused.get_figure(root=True)
        unused.remove()
        left, right = figure.subplots(1, 2)
        for dataset, colour in zip(STUDIED_SETS, (BLUE, ORANGE), strict=True):
            paper = (3, papers_figure(dataset).value)
            draw(left, "negatives-{}/" + dataset, NEGATIVES, BENCHMARKS[dataset].title, colour, paper)
        for method, colour in (("fff", BLUE), ("tagger", GREY)):
            paper = (5, papers_figure("conll2003", method).value)
            draw(right, f"shots-{{}}-{method}/conll2003", SHOTS, method, colour, paper)
        left.set(xlabel="Negative spans for each entity, or the paper's α", ylabel="F1")
        right.set(xlabel="Shots of CoNLL")
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=STORED)
    parser.add_argument("--output", type=Path, default=HERE.parent / "docs", help="a folder")
    options = parser.parse_args()
    results = [load(row, options.runs) for row in ROWS]
    write_text(options.output / "results.md", page(results))
    plot(results, options.output / "results.svg")
    plot_studies(results, options.output / "studies.svg")


if __name__ == "__main__":
    main()
