"""The model folder: what is refused on loading, and what survives saving and exporting."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fffner
from fffner.model.destination import is_card_edited
from fffner.model.export import export_model
from fffner.model.verification import verify_model
from fffner.storage.locks import locked

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMAT_1 = FIXTURES / "model-format-1"
TAGGER, EXPORTED = FIXTURES / "methods-format-1" / "tagger", FIXTURES / "methods-format-1" / "student-float32"
TEXT = "Tom lives in Los Angeles"
USERS_FILES = {
    ".git/HEAD": b"ref: refs/heads/main",
    "LICENSE": b"MIT",
    "data/mine.jsonl": b"{}",
    "backbone/.DS_Store": b"",
    "onnx/measured.txt": b"fast",
    "README.md": b"# My model",
}


def found(record):
    return [(entity.text, entity.label) for entity in record.entities]


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.fixture
def folder(tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    return shutil.copytree(EXPORTED, tmp_path / "model")


REWRITES = [
    pytest.param(lambda folder: fffner.load(TAGGER).save(folder, overwrite=True), id="another model"),
    pytest.param(lambda folder: fffner.load(folder).save(folder, overwrite=True), id="itself"),
    pytest.param(lambda folder: export_model(folder, None), id="no export"),
    pytest.param(lambda folder: export_model(folder, "int8"), id="int8 export", marks=pytest.mark.slow),
]


def test_the_card_and_the_folder(toy_folder):
    card = (toy_folder / "README.md").read_text()
    training = json.loads((toy_folder / "manifest.json").read_text())["training"]
    assert all(part in card for part in ("LOC, PER", training["data_fingerprint"], '"learning_rate"', "torch", "F1"))
    assert {path.suffix for path in toy_folder.rglob("*.*")} <= {".json", ".safetensors", ".md"}


def test_a_model_of_format_1_still_gives_its_predictions():
    record = fffner.load(FORMAT_1).predict("Tom lives in Los Angeles")
    assert found(record) == [("Tom", "PER"), ("Los Angeles", "LOC")]


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


@pytest.mark.parametrize(
    ("damage", "says"),
    [
        (lambda folder: edit_manifest(folder, format_version=4), "format 4.*Upgrade fffner"),
        (lambda folder: edit_manifest(folder, method="from-the-future"), "from a newer fffner"),
        (lambda folder: edit_manifest(folder, labels=["A"], label_names={"A": "a"}), "does not fit"),
        (lambda folder: edit_manifest(folder, method="tagger", settings={}), "heads.safetensors does not fit"),
        (lambda folder: edit_manifest(folder, settings={"recipe": "paper"}), "heads.safetensors does not fit"),
        (lambda folder: edit_manifest(folder, labels=7), "manifest.json is damaged: labels"),
        (lambda folder: (folder / "manifest.json").write_text("{"), "manifest.json is damaged"),
        (lambda folder: (folder / "manifest.json").unlink(), "no manifest.json"),
        (lambda folder: (folder / "backbone/tokenizer.json").unlink(), "tokenizer.json is missing"),
        (lambda folder: (folder / "backbone/model.safetensors").write_bytes(b"cut"), "model.safetensors has changed"),
    ],
)
def test_a_damaged_or_newer_model_gets_a_clear_error(damage, says, tmp_path):
    damage(shutil.copytree(FORMAT_1, tmp_path / "model"))
    with pytest.raises(fffner.ModelError, match=says):
        fffner.load(tmp_path / "model")


RENAMED = {"labels": ["PER", "PLACE"], "label_names": {"PLACE": "location", "PER": "person"}}


@pytest.mark.parametrize("changes", [RENAMED, {"label_names": {"LOC": "person", "PER": "location"}}])
def test_a_renamed_label_is_refused(changes, tmp_path):
    fffner.load(FORMAT_1).save(folder := tmp_path / "model")
    (folder / "README.md").unlink()
    (folder / "annotations.parquet").unlink()
    edit_manifest(folder, **changes)
    with pytest.raises(fffner.ModelError, match=r"labels in manifest\.json does not fit heads"):
        fffner.load(folder)


@pytest.mark.parametrize(("gone", "left"), [("README.md", "annotations.parquet"), ("annotations.parquet", "README.md")])
def test_an_older_folder_shows_a_renamed_label_by_its_card_or_its_annotations(gone, left, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    (folder / gone).unlink()
    verify_model(folder)
    edit_manifest(folder, **RENAMED)
    with pytest.raises(fffner.ModelError, match=f"does not fit {left}"):
        fffner.load(folder)


def test_an_older_folder_loads_with_an_edited_card(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    (folder / "annotations.parquet").unlink()
    (folder / "README.md").write_text((folder / "README.md").read_text().replace("LOC, PER", "PER (people) and LOC"))
    verify_model(folder)


@pytest.mark.parametrize("stored", [FORMAT_1, TAGGER, EXPORTED])
def test_the_card_of_a_stored_model_is_known_as_unedited(stored):
    assert not is_card_edited(stored, verify_model(stored))


@pytest.mark.parametrize("name", ["backbone/added_tokens.json", "backbone/vocab.txt", "backbone/adapter_config.json"])
def test_an_added_file_that_loading_would_read_is_refused(name, tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    put(folder, {name: b'{"Tom": 5}'})
    with pytest.raises(fffner.ModelError, match=f"{name} was added"):
        fffner.load(folder)
    with pytest.raises(fffner.OutputError, match="Move it first"):
        fffner.load(TAGGER).save(folder, overwrite=True)
    assert (folder / name).exists()


def test_graphs_that_are_not_in_the_manifest_are_neither_run_nor_replaced(tmp_path):
    folder = shutil.copytree(TAGGER, tmp_path / "model")
    shutil.copytree(EXPORTED / "onnx", folder / "onnx")
    with pytest.raises(fffner.OutputError, match="Move it first"):
        export_model(folder, "int8")
    edit_manifest(folder, exported="float32")
    with pytest.raises(fffner.ModelError, match=r"backbone\.onnx was added"):
        fffner.load(folder)


@pytest.mark.parametrize("rewrite", REWRITES)
def test_users_files_modes_and_links_survive(rewrite, folder, tmp_path):
    put(folder, USERS_FILES)
    (folder / "empty").mkdir()
    (folder / "latest.jsonl").symlink_to("data/mine.jsonl")
    modes = {".": 0o700, "backbone": 0o750, "data": 0o500, "annotations.parquet": 0o600, "manifest.json": 0o640}
    for name, mode in modes.items():
        (folder / name).chmod(mode)
    (link := tmp_path / "link").symlink_to(folder)
    rewrite(link)
    assert contents(folder).items() >= USERS_FILES.items()
    assert (folder / "empty").is_dir() and (folder / "latest.jsonl").is_symlink() and link.is_symlink()
    assert {name: (folder / name).stat().st_mode & 0o777 for name in modes} == modes
    assert fffner.load(folder).labels == ("LOC", "PER")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "model"]


@pytest.mark.parametrize("rewrite", REWRITES)
def test_nothing_of_the_old_model_stays_and_an_unedited_card_follows(rewrite, folder):
    rewrite(folder)
    manifest = verify_model(folder)
    assert set(contents(folder)) == {*manifest.files, "manifest.json", "README.md", "annotations.parquet"}
    assert f"| ONNX export | {manifest.exported or 'none'} |" in (folder / "README.md").read_text()


@pytest.mark.parametrize("rewrite", REWRITES[1:3])
def test_damaged_annotations_are_kept_and_do_not_block_prediction(rewrite, folder):
    (folder / "annotations.parquet").write_bytes(b"cut short")
    rewrite(folder)
    assert (folder / "annotations.parquet").read_bytes() == b"cut short"
    assert found(fffner.load(folder).predict(TEXT)) == found(fffner.load(EXPORTED).predict(TEXT))


def test_a_model_whose_manifest_is_damaged_is_left_alone(folder):
    put(folder, {"manifest.json": b"{", "LICENSE": b"MIT"})
    before = contents(folder)
    with pytest.raises(fffner.OutputError, match="cannot be told from yours"):
        fffner.load(TAGGER).save(folder, overwrite=True)
    assert contents(folder) == before


def test_a_model_is_saved_with_its_own_graphs_though_its_folder_holds_others(folder, tmp_path):
    model = fffner.load(folder)
    shutil.rmtree(folder)
    shutil.copytree(FIXTURES / "methods-format-1" / "fff-int8", folder)
    model.save(tmp_path / "copy")
    assert verify_model(tmp_path / "copy").graph_files == verify_model(EXPORTED).graph_files != {}
    assert found(fffner.load(tmp_path / "copy").predict(TEXT)) == found(model.predict(TEXT))


def test_the_working_folder_can_be_the_model(folder, monkeypatch):
    monkeypatch.chdir(folder)
    export_model(Path(), None)
    assert verify_model(Path()).exported is None


def test_an_export_never_puts_back_a_model_that_was_replaced_meanwhile(folder, tmp_path):
    with ThreadPoolExecutor(1) as thread, locked(folder, shared=True):  # as a reader does: the swap has to wait
        export = thread.submit(export_model, folder, None)
        while not (export.done() or any(tmp_path.glob(".model.*.tmp"))):
            time.sleep(0.01)
        newer = shutil.copytree(TAGGER, tmp_path / "newer")
        folder.rename(tmp_path / "older")
        newer.rename(folder)
    with pytest.raises(fffner.OutputError, match="replaced while it was being exported"):
        export.result()
    assert contents(folder) == contents(TAGGER)


@pytest.mark.parametrize("name", ["current", "v1/model", "v1", "v2/model"])
def test_a_version_that_retraining_stored_is_never_written(name, tmp_path):
    models = tmp_path / "models"
    shutil.copytree(TAGGER, models / "v1" / "model")
    (models / "current").symlink_to("v1/model")
    (models / "versions.json").write_text("{}")
    before, model = contents(models), fffner.load(models / "current")
    with pytest.raises(fffner.OutputError, match="fffner retrain"):
        model.save(models / name, overwrite=True)
    with pytest.raises(fffner.OutputError, match="fffner retrain"):
        export_model(models / (name if name == "current" else "v1/model"), None)
    assert contents(models) == before
    model.save(models / "mine")
