"""What commands do to the places that they write to."""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import fffner
from fffner.model.export import export_model
from fffner.storage.destinations import claimed_checkpoints


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def arguments(brief):
    """Splits a command line. Training is made brief."""
    extra = {"train": [*brief, "--method", "tagger"], "distill": brief, "check": brief[:2]}
    return lambda line: [(words := line.split())[0], *extra.get(words[0], ()), *words[1:]]


@contextmanager
def while_input_is_read(action):
    """Makes `slow.conll` a named pipe. `action` runs once a command has opened it, and before it gets any content."""

    def feed():
        with Path("slow.conll").open("wb") as pipe:
            action()
            pipe.write(Path("toy.conll").read_bytes())

    os.mkfifo("slow.conll")
    with ThreadPoolExecutor(1) as thread:
        fed = thread.submit(feed)
        try:
            yield
        finally:
            reader = os.open("slow.conll", os.O_RDONLY | os.O_NONBLOCK)  # frees the thread if nothing was read
            fed.result()
            os.close(reader)


@pytest.mark.parametrize(
    "line",
    [
        "convert data -o data/export.jsonl",
        "convert data -o data/.hidden.jsonl",
        "convert data -o outside.conll",
        "convert data/a.ann -o data/a.txt",
        "predict model data -o data/export.jsonl",
        "predict model toy.conll -o model/README.md",
        "suggest model toy.conll --exclude data -o data/export.jsonl",
        "evaluate model data --html data/export.jsonl",
        "train model/annotations.parquet -o model --force",
        "train . -o model --force",
        "train toy.conll --held-out model/annotations.parquet -o model --force",
        "train toy.conll --backbone model/backbone -o model --force",
        "distill model toy.conll -o model --force",
    ],
)
def test_no_output_replaces_an_input(line, run, model, arguments, tmp_path):
    (data := tmp_path / "data").mkdir()
    for name in ("export.jsonl", ".hidden.jsonl"):
        run("convert", "toy.conll", "-o", data / name)
    (data / "a.txt").write_text("Ida left")
    (data / "a.ann").write_text("T1\tPER 0 3\tIda\n")
    (data / "linked.conll").symlink_to(tmp_path / shutil.copy("toy.conll", "outside.conll"))
    before = contents(tmp_path)
    assert "is also the input" in run(*arguments(line), status=1).err
    assert contents(tmp_path) == before


def test_no_output_replaces_the_file_on_standard_input(run, monkeypatch):
    with Path("toy.conll").open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert "is also the input" in run("convert", "-", "-o", "toy.conll", status=1).err


def test_no_result_goes_into_a_model_or_a_stored_version(run, model, tmp_path):
    for name in ("manifest.json", "backbone/added_tokens.json"):
        assert "part of the model" in run("convert", "toy.conll", "-o", model / name, status=1).err
    (tmp_path / "versions.json").write_text("{}")
    assert "fffner retrain" in run("convert", "toy.conll", "-o", "v1/train.parquet", status=1).err
    run("predict", model, "toy.conll", "-o", model / "predictions.jsonl")


@pytest.mark.parametrize("command", ["train model/mine.conll", "distill teacher model/mine.conll"])
def test_an_input_inside_the_replaced_model_stays(command, run, model, arguments):
    shutil.copytree(model, "teacher")
    shutil.copy("toy.conll", model / "mine.conll")
    (model / "README.md").write_text("mine")
    old = (model / "manifest.json").read_text()
    assert "README.md has been edited" in run(*arguments(f"{command} -o model --force")).err
    assert (model / "mine.conll").exists() and (model / "README.md").read_text() == "mine"
    assert (model / "manifest.json").read_text() != old


def test_output_keeps_its_mode_and_its_link(run, tmp_path):
    (tmp_path / "real.jsonl").touch(0o600)
    (tmp_path / "link.jsonl").symlink_to("real.jsonl")
    run("convert", "toy.conll", "-o", "link.jsonl")
    assert (tmp_path / "link.jsonl").is_symlink() and (tmp_path / "real.jsonl").stat().st_mode & 0o777 == 0o600
    assert "Tom" in (tmp_path / "real.jsonl").read_text()


