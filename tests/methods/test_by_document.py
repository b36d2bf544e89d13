"""Passages, the threshold for documents, and training on first mentions."""

import json
from dataclasses import replace

import pytest
from tiny import toy_corpus

import fffner
from fffner.encoders.pieces import batches
from fffner.methods.passages import half_in_passages, in_passages, passage_of, words_to_encode
from fffner.model.agreement import with_agreement
from fffner.model.export import export_copy
from fffner.records import Record
from fffner.text.sentences import Sentence

FIRST, SECOND = "Ida is far away.", "Tom lives in Los Angeles."


def documents(*, hurried=False, noisy=False):
    """Six documents of ten sentences. A noisy one has the labels of every third sentence alone."""
    corpus, result = toy_corpus(60), []
    for first in range(0, len(corpus), 10):
        text, entities = "", []
        for number, record in enumerate(corpus[first : first + 10]):
            for e in () if noisy and (first // 10 + number) % 3 else record.entities:
                if not hurried or e.text not in text:
                    entities.append(replace(e, start=len(text) + e.start, end=len(text) + e.end))
            text += record.text[0].upper() + record.text[1:] + ". "
        result.append(Record(text, tuple(entities)))
    return result


def scores(model, text):
    """The candidates of the sentence SECOND."""
    entities = next(model.candidates([Record(text)])).entities
    offset = text.index(SECOND)
    return {(e.start - offset, e.text): e.score for e in entities if e.start >= offset}


@pytest.fixture
def train(backbone):
    def train(records, method="probe", **settings):
        settings = {"train": {"min_f1": 0}, **({"sample": {"epochs": 1}} if method != "probe" else {}), **settings}
        return fffner.train(records, method=method, backbone=backbone(), settings=settings)

    return train


def test_passages_fit_the_limit_and_leave_windows_alone():
    whole = [Sentence(tuple(words), ()) for words in ("ab", "cd", "efg", "h")]
    sentences = [*whole, Sentence(tuple("ij"), (), core=(0, 1)), Sentence(tuple("jk"), (), core=(0.5, 2))]
    joined = list(in_passages(sentences, len, 4))
    assert ["".join(passage_of(s)[0]) for s in joined] == ["abcd", "abcd", "efgh", "efgh", "ij", "jk"]
    assert [passage[own] for passage, own in map(passage_of, joined)] == [s.words for s in sentences]
    assert [len(batch) for batch in batches(joined, words_to_encode, 7)] == [2, 3, 1]
    assert ["".join(passage_of(s)[0]) for s in half_in_passages(whole, len, 4)] == ["abcd", "cd", "efgh", "h"]


@pytest.mark.parametrize("method", ["probe", "fff"])
def test_a_neighbour_counts_unless_the_manifest_lacks_by_document(train, method, tmp_path):
    model = train(documents(), method)
    both = scores(model, f"{FIRST} {SECOND}")
    assert both != scores(model, SECOND) != {}
    texts = [FIRST, SECOND, f"{FIRST} {SECOND}"]
    assert list(model.predict_many(texts)) == list(map(model.predict, texts))

    model.save(tmp_path / "model")
    assert scores(fffner.load(tmp_path / "model"), f"{FIRST} {SECOND}") == both
    manifest = json.loads((tmp_path / "model" / "manifest.json").read_text("utf-8"))
    assert manifest.pop("by_document")
    (tmp_path / "model" / "manifest.json").write_text(json.dumps(manifest))
    assert scores(fffner.load(tmp_path / "model"), f"{FIRST} {SECOND}") == scores(model, SECOND)


@pytest.mark.slow
def test_an_export_reads_passages_too(train, tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the onnx extra")
    model, text = train(documents()), f"{FIRST} {SECOND}"
    model.save(tmp_path / "model")
    export_copy(tmp_path / "model", tmp_path / "copy", "float32")
    assert scores(fffner.load(tmp_path / "copy"), text) == pytest.approx(scores(model, text), abs=0.005)


def test_prediction_applies_the_agreement_unless_the_manifest_lacks_by_document(train):
    model, text = train(toy_corpus()), Record("Tom lives in Los Angeles (LA). It is late LA today.")
    plain = replace(model, manifest=model.manifest.model_copy(update={"by_document": False}))
    [agreed], [scored] = model.candidates([text]), plain.candidates([text])
    assert agreed == with_agreement(scored, 0) != scored


@pytest.mark.parametrize(("method", "usual"), [("probe", 0.3), ("fff", 0.25)])
def test_hard_documents_lower_the_threshold_unless_it_is_set(train, method, usual, tmp_path):
    hard, propose = documents(noisy=True), {"label_repeats": False}
    model = train(hard, method, propose=propose)
    model.save(tmp_path / "model")
    assert 0.15 <= fffner.load(tmp_path / "model").default_threshold == model.default_threshold < usual
    assert train(hard, method, propose=propose, model={"threshold": usual}).default_threshold == usual


def test_first_mentions_give_the_model_of_full_annotations_and_a_warning(train, caplog):
    full = train(documents())
    assert "first mention" not in caplog.text
    hurried = train(documents(hurried=True))
    assert caplog.text.count("Only the first mention") == 1
    assert "later mentions" in hurried.manifest.extra_inputs[-1]
    assert scores(hurried, SECOND) == scores(full, SECOND)
    assert scores(train(documents(hurried=True), propose={"label_repeats": False}), SECOND) != scores(full, SECOND)


def test_assess_is_not_misled_by_first_mentions(backbone):
    full, hurried = (fffner.assess(documents(hurried=habit), backbone=backbone()) for habit in (False, True))
    assert (hurried["f1"], hurried["gold"]) == (full["f1"], full["gold"])
    assert hurried["summary"][:-1] == full["summary"] and "Only the first mention" in hurried["summary"][-1]
