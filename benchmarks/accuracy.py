"""Runs rows of docs/results.md through the benchmark flow, and stores each run's scores, params and commit.

Start `make serve` first, and run this in the same folder. A stopped run resumes, and a finished one is not repeated.
"""

import argparse
import sys
from pathlib import Path
from typing import Any

from prefect.deployments import run_deployment
from rows import FORMAT_VERSION, ROWS, STORED, Row, clean_commit

from fffner.config.base import merge
from fffner.flows import graphs
from fffner.pipeline.jobs import Job, Runner
from fffner.pipeline.plan import Plan
from fffner.storage.files import read_json, write_json


def main() -> None:
    rows = {row.name: row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=rows, default=list(rows), metavar="ROW", help=", ".join(rows))
    parser.add_argument("--folds", nargs="+", type=int, help="default: all of a row's")
    parser.add_argument("--benchmark-folder", type=Path, help="local copies of the benchmark sets")
    parser.add_argument("--output", type=Path, default=STORED)
    options = parser.parse_args()
    commit, missing = clean_commit(), []
    for row in (rows[name] for name in options.rows):
        folds = [fold for fold in options.folds or range(row.folds) if fold < row.folds]
        if not folds:
            continue
        params = parameters(row, folds)
        local = {"data": {"benchmark_folder": options.benchmark_folder and str(options.benchmark_folder.resolve())}}
        run_deployment("fffner/benchmark", parameters={"params": merge(params, local)}, poll_interval=3)
        for run in Plan.for_benchmark(Path.cwd(), None, merge(params, local)).runs():
            jobs = graphs.evaluation(Runner(), run).lineage
            if all(job.is_fresh() for job in jobs.values()):
                result = {"format_version": FORMAT_VERSION, "commit": commit, "params": parameters(row, [run.fold])}
                write_json(row.file(run.fold, options.output), result | outcome(jobs))
            else:
                missing.append(run.describe())
    if missing:
        sys.exit("These runs did not finish; their flow runs' logs say why:\n" + "\n".join(missing))


def parameters(row: Row, folds: list[int]) -> dict[str, Any]:
    axes = {
        "datasets": [row.dataset],
        "methods": [row.method],
        "backbones": [row.backbone],
        "shots": [5],
        "folds": folds,
    }
    return merge(
        {"run": axes, "distill": {"students": []}, "score": {"split": "test", "sample": "rotating"}}, row.changes
    )


def outcome(jobs: dict[str, Job]) -> dict[str, Any]:
    """Figures and settings alone: the benchmark's text stays out of the project."""
    folder, fold = jobs["evaluate"].output.parent, read_json(jobs["split"].output / "fold.json")
    manifest, scoring = read_json(folder / "model" / "manifest.json"), read_json(folder / "scores" / "scores.json")
    metrics = read_json(folder / "evaluation" / "metrics.json")
    scores = ("f1", "f1_interval", "precision", "recall", "gold", "predicted", "correct", "candidate_recall", "records")
    return {
        "fold": {"number": fold["fold"], "official": fold["official"], "sentences": fold["sentences"]},
        "model": {key: manifest[key] for key in ("method", "backbone", "settings", "extra_inputs")},
        "training": {key: manifest["training"][key] for key in ("seed", "steps", "seconds", "hardware")},
        "scoring": {key: scoring[key] for key in ("threshold", "words", "seconds")},
        "scores": {key: metrics[key] for key in scores},
    }


if __name__ == "__main__":
    main()
