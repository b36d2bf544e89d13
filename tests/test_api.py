import json
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice, repeat

import pytest
from tiny import GLANCE, LEARN, toy_corpus

import fffner
from fffner.annotation.findings import CheckResult
from fffner.evaluation.results import EvaluationResult
from fffner.storage.destinations import claimed_checkpoints


def found(record):
    return [(entity.text, entity.label) for entity in record.entities]


def test_predict_returns_a_record_with_offsets_and_scores(toy_model):
    record = toy_model.predict("  Tom\u00a0lives in Los\nAngeles")
    assert [(e.start, e.end, e.text) for e in record.entities] == [(2, 5, "Tom"), (15, 26, "Los\nAngeles")]
    assert all(0.25 <= entity.score <= 1 for entity in record.entities)
    assert toy_model.predict("") == fffner.Record("")


def test_a_lower_threshold_and_nesting_find_more(toy_model):
    text = "in Cape Town they know Rune Berg well"
    sizes = [len(toy_model.predict(text, **flags).entities) for flags in ({}, {"threshold": 0, "nested": True})]
    assert sizes[0] == 2 < sizes[1]


def test_a_span_method_learns_nested_entities(backbone):
    nested = {"text": "Oslo Town is far away", "label": [[0, 9, "ORG"], [0, 4, "LOC"]]}
    model = fffner.train([*toy_corpus(5), nested, nested], backbone=backbone(), settings=LEARN)
    assert found(model.predict(nested["text"], nested=True)) == [("Oslo", "LOC"), ("Oslo Town", "ORG")]
    assert len(model.predict(nested["text"]).entities) == 1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda model: model.predict(["a", "b"]), fffner.InputError),
        (lambda model: model.predict(None), fffner.InputError),
        (lambda model: model.predict_many("one text"), fffner.InputError),
        (lambda model: list(model.predict_many(["a", 3])), fffner.InputError),
        (lambda model: model.predict("a", threshold=50), fffner.ConfigError),
        (lambda _: fffner.train("no such file"), fffner.InputError),
        (lambda _: fffner.train(5), fffner.InputError),
        (lambda _: fffner.train([]), fffner.InputError),
        (lambda _: fffner.train(toy_corpus(5), label_names={"PERS": "person"}), fffner.ConfigError),
        (lambda _: fffner.load("no such folder"), fffner.ModelError),
    ],
)
def test_misuse_raises_the_projects_own_errors(call, error, toy_model):
    with pytest.raises(error):
        call(toy_model)


def test_data_in_memory_is_checked_like_a_file():
    with pytest.raises(fffner.InputError, match="the data passed to train, record 2"):
        fffner.train([{"text": "Ida", "label": [[0, 3, "PER"]]}, {"text": "Ida", "label": [[7, 9, "PER"]]}])


@pytest.mark.parametrize(
    "items",
    [
        [],
        [{"text": "Ida"}],
        [{"words": 3}],
        [{"text": "Ida", "label": [(0, 3, None)]}],
        [{"tokens": ("Ida",), "ner_tags": (1,)}],
        [("Ida", {"entities": [(0, 3, "PER"), (0, 3, "LOC")]})],
    ],
)
def test_data_in_memory_gets_a_files_messages_without_a_file(items, tmp_path, monkeypatch):
    (path := tmp_path / "data.json").write_text(json.dumps(items))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(fffner.InputError) as from_file:
        fffner.train(path)
    with pytest.raises(fffner.InputError) as from_memory:
        fffner.train(iter(items))
    assert str(from_memory.value) == str(from_file.value).replace(str(path), "the data passed to train")


def test_warnings_about_data_in_memory_name_no_file(backbone, caplog):
    data = [{"text": "Ida", "label": [[0, 3, "PER"]]}, {"text": "it is late"}]
    fffner.train(data, method="tagger", backbone=backbone(), settings=GLANCE)
    assert "the data passed to train: records with no key for spans" in caplog.text


def test_a_folder_of_checkpoints_takes_one_training_at_a_time(backbone, tmp_path):
    train = partial(fffner.train, toy_corpus(5), method="tagger", backbone=backbone(), settings=GLANCE)
    with claimed_checkpoints(tmp_path / "checkpoints"), ThreadPoolExecutor(1) as other:
        refusal = other.submit(train, checkpoints=tmp_path / "checkpoints").exception()
    assert isinstance(refusal, fffner.OutputError) and "Another training" in str(refusal)
    train(checkpoints=tmp_path / "checkpoints")


