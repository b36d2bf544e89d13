import json
from pathlib import Path

import pytest

import fffner

GOOD = '{"text": "Tom went to Oslo by train.", "label": [[0, 3, "PER"]]}\n'


@pytest.fixture(autouse=True)
def inputs(run):
    Path("mixed.jsonl").write_text(f"{GOOD}{{oops\n{GOOD.replace('Tom', 'Ida')}7\n")
    Path("folder").mkdir()
    Path("folder/a.parquet").write_text("not Parquet")
    Path("folder/b.txt").write_text("Tom went to Oslo by train.")


def texts(name):
    return [json.loads(line)["text"][:3] for line in Path(name).read_text().splitlines()]


@pytest.mark.parametrize("command", [["convert"], ["predict", "model"]])
def test_bad_records_stop_a_command_unless_they_are_skipped(command, run, model):
    said = run(*command, "mixed.jsonl", "-o", "out.jsonl", status=1).err
    assert "line 2" in said and "line 4" in said and "--skip-bad" in said and not Path("out.jsonl").exists()
    said = run(*command, "mixed.jsonl", "-o", "out.jsonl", "--skip-bad").err
    assert "Skipped 2 bad records" in said and texts("out.jsonl") == ["Tom", "Ida"]


@pytest.mark.parametrize("sources", [["folder"], ["folder/a.parquet", "folder/b.txt"]])
def test_the_output_is_written_although_a_file_fails(sources, run, model):
    said = run("suggest", model, *sources, "-o", "out.jsonl", status=1).err
    assert "a.parquet" in said and texts("out.jsonl") == ["Tom"]


def test_one_rename_serves_a_file_that_lacks_the_type(run):
    Path("good.jsonl").write_text(GOOD)
    output = run("convert", "good.jsonl", "--rename", "ORG=FIRM", "--rename", "PER=WHO", "--drop", "MISC")
    assert '"WHO"' in output.out and "no type 'ORG' to rename" in output.err


def test_predict_goes_on_among_several_inputs(run, model):
    said = run("predict", model, "folder/a.parquet", "folder/b.txt", "-o", "out.jsonl", status=1).err
    assert "a.parquet" in said and texts("out.jsonl") == ["Tom"]


def test_training_skips_bad_records_and_renames_a_type_that_is_absent(run, brief):
    train = ["train", "mixed.jsonl", "-o", "new", "--method", "tagger", "--rename", "ORG=FIRM", *brief]
    assert "2 bad records" in run(*train, status=1).err
    assert "Skipped 2 bad records" in run(*train, "--skip-bad").err
    assert fffner.load("new").evaluate("mixed.jsonl", skip_bad=True)["records"] == 2


def test_check_gives_a_mentions_own_line(run, backbone):
    Path("a.txt").write_text("1|t|In Oslo\n1|a|Oslo or Oslo\n1\t3\t7\tOslo\tLOC\n1\t8\t12\tOslo\tORG\n")
    findings = json.loads(run("check", "a.txt", "--backbone", backbone(), "--json").out)["findings"]
    places = {found["kind"]: (found["place"], found["other"]["place"]) for found in findings if found["other"]}
    assert places == {"two_types": ("line 4", "line 3"), "unlabelled": ("line 2", "line 3")}