@pytest.mark.parametrize(
    ("line", "made"),
    [
        ("train slow.conll -o out", "out/mine"),
        ("train slow.conll --force -o out", "out"),
        ("distill model slow.conll -o out", "out/mine"),
        ("convert slow.conll -o out", "out"),
        ("evaluate model slow.conll --html out", "out"),
    ],
)
def test_what_appears_at_the_destination_stays_and_so_does_the_result(line, made, run, model, arguments):
    def make():
        Path(made).parent.mkdir(exist_ok=True)
        Path(made).write_text("mine")

    with while_input_is_read(make):
        said = run(*arguments(line), status=1).err
    assert Path(made).read_text() == "mine"
    assert Path(re.search(r"left alone.* The result is in (\S+)\.", said)[1]).exists()


def test_force_replaces_only_the_model_that_was_there_at_the_start(run, model, arguments):
    other = fffner.load(model.parent / shutil.copytree(model, "copy"))
    with while_input_is_read(lambda: other.save(model, overwrite=True)):
        assert "Another model was written" in run(*arguments("train slow.conll -o model --force"), status=1).err


def test_training_replaces_a_model_that_was_exported_meanwhile(run, model, arguments):
    with while_input_is_read(lambda: export_model(model, None)):
        run(*arguments("train slow.conll -o model --force --seed 7"))
    assert json.loads((model / "manifest.json").read_text())["training"]["seed"] == 7


@pytest.mark.parametrize("command", ["train toy.conll", "distill model toy.conll"])
def test_a_second_training_of_one_output_is_refused(command, run, model, arguments, tmp_path):
    checkpoints = tmp_path / ".out.checkpoint"
    with claimed_checkpoints(checkpoints), ThreadPoolExecutor(1) as second:
        (checkpoints / "checkpoint.safetensors").write_text("the first one's")
        said = second.submit(run, *arguments(f"{command} -o out"), status=1).result().err
    assert "Another training is writing out" in said and (checkpoints / "checkpoint.safetensors").exists()


@pytest.mark.parametrize("output", ["toy.conll/out", "/proc/out", "x" * 300])
@pytest.mark.parametrize(
    "line",
    [
        "train absent -o",
        "distill absent absent -o",
        "predict absent toy.conll -o",
        "suggest absent absent -o",
        "evaluate absent absent --html",
        "convert absent -o",
    ],
)
def test_an_unwritable_output_is_reported_before_anything_is_read(line, output, run):
    assert re.fullmatch(f"Error: Cannot write {output}: .*\n", run(*line.split(), output, status=1).err)


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize(
    ("line", "size"),
    [
        ("train toy.conll -o out --method fff", 1000),
        ("train toy.conll -o out", 1000),
        ("train toy.conll -o model --force", 20_000),
        ("export model --precision none", 1000),
        ("evaluate model toy.conll --html out", 1000),
        ("convert toy.conll -o out.parquet", 1000),
        ("convert toy.conll --to parquet", 1000),
        ("convert toy.conll --to spans -o out.csv", 1000),
        ("convert toy.conll -o out.xlsx", 4000),
    ],
)
def test_a_full_disk_gives_one_line_and_changes_nothing(line, size, run, model, arguments, tmp_path):
    before = contents(tmp_path), sorted(tmp_path.iterdir())
    with files_limited_to(size):
        said = run(*arguments(line), status=1).err
    assert re.fullmatch(r"Error: Cannot write .*: File too large.*", said.splitlines()[-1])
    assert (contents(tmp_path), sorted(tmp_path.iterdir())) == before


def test_a_full_disk_is_an_output_error_in_python(run, backbone):
    source = backbone()
    with files_limited_to(1000), pytest.raises(fffner.OutputError, match="File too large"):
        fffner.train("toy.conll", backbone=source)


needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
FULL = "Error: Cannot write to standard output: No space left on device.\n"


@needs_full_device
@pytest.mark.parametrize(
    "line", ["check toy.conll", "check toy.conll --json", "evaluate model toy.conll", "predict model toy.conll"]
)
def test_a_full_standard_output_gives_one_line(line, run, model, arguments, monkeypatch):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        lines = run(*arguments(line), status=1).err.splitlines(keepends=True)
    assert [line for line in lines if not line.startswith("Warning: The model was trained on")] == [FULL]


@needs_full_device
@pytest.mark.parametrize("line", ["--help", "--version", "convert toy.conll"])
def test_python_adds_nothing_to_that_line_as_it_exits(line, run, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "fffner", *line.split()]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, FULL)


def test_dev_stdout_is_appended_to_and_not_replaced(run, tmp_path):
    (log := tmp_path / "log").write_text("before\n")
    with log.open("a") as file:
        run("convert", "toy.conll", "-o", f"/dev/fd/{file.fileno()}")
    assert log.read_text().startswith('before\n{"text"')
