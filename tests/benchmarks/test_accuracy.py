"""The program that stores the runs of docs/results.md."""

import json

import pytest
from tiny import ROOT, toy_corpus

from fffner.formats.parsing.tags import tags_from_spans

pytestmark = pytest.mark.slow

_ONE_ROW = """
import sys
sys.path.append(sys.argv.pop(1))
import rows
rows.ROWS = [rows.Row("tiny", "ontonotes", 1, "probe", sys.argv.pop(1))]
import accuracy
accuracy.main()
"""


def write_split(records, stem):
    def tags(record):
        before = [len(record.text[: entity.start].split()) for entity in record.entities]
        spans = [(n, n + len(e.text.split()), e.label) for n, e in zip(before, record.entities, strict=True)]
        return " ".join(tags_from_spans(spans, len(record.text.split())))

    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".words").write_text("".join(f"{record.text}\n" for record in records))
    stem.with_suffix(".ner").write_text("".join(f"{tags(record)}\n" for record in records))


def test_a_stored_run_has_its_commit_and_the_benchmarks_scores_but_no_text(fresh_workspace, backbone, tmp_path):
    sets, splits = tmp_path / "sets", {"train": toy_corpus(30), "test": toy_corpus(10, seed=1)}
    for name, records in splits.items():
        write_split(records, sets / "ontonotes" / name)
    command = ["python", "-c", _ONE_ROW, ROOT / "benchmarks", backbone(), "--benchmark-folder", sets]
    command += ["--output", tmp_path]
    fresh_workspace.change({"data": {"benchmark_folder": str(sets)}})
    (fresh_workspace.folder / "constraints.txt").write_text("# changed\n")
    with pytest.raises(AssertionError, match=r"Commit these changes first:\n.*constraints\.txt"):
        fresh_workspace.run(*command)
    fresh_workspace.commit()
    fresh_workspace.run(*command)
    stored = json.loads(text := (tmp_path / "tiny/ontonotes-0.json").read_text())
    assert stored["commit"] == fresh_workspace.run("git", "rev-parse", "HEAD").strip()
    assert not any(record.text in text for records in splits.values() for record in records)

    fresh_workspace.run("fffner", "benchmark", "--dataset", "ontonotes", "--method", "probe")
    run = fresh_workspace.folder / "work/benchmark/runs/ontonotes/probe/some/tiny/5-0"
    metrics = json.loads((run / "evaluation/metrics.json").read_text())
    assert metrics["f1"] > 50
    for key in ("f1", "gold", "predicted", "correct", "records"):
        assert stored["scores"][key] == metrics[key]
