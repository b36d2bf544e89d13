"""`fffner predict -o FOLDER/`: its names, its results, and what a second run does."""

import json
import shutil
import sys
from pathlib import Path

import openpyxl
import pytest
from made_documents import IMAGE, docx, lines, paragraph, pdf
from made_documents import run as word_run
from tiny import ROOT, toy_corpus

import fffner
from fffner.corpus import steps, workers
from fffner.formats import FORMATS

SUFFIXES = {"label-studio": "json", "doccano": "doccano.jsonl", "spans": "spans.csv", "entities": "entities.csv"}


@pytest.fixture
def predict(run):
    """Predicts the folder `docs` into `out` with a model of rules."""
    fffner.train(rules=[{"label": "LOC", "pattern": "Oslo"}, {"label": "PER", "pattern": "Ida"}]).save("rules")
    Path("docs/deep").mkdir(parents=True)
    Path("docs/a.pdf").write_bytes(pdf(lines("Nothing."), lines("Ida left Oslo.")))
    Path("docs/a.docx").write_bytes(docx(paragraph(word_run("Oslo is cold."))))
    Path("docs/deep/b.csv").write_text("id,text\n1,Ida is here\n2,So is Ida\n")
    Path("docs/program.py").write_text("print(1)")
    return lambda *flags, status=0: run("predict", "rules", "docs", "-o", "out/", *flags, status=status).err


def outputs(folder="out"):
    files = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return sorted(path.as_posix() for path in files if path.parts[0] != ".fffner")


def test_each_file_gets_what_plain_predict_gives(predict, run):
    assert "Passed over as unrelated: docs/program.py" in predict()
    assert outputs() == ["a.docx.jsonl", "a.pdf.jsonl", "deep/b.csv.jsonl"]
    assert "".join(Path("out", name).read_text() for name in outputs()) == run("predict", "rules", "docs").out
    assert not list(Path("out/.fffner/work").iterdir())


@pytest.mark.parametrize("to", FORMATS)
def test_a_table_in_parts_equals_the_table_predicted_whole(to, predict, run, monkeypatch):
    monkeypatch.setattr(steps, "_PART_CHARACTERS_OF_RULES", 100)
    rows = (f"{number},d{number % 3},Ida left Oslo {number} times\n" for number in range(20))
    Path("t.csv").write_text("id,doc_id,text\n" + "".join(rows))
    run("predict", "rules", "t.csv", "--to", to, "-o", "out/")
    [name] = outputs()
    assert name == ("corpus.csv" if to == "corpus" else f"t.csv.{SUFFIXES.get(to, to)}")
    run("predict", "rules", "t.csv", "--to", to, "-o", name)
    assert Path("out", name).read_bytes() == Path(name).read_bytes()


@pytest.mark.parametrize("forks", [workers.FORKS, pytest.param(False, marks=pytest.mark.slow)], ids=["usual", "spawn"])
def test_workers_give_a_networks_own_results(forks, run, model, monkeypatch):
    monkeypatch.setattr(workers, "FORKS", forks)
    Path("a.txt").write_text("\n".join(record.text for record in toy_corpus(400)))
    flags = [model, "a.txt", "toy.conll", "--lines", "--threshold", "0"]
    assert "in 2 processes" in run("predict", *flags, "-o", "out/", "--workers", 2).err
    assert "".join(Path("out", name).read_text() for name in outputs()) == run("predict", *flags).out


def test_a_small_job_starts_no_worker(predict, monkeypatch):
    monkeypatch.setattr(steps, "_PART_CHARACTERS_OF_RULES", 100)
    monkeypatch.setattr("fffner.corpus.running._WORTH_WORKERS_SECONDS", 600)  # even on a busy machine
    assert "processes" not in predict()


def test_memory_and_a_containers_limits_bound_the_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_CGROUP", tmp_path)
    for name, text in {"cpu.max": "50000 100000", "memory.max": "3000000000", "memory.stat": "anon 2000000000"}.items():
        (tmp_path / name).write_text(text)
    assert (workers.core_count(), workers.room_for_workers(10**12)) == (1, 0)
    if workers.FORKS:
        assert workers.room_for_workers(10**9) == 1


def test_a_rerun_does_only_what_is_missing_or_changed(predict, run):
    predict()
    assert "0 predicted, 3 done earlier" in predict("--skip-bad")
    Path("out/a.pdf.jsonl").unlink()
    Path("docs/deep/b.csv").write_text("id,text\n1,Oslo\n")
    assert "2 predicted, 1 done earlier" in predict()
    assert "Ida" not in Path("out/deep/b.csv.jsonl").read_text()
    assert "3 predicted" in predict("--nested")
    run("edit", "rules", "--rename", "LOC=CITY")
    assert "3 predicted" in predict("--nested")
    assert "CITY" in Path("out/a.pdf.jsonl").read_text()


