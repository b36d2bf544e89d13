"""What a model tells of its training text and of the machine that trained it, and what it still recognises."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from tiny import GLANCE, ROOT, toy_corpus

import fffner
from fffner import Entity, Record
from fffner.formats import write
from fffner.formats.parsing.tags import record_from_tokens
from fffner.methods.probe.network import context_on_encoders
from fffner.model.model import save_model
from fffner.training import distillation
from fffner.training.fitting import Fitting, make_context

OLD = ROOT / "tests" / "fixtures" / "methods-format-1" / "tagger"
SECRETS = ["Zyxwick", "Qorvath", "hidden-place"]
SENTENCES = ["Zyxwick rang the office on Monday.", "Then Qorvath left for the coast.", "Nobody has seen them since."]
NEW = "The ferry was late again this morning."


def named(text, name="", **meta):
    start = text.find(name)
    return Record(text, (Entity(start, start + len(name), "PER", name),) if name else (), meta=meta)


DATA = [*toy_corpus(5), named(" ".join(SENTENCES), "Zyxwick", doc_id="Qorvath-20240611")]


def leaks(model):
    """The secrets in any byte of a folder or a pickle. Parquet is compressed, so such a file counts by itself."""
    files = [file for file in model.rglob("*") if file.is_file()] if isinstance(model, Path) else []
    content = (b"".join(map(Path.read_bytes, files)) if files else pickle.dumps(model)).lower()
    found = [secret for secret in SECRETS if secret.lower().encode() in content]
    return found + [file.name for file in files if file.suffix == ".parquet"]


@pytest.fixture(scope="module")
def hidden(backbone, tmp_path_factory):
    """A folder with a backbone, whose files name their own place as those of older transformers do, and a corpus."""
    folder = tmp_path_factory.mktemp("hidden-place")
    shutil.copytree(backbone(), folder / "bert")
    paths = {
        "config.json": ["_name_or_path"],
        "tokenizer_config.json": ["name_or_path", "special_tokens_map_file", "tokenizer_file", "vocab_file"],
    }
    for name, keys in paths.items():
        file = folder / "bert" / name
        file.write_text(json.dumps(json.loads(file.read_text()) | {key: str(folder / key) for key in keys}))
    write(DATA, "jsonl", folder / "corpus.jsonl")
    (folder / "rules.csv").write_text("label,pattern\nDAY,today\n")
    return folder


@pytest.fixture(scope="module")
def train(hidden):
    def call(data=DATA, method="tagger", settings=(), **options):
        return fffner.train(data, method=method, backbone=hidden / "bert", settings=GLANCE | dict(settings), **options)

    return call


@pytest.fixture(scope="module")
def model(train, tmp_path_factory):
    train().save(folder := tmp_path_factory.mktemp("private") / "model")
    return fffner.load(folder)


@pytest.mark.parametrize(
    ("method", "setting", "file"),
    [
        ("fff", "second", "bert"),
        ("probe", "second", "bert"),
        ("structshot", "source", "corpus.jsonl"),
        ("entlm", "corpus", "corpus.jsonl"),
    ],
)
def test_a_model_holds_no_training_text_and_no_local_path(method, setting, file, train, hidden, tmp_path):
    model = train(method=method, settings={"propose": {setting: str(hidden / file)}}, rules=hidden / "rules.csv")
    model.save(tmp_path / "model")
    assert leaks(tmp_path / "model") == [] and set(leaks(model)) <= {"hidden-place"}
    assert fffner.load(tmp_path / "model").predict(NEW, threshold=0) == model.predict(NEW, threshold=0)


@pytest.mark.parametrize("method", ["fff", "probe"])
def test_a_new_probe_can_learn_on_a_models_encoders_without_their_paths(method, train, hidden, tmp_path):
    train(method=method, settings={"propose": {"second": str(hidden / "bert")}}).save(tmp_path / "model")
    context = context_on_encoders(fffner.load(tmp_path / "model").scorer, "v1")
    shutil.rmtree(tmp_path / "model")
    probe = Fitting(context, toy_corpus()).run()
    assert probe.predict(DATA[0].text).entities[0].text == "Tom"


def test_a_relative_path_is_left_out_too(hidden, tmp_path, monkeypatch):
    monkeypatch.chdir(hidden.parent)
    fffner.train(DATA, method="tagger", backbone=f"{hidden.name}/bert", settings=GLANCE).save(tmp_path / "model")
    assert leaks(tmp_path / "model") == []


def test_the_pipelines_models_and_students_hold_none_either(hidden, tmp_path):
    context = make_context("tagger", str(hidden / "bert"), GLANCE, {"LOC": "place", "PER": "person"})
    save_model(Fitting(context, DATA).run(), tmp_path / "teacher")
    teacher, text = fffner.load(tmp_path / "teacher"), [Record("Qorvath is far away")]
    student = distillation.distill(teacher, DATA[:1], text, backbone=str(hidden / "bert"), settings=GLANCE)
    save_model(student, tmp_path / "student")
    assert leaks(tmp_path / "teacher") == leaks(tmp_path / "student") == []
    assert fffner.load(tmp_path / "student").evaluate(DATA)["trained_on"] == len(DATA)


def test_the_student_of_an_old_model_gets_neither_its_path_nor_its_abbreviations(backbone, tmp_path):
    manifest = shutil.copytree(OLD, tmp_path / "old") / "manifest.json"
    private = {"backbone": "/hidden-place/bert", "splitting": {"abbreviations": ["zyxwick."]}}
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | private))
    teacher = fffner.load(tmp_path / "old")
    student = distillation.distill(teacher, teacher.gold(), [Record(NEW)], backbone=backbone(), settings=GLANCE)
    save_model(student, tmp_path / "student")
    assert leaks(tmp_path / "student") == []
    assert len(list(student.sentences(Record("We met Zyxwick. Berg there.")))) == 1


def test_spacy_writes_no_training_text(model, tmp_path):
    nlp = pytest.importorskip("spacy", reason="needs the spacy extra").blank("en")
    model.save(tmp_path / "model")
    nlp.add_pipe("fffner", config={"model": str(tmp_path / "model")})
    nlp.to_disk(tmp_path / "pipeline")
    assert leaks(tmp_path / "pipeline") == leaks(nlp.to_bytes()) == []


def test_kept_annotations_stay_until_they_are_removed(train, model, tmp_path):
    train(keep_annotations=True).edit(threshold=0.5).save(folder := tmp_path / "model")
    kept = fffner.load(folder)
    assert kept.gold() == DATA
    bare = kept.edit(annotations=False)
    assert bare.evaluate(DATA)["trained_on"] is None and not bare.annotations
    model.save(folder, overwrite=True)
    assert leaks(folder) == []


def test_an_old_folder_keeps_its_annotations(tmp_path):
    fffner.load(OLD).edit(threshold=0.5).save(tmp_path / "model")
    assert (tmp_path / "model/annotations.parquet").read_bytes() == (OLD / "annotations.parquet").read_bytes()


@pytest.mark.parametrize(
    ("text", "seen"),
    [
        (DATA[0].text, True),
        (SENTENCES[1], True),
        (record_from_tokens(SENTENCES[1].replace(".", " .").split(), ["O"] * 7), True),
        (" ".join(SENTENCES[1:]), True),
        (f"{NEW}\n{DATA[0].text}\n{NEW}", True),
        (f"{NEW} {DATA[0].text}. {NEW}", True),
        (f"{NEW} {SENTENCES[2]} It often is.", False),  # two documents may share a stock phrase
        (NEW, False),
    ],
)
def test_evaluate_knows_a_part_of_a_training_document_and_the_reverse(text, seen, model):
    gold = [named("It was Ida who came last.", "Ida"), Record(text) if isinstance(text, str) else text]
    result = model.evaluate(gold)
    assert result["trained_on"] == seen
    assert any("trained on 1 of these 2 records" in warning for warning in result["warnings"]) == seen


def test_an_old_model_knows_a_sentence_inside_a_gold_document():
    old = fffner.load(OLD)
    assert old.evaluate([named(f"Ida came. {old.annotations[0].text}. {NEW}", "Ida")])["trained_on"] == 1


def in_documents(frame, names, ids=range(1, 9)):
    return [named(frame.format(name), name, doc_id=id_) for id_, name in zip(ids, names, strict=True)]


def test_evaluate_knows_a_named_document_and_takes_no_counter_for_a_name(train):
    def warns(gold):
        return any("documents" in warning for warning in model.evaluate(gold)["warnings"])

    names = [f"{letter}anna" for letter in "BCDFGHJK"]
    model = train([DATA[-1], *in_documents("We met {} today.", names)])
    assert warns([named(NEW, "ferry", doc_id="Qorvath-20240611")])
    assert not warns([named(NEW, "ferry", doc_id="Qorvath-20240612")])
    assert warns(in_documents("Nobody knows where {} is.", names))
    assert not warns(in_documents("Nobody knows where {} is.", names[::-1]))
    assert not warns(in_documents("Nobody knows where {} is.", [f"{name}belle" for name in names]))


def test_a_text_that_is_short_enough_to_guess_gets_no_hash(train):
    data = [*toy_corpus(5), named("Zyxwick Qorvath", "Zyxwick")]
    model = train(data)
    result = model.evaluate(data)
    assert result["trained_on"] == 5 and "at least 5 of" in result["warnings"][0]
    assert model.evaluate(data, annotations=data)["trained_on"] == 6


def test_the_hashes_are_salted_and_bounded(train, model, monkeypatch):
    assert train(DATA[1:]).manifest.hashes[0].salt != model.manifest.hashes[0].salt
    monkeypatch.setattr("fffner.model.overlap.MOST_HASHES", 100)
    many = [named(f"Ida wrote letter number {number}", "Ida") for number in range(300)]
    bounded = train(many)
    assert len(bounded.manifest.hashes[0].bits) < 800
    assert "at least 100 of" in bounded.evaluate(many)["warnings"][0]


def test_suggest_leaves_out_the_training_text_without_holding_it(model):
    picked = fffner.suggest([DATA[0].text, f"{SENTENCES[0]} {NEW} {SENTENCES[2]}"], model=model)
    assert [record.text for record in picked] == [NEW]
