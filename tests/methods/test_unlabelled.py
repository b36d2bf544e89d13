"""Learning from unlabelled text."""

import pickle

import numpy as np
import pytest
from tiny import GLANCE, distinct_toy_corpus, toy_corpus
from typer.testing import CliRunner

import fffner
from fffner.cli import app
from fffner.formats import write
from fffner.methods.probe import fitting as model
from fffner.methods.probe.scoring import type_logits
from fffner.methods.spans import word_features
from fffner.text.sentences import Sentence, Span
from fffner.training import fitting

LABELS = ["A", "B", "C"]
TEXTS = [record.text + " again" for record in distinct_toy_corpus()[:70]]


def type_accuracies(*, names_have_types, seed):
    """Without and with self-training, on vectors in which a mention's type shows faintly through noise."""
    random = np.random.default_rng(seed)

    def made():
        name = random.integers(30)
        kind = name % 3 if names_have_types else random.integers(3)
        words, vectors = (f"w{random.random()}", "in", f"name{name}", "now"), random.normal(size=(4, 90))
        vectors[2, :30] += 4
        vectors[2, 30 + 20 * kind :][:20] += 0.9
        return Sentence(words, (), (Span(2, 3, LABELS[kind]),)), word_features(words, vectors).astype(np.float32)

    annotated, unlabelled, test = ([made() for _ in range(count)] for count in (12, 600, 400))
    bare = [(Sentence(sentence.words, ()), features) for sentence, features in unlabelled]

    def accuracy(text):
        weights, *_ = model.fit(*zip(*annotated, strict=True), LABELS, 0, text)
        found = [LABELS[type_logits(features, np.array([[2, 3]]), weights).argmax()] for _, features in test]
        return np.mean([label == s.entities[0].label for label, (s, _) in zip(found, test, strict=True)])

    return accuracy(None), accuracy(bare)


def test_self_training_improves_the_types():
    before, after = np.mean([type_accuracies(names_have_types=True, seed=seed) for seed in range(3)], 0)
    assert after > before + 0.02


def test_it_changes_nothing_where_a_name_says_nothing_of_its_type():
    before, after = type_accuracies(names_have_types=False, seed=0)
    assert after == before


@pytest.mark.parametrize("method", ["fff", "probe"])
def test_a_model_learns_from_the_text_says_so_and_does_not_keep_it(method, backbone, tmp_path):
    def train(**options):
        settings = GLANCE if method == "fff" else {}
        return fffner.train(toy_corpus(), method=method, backbone=backbone(), settings=settings, **options)

    plain, taught = train(), train(unlabelled=[*TEXTS, "", "Tom knows Zanzibar"])
    before, after = (trained.predict("Tom lives in Los Angeles").entities for trained in (plain, taught))
    assert [(e.text, e.label) for e in after] == [("Tom", "PER"), ("Los Angeles", "LOC")]
    assert [e.score for e in after] != [e.score for e in before]
    taught.save(tmp_path / "model")
    assert "71 unlabelled sentences" in (tmp_path / "model" / "README.md").read_text("utf-8")
    assert fffner.load(tmp_path / "model").predict("Tom lives in Los Angeles").entities == after
    assert b"Zanzibar" not in pickle.dumps(taught)


def test_the_command_reads_a_bounded_choice_of_lines_and_none_that_is_held_out(backbone, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level("INFO", "fffner")
    monkeypatch.setattr(fitting, "MOST_UNLABELLED", 5)
    write(toy_corpus(), "jsonl", tmp_path / "a.jsonl")
    write(toy_corpus(1), "jsonl", tmp_path / "gold.jsonl")
    (tmp_path / "texts.txt").write_text("\r\n\r\n".join([*TEXTS[:8], toy_corpus(1)[0].text]))
    command = "train a.jsonl -o model --method probe --unlabelled texts.txt --held-out gold.jsonl --backbone"
    result = CliRunner().invoke(app, [*command.split(), backbone()])
    assert result.exit_code == 0, result.exception
    assert "5 of the 8 unlabelled sentences" in caplog.text and "has no effect" in caplog.text


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"unlabelled": "absent.txt"}, fffner.InputError, "absent.txt does not exist"),
        ({"unlabelled": ["", " "]}, fffner.InputError, "holds no text"),
        ({"unlabelled": ["Tom", 3]}, fffner.InputError, "Text 2"),
        ({"unlabelled": TEXTS, "method": "tagger"}, fffner.ConfigError, "Only the probe"),
        ({"unlabelled": TEXTS, "recipe": "paper"}, fffner.ConfigError, "Only the probe"),
    ],
)
def test_text_that_cannot_be_used_is_refused(options, error, message, backbone):
    with pytest.raises(error, match=message):
        fffner.train(toy_corpus(5), backbone=backbone(), **options)
