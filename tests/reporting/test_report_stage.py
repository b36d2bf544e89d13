import csv
import re
import subprocess
import sys
from dataclasses import replace
from html import unescape

import pytest

from fffner.pipeline.result_stages import report
from fffner.storage.files import read_json
from fffner.storage.hashes import hash_path

KEY = "conll2003/fff/bert-base-uncased/5-shot"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "report"


def visible(out):
    """The page's words, without its tags."""
    return " ".join(unescape(re.sub("<[^>]*>", " ", (out / "report.html").read_text("utf-8"))).split())


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_folds_are_averaged_beside_the_paper(make_run, out):
    runs = [make_run("fff", 0, f1=60), make_run("fff", 1, f1=70, official=False), make_run("tagger", 0, f1=50)]
    report(runs, out)

    metrics = read_json(out / "metrics.json")
    assert set(metrics[KEY]) == {"f1", "f1_deviation", "precision", "recall", "folds"}
    assert [(group["f1"], group["f1_deviation"], group["folds"]) for group in metrics.values()] == [
        (65, 5, 2),
        (50, None, 1),
    ]
    page = visible(out)
    for expected in (
        "65.00 ± 5.00 67.90 ± 3.95 -2.90",
        "0 official",
        "1 unofficial",
        "fast recipe, whole test split",
        "5.2 min",
        "Trained on 2 CPU cores",
        "Type descriptions made from the type names.",
        "nothing beyond the backbone and the fold's labels",
        "2 test sentences are also in the training split.",
        "At most the first 5 of each kind",
        "There is no significance test",
    ):
        assert expected in page
    assert "sampling noise" not in page
    assert "model-labelled" not in page
    assert "| 65.00 ± 5.00 | 67.90 ± 3.95 | 2 of 2 | 1 | whole test split |" in (out / "summary.md").read_text("utf-8")

    assert rows(out / "plots/f1.csv")[:3] == [["system", "fold", "f1"], [KEY, "0", "60"], [KEY, "1", "70"]]
    assert rows(out / "plots/loss.csv")[:2] == [["run", "epoch", "loss"], [f"{KEY}/fold-0", "1", "1.5"]]
    header, *events = rows(out / "plots/confusions.csv")
    correct = sum(read_json(run.evaluation / "metrics.json")["correct"] for run in runs[:2])
    assert header == ["actual", "predicted"]
    assert sum(actual != "(none)" for actual, _ in events) == 2 * 48
    assert sum(actual == predicted for actual, predicted in events) == correct


def test_the_paper_is_matched_on_the_backbone_that_ran(make_run, out):
    report([make_run(backbone="default", real_backbone="google-bert/bert-large-uncased")], out)
    assert "69.23 ± 3.90" in visible(out)
    assert list(read_json(out / "metrics.json")) == ["conll2003/fff/5-shot"]


def test_notices_reach_the_page_and_the_summary(make_run, out):
    report([make_run(dataset="sample", sample="rotating", model_labelled=True)], out)
    for text in (visible(out), (out / "summary.md").read_text("utf-8")):
        assert "no evidence of accuracy" in text
        assert "deviation includes sampling noise" in text


def test_unfinished_runs_do_not_lose_the_rest(make_run, out, tmp_path):
    good, stale, damaged = (make_run("fff", fold, f1=60 + fold) for fold in range(3))
    (damaged.model / "manifest.json").write_text("{")
    (good.scores / "gold.parquet").unlink()
    nowhere = dict.fromkeys(("data", "validation", "fold_folder", "model", "scores", "evaluation"), tmp_path / "none")
    report([good, replace(stale, error="Out of memory."), damaged, replace(good, dataset="i2b2", **nowhere)], out)

    assert {key: group["f1"] for key, group in read_json(out / "metrics.json").items()} == {KEY: 60}
    page = visible(out)
    assert "1 run finished, 2 failed , 1 not run" in page
    assert "failed: Out of memory." in page
    assert "manifest.json is damaged" in page
    assert "not run 49.37 ± 5.08" in page
    assert "predictions cannot be read" in page


def test_no_runs_give_an_empty_report(out):
    report([], out)
    assert read_json(out / "metrics.json") == {}
    assert "0 runs finished" in visible(out)


def test_output_is_reproducible_and_other_files_stay(make_run, out):
    runs = [make_run()]
    out.mkdir()
    (out / "notes.txt").write_text("mine")
    report(runs, out)
    before = hash_path(out)
    report(runs, out)
    assert hash_path(out) == before
    assert (out / "notes.txt").read_text() == "mine"


def test_keys_have_no_dots_and_stay_distinct(make_run, out):
    report([make_run(backbone=backbone) for backbone in ("one/tiny-v1.2", "other/tiny-v1.2")], out)
    assert list(read_json(out / "metrics.json")) == [f"conll2003/fff/tiny-v1_2/5-shot{end}" for end in ("", "/2")]


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_users_text_stays_text(make_run, out):
    text = "<script>a|b\n[c](https://example.org) $\\frac$ 名"
    run = make_run(dataset="-sum", backbone="<script>$\\frac$名", labels=("=1+1", "<script>"), text=text)
    report([run, replace(run, fold=1, error=text + "\udce9")], out)

    page = (out / "report.html").read_text("utf-8")
    assert not re.search(r'<script|<link|<img|src=|href="(?!#)|url\((?!#)', page)
    assert re.search(r"<text[^>]*>fff · &lt;script&gt;\$\\frac\$名 · 5-shot</text>", page)
    assert {actual for actual, _ in rows(out / "plots/confusions.csv")[1:]} == {"'=1+1", "<script>", "(none)"}
    assert rows(out / "plots/f1.csv")[1][0].startswith("'-sum/")
    summary = (out / "summary.md").read_text("utf-8")
    assert not re.search(r"(?<!\\)[<\[$]", summary)
    assert [len(re.findall(r"(?<!\\)\|", line)) for line in summary.splitlines()[:3]] == [8, 8, 8]


def test_a_report_of_500_runs_is_folded_and_small(make_run, out):
    run = make_run()
    report([replace(run, variant=f"v{system}", fold=fold) for system in range(5) for fold in range(100)], out)
    page = (out / "report.html").read_text("utf-8")
    assert "500 runs finished" in page
    assert page.count("<details>\n<summary>fff") == 5
    assert len(page) < 1_000_000


def test_importing_the_stages_loads_nothing_heavy():
    code = (
        "import sys, fffner.pipeline.result_stages, fffner.annotation.checking;"
        "print(sorted({'torch', 'prefect', 'dvc', 'matplotlib', 'scipy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_control_characters_do_not_reach_the_summary(make_run, out):
    text = "\x1b[2J\x07\x9b"
    run = make_run(backbone=f"tiny{text}", text=text, model_labelled=True)
    report([run, replace(run, fold=1, error=text)], out)
    summary = (out / "summary.md").read_text("utf-8")
    assert all(line.isprintable() for line in summary.split("\n"))
    assert "x1b" in summary