def test_a_whole_document_trains_as_its_sentences(backbone):
    text, entities = "", []
    for record in toy_corpus(60):
        entities += [[len(text) + e.start, len(text) + e.end, e.label] for e in record.entities]
        text += record.text + " "
    model = fffner.train([{"text": text, "label": entities}], backbone=backbone(), settings=GLANCE)
    assert len(model.scorer.network.sentences) > 1
    assert sum(len(sentence.entities) for sentence in model.scorer.network.sentences) == len(entities)


def test_predict_many_streams(toy_model):
    taken = count()
    endless = (text for text, _ in zip(repeat("we met Ida today"), taken, strict=False))
    assert [found(record) for record in islice(toy_model.predict_many(endless), 3)] == [[("Ida", "PER")]] * 3
    assert next(taken) < 1000


def test_a_long_document_keeps_its_offsets(toy_model):
    paragraph = "we met Ida today\n\n"
    record = toy_model.predict(paragraph * 2000)
    assert [entity.start for entity in record.entities] == list(range(7, len(record.text), len(paragraph)))


def test_a_long_line_without_punctuation_is_read_to_its_end(toy_model):
    record = toy_model.predict("we met Ida today " * 1250, threshold=0)
    assert record.entities[-1].end > len(record.text) - 20
    assert all(one.end <= other.start for one, other in zip(record.entities, record.entities[1:], strict=False))


def test_a_result_does_not_depend_on_its_neighbours(toy_folder, monkeypatch):
    monkeypatch.setenv("FFFNER_PRECISION", "bfloat16")
    model, texts = fffner.load(toy_folder), [record.text for record in toy_corpus(8, seed=3)] + ["Oslo " * 70]
    for together, text in zip(model.predict_many(texts), texts, strict=True):
        alone = model.predict(text)
        assert found(together) == found(alone)
        assert [e.score for e in together.entities] == pytest.approx([e.score for e in alone.entities], abs=0.02)


def test_the_spacy_component(toy_folder, tmp_path):
    spacy = pytest.importorskip("spacy", reason="needs the spacy extra")
    nlp = spacy.blank("en")
    nlp.add_pipe("fffner", config={"model": str(shutil.copytree(toy_folder, tmp_path / "model"))})
    nlp.to_disk(tmp_path / "pipeline")
    shutil.rmtree(tmp_path / "model")
    first, second = spacy.load(tmp_path / "pipeline").pipe(["Tom lives in Los Angeles", ""])
    assert [(entity.text, entity.label_) for entity in first.ents] == [("Tom", "PER"), ("Los Angeles", "LOC")]
    assert len(first.spans["fffner"].attrs["scores"]) == 2
    assert second.ents == nlp("it is late today").ents == ()


def test_spacy_can_inspect_a_component_whose_folder_is_gone(tmp_path):
    """spaCy looks for several attributes, in an order that changes from one process to the next."""
    nlp = pytest.importorskip("spacy", reason="needs the spacy extra").blank("en")
    component = nlp.add_pipe("fffner", config={"model": str(tmp_path / "gone")})
    assert not hasattr(component, "model")
    with pytest.raises(fffner.ModelError, match="there is no such folder"):
        nlp("Tom lives in Oslo")


def test_suggest_works_with_and_without_a_model(toy_model):
    texts = ["Nobody here has read this long note yet.", None, "Then we met Ida today in Oslo.", toy_corpus(1)[0].text]
    assert len(fffner.suggest(texts, exclude=texts[:1])) == 2
    picked = fffner.suggest(texts, model=toy_model)
    assert sorted(record.text for record in picked) == [texts[0], texts[2]]
    assert all(record.entities == toy_model.predict(record.text).entities for record in picked)
    with pytest.raises(fffner.InputError, match="takes a list of texts"):
        fffner.suggest(texts[0])


def test_results_have_the_keys_that_their_types_declare(toy_model, backbone):
    assert toy_model.evaluate(toy_corpus(3)).keys() == EvaluationResult.__required_keys__
    assert fffner.check(toy_corpus(3), backbone=backbone()).keys() == CheckResult.__required_keys__
