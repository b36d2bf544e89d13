"""What every method must do, whatever its design."""

import pytest
import torch
from tiny import GLANCE, LEARN, toy_corpus

import fffner
from fffner.config.base import merge
from fffner.evaluation.metrics import measure
from fffner.methods import METHODS
from fffner.training.fitting import Fitting, _read_epoch, make_context

GENERATIVE = ("genre", "tanl", "template")
CHANGES = {
    "fff": {"sample": {"epochs": 60, "negatives": 4}},
    "genre": {"sample": {"epochs": 100, "batch_size": 8}},
    "tanl": {"sample": {"epochs": 100, "batch_size": 8}},
    "entlm": {"sample": {"epochs": 60, "batch_size": 4}},
    "template": {"sample": {"epochs": 80}},
}
QUICK = [
    *((method, "bert") for method in METHODS if method not in GENERATIVE and not method.startswith("fff-")),
    ("genre", "bart"),
    ("template", "bart"),
    ("tagger", "bart"),
]
SYSTEMS = [
    pytest.param(*system, marks=() if system in QUICK else pytest.mark.slow)
    for system in [
        *((method, "bart" if method in GENERATIVE else "bert") for method in METHODS),
        *((method, "t5") for method in GENERATIVE),
        *(("fff", family) for family in ("roberta", "xlm-roberta", "distilbert", "modernbert", "deberta-v2", "bart")),
        ("tagger", "bart"),
        ("entlm", "roberta"),
    ]
]
AWKWARD = [
    "",
    " \n",
    "[ Tom | person ] { lives } in <mask> [MASK] </s> Oslo",
    "闻人栖月 🎉 \u200b \ud83d",
    "Tom " * 150,
]


@pytest.mark.parametrize(("method", "family"), SYSTEMS)
def test_learns_a_small_corpus_and_survives_saving(method, family, backbone, tmp_path):
    corpus = toy_corpus(10)
    model = fffner.train(
        corpus,
        method=method,
        backbone=backbone(family),
        settings=merge(LEARN, CHANGES.get(method.partition("-")[0], {})),
    )
    predicted = list(model.predict_many(record.text for record in corpus))
    assert measure(corpus, [record.entities for record in predicted]).f1 >= 80

    model.save(tmp_path / "model")
    loaded = fffner.load((tmp_path / "model").rename(tmp_path / "moved"))
    assert_same(loaded.predict_many(record.text for record in corpus), predicted)
    assert_same((loaded.predict(record.text) for record in corpus[:5]), predicted[:5])

    for text, record in zip(AWKWARD, loaded.predict_many(AWKWARD), strict=True):
        assert record.text == text
        assert all(text[e.start : e.end] == e.text and 0 <= e.score <= 1 for e in record.entities)


def assert_same(records, others):
    for record, other in zip(records, others, strict=True):
        assert [(e.start, e.end, e.label) for e in record.entities] == [
            (e.start, e.end, e.label) for e in other.entities
        ]
        assert [e.score for e in record.entities] == pytest.approx([e.score for e in other.entities], abs=2e-4)


@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("probe", "prototype")])
def test_the_losses_of_a_steps_parts_add_up(method, backbone, tmp_path):
    family = "bart" if method in GENERATIVE else "bert"
    fitting = Fitting(
        make_context(method, backbone(family), GLANCE, {"PER": "person", "LOC": "location"}), toy_corpus()
    )
    fitting.propose(tmp_path)
    step = _read_epoch(fitting.sample(tmp_path, tmp_path)[0])[0]
    # Between two sentences: a shared row's margins follow the spans in it.
    cut = next(index for index, example in enumerate(step) if example.sentence != step[0].sentence)
    torch.manual_seed(0)
    instance = fitting.method.network(fitting.context)
    instance.start(fitting.sentences, tmp_path)
    with torch.no_grad():
        whole, *parts = (instance.eval().loss(part, step).item() for part in (step, step[:cut], step[cut:]))
    assert whole == pytest.approx(sum(parts), rel=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_the_paper_recipe_runs_on_one_sentence_of_one_type(method, backbone):
    family = "bart" if method in GENERATIVE else "bert"
    model = fffner.train(toy_corpus()[1:2], method=method, recipe="paper", backbone=backbone(family), settings=GLANCE)
    assert model.labels == ("PER",)
    assert model.predict("we met Ida").text == "we met Ida"


@pytest.mark.parametrize("method", GENERATIVE)
def test_an_encoder_is_refused_where_text_must_be_written(method, backbone):
    with pytest.raises(fffner.ModelError, match="needs an encoder-decoder backbone"):
        fffner.train(toy_corpus(), method=method, backbone=backbone())