def test_the_corpus_table_follows_the_folder(predict, run):
    predict("--to", "corpus")
    Path("docs/a.docx").unlink()
    Path("docs/c.txt").write_text("Ida, Ida")
    assert "1 predicted, 2 done earlier" in predict("--to", "corpus")
    assert Path("out/corpus.csv").read_bytes() == run("predict", "rules", "docs", "--to", "corpus").out.encode()
    assert "0 predicted" in predict("--to", "corpus", "--table-format", "xlsx")
    assert [cell.value for cell in openpyxl.load_workbook("out/corpus.xlsx").active[2][:3]] == ["Ida", "PER", 5]
    assert outputs() == ["corpus.csv", "corpus.xlsx"]


def test_a_users_files_are_never_replaced(predict):
    Path("out").mkdir()
    Path("out/a.pdf.jsonl").write_text("mine")
    assert "out/a.pdf.jsonl exists, and fffner did not write it" in predict(status=1)
    Path("out/a.docx.jsonl").write_text("corrected")
    Path("out/a.pdf.jsonl").rename("out/corpus.csv")
    assert "left as it is" in predict()
    assert "has been changed since" in predict("--nested", status=1)
    assert "did not write it" in predict("--to", "corpus", status=1)
    assert (Path("out/corpus.csv").read_text(), Path("out/a.docx.jsonl").read_text()) == ("mine", "corrected")


def test_bad_files_are_named_by_every_run_and_the_others_are_done(predict):
    Path("docs/bad.jsonl").write_text('{"text": "Ida"}\n{"text": "Oslo"}\n{"text": 5]\n{"text": "Ida"}\n')
    Path("docs/cut.pdf").write_bytes(b"%PDF-1.7\n")
    Path("docs/half.pdf").write_bytes(pdf(lines("Oslo."), IMAGE))
    Path("docs/scan.pdf").write_bytes(pdf(IMAGE))
    for _ in range(2):
        said = predict(status=1)
        assert all(name in said for name in ("bad.jsonl, line 3", "cut.pdf", "half.pdf", "scan.pdf", "--skip-bad"))
        assert outputs() == ["a.docx.jsonl", "a.pdf.jsonl", "deep/b.csv.jsonl", "half.pdf.jsonl"]
    assert "1 predicted, 4 done earlier" in predict("--skip-bad")
    assert len(Path("out/bad.jsonl.jsonl").read_text().splitlines()) == 3
    said = predict("--skip-bad")
    assert "0 predicted" in said and "bad.jsonl, line 3" in said
    assert "bad.jsonl, line 3" in predict(status=1)


def test_results_inside_the_corpus_are_not_read(predict, run):
    for folder in ("docs/found/", "docs/found/", "docs/again/"):
        run("predict", "rules", "docs", "-o", folder)
        assert len(outputs(folder)) == 3
    for folder in ("docs", "docs/deep"):
        assert "among the inputs" in run("predict", "rules", "docs", "-o", folder, status=1).err
    assert "part of the model" in run("predict", "rules", "docs", "-o", "rules/onnx/", status=1).err


def test_names_never_collide(predict, run):
    shutil.copytree("docs/deep", "other/deep")
    for name in "xy":
        Path("other/deep", f"{'n' * 240}{name}{'n' * 10}.txt").write_text(name)
    run("predict", "rules", "docs/deep", "other/deep", "docs/a.pdf", "docs/a.pdf", "-o", "out/")
    assert outputs()[:3] == ["docs/a.pdf.jsonl", "docs/deep/b.csv.jsonl", "other/deep/b.csv.jsonl"]
    assert sorted(json.loads(Path("out", name).read_text())["text"] for name in outputs()[3:]) == ["x", "y"]


def test_tasks_come_with_a_labelling_config(predict):
    predict("--label-config", "out/config.xml")
    assert "a.pdf.json" in outputs() and "LOC" in Path("out/config.xml").read_text()


def test_a_folder_of_format_1_is_known_as_fffners_own(predict):
    shutil.copytree(ROOT / "tests/fixtures/results-format-1", "out")
    predict()
    assert "Ida left Oslo" in Path("out/a.pdf.jsonl").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("to", ["jsonl", "corpus"])
def test_a_name_that_is_not_unicode_is_remembered_too(to, predict):
    Path("docs/\udce9.pdf").write_bytes(pdf(lines("Oslo."), IMAGE))
    predict("--to", to, "--skip-bad")
    assert "0 predicted, 4 done earlier" in predict("--to", to, "--skip-bad")
