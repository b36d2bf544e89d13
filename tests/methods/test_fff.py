"""Pins FFF-NER to the paper: its input, its sampler and its losses."""

import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file
from tiny import GLANCE, toy_corpus

import fffner
from fffner import Entity, Record
from fffner.config.base import merge
from fffner.encoders.loading import load_network, load_tokenizer
from fffner.encoders.pieces import Pieces
from fffner.methods.base import Example
from fffner.methods.fff import method as sampling
from fffner.methods.fff.network import _vote
from fffner.methods.fff.scoring import MARKERS, Doubt, Formulation
from fffner.methods.probe import fitting as model
from fffner.methods.probe.scoring import Candidates, candidates
from fffner.methods.spans import case_features, is_entity, negative_spans, word_features
from fffner.text.sentences import Sentence, Span
from fffner.training.fitting import Fitting, _read_epoch, make_context

WORDS = ("Tom", "lives", "in", "Los", "Angeles")
NAMES = {"PER": "person", "LOC": "location"}


def sentence(length, *entities):
    return Sentence(tuple(f"w{i}" for i in range(length)), (), tuple(Span(a, b, "X") for a, b in entities))


@pytest.fixture(scope="module")
def bert_pieces():
    return Pieces(load_tokenizer("google-bert/bert-base-uncased"))


@pytest.mark.parametrize(
    ("method", "expected", "reads"),
    [
        ("fff", "[CLS] tom lives in [ [MASK] ] [ los angeles ] [ [MASK] ] [SEP]", (5, 12)),
        ("fff-not-mask", "[CLS] tom lives in [ span ] [ los angeles ] [ type ] [SEP]", (5, 12)),
        ("fff-no-brackets", "[CLS] tom lives in [MASK] los angeles [MASK] [SEP]", (4, 7)),
        ("fff-together", "[CLS] tom lives in [ los angeles ] [ [MASK] ] [SEP]", (9, 9)),
    ],
)
def test_the_papers_example(method, expected, reads, bert_pieces):
    formulation = Formulation(bert_pieces, MARKERS[method])
    row = formulation.separate(formulation.encode(WORDS), (3, 5))
    assert bert_pieces.tokenizer.convert_ids_to_tokens(row.ids) == expected.split()
    assert tuple(row.reads) == reads


def test_the_texts_brackets_and_masks_are_no_markers(bert_pieces):
    formulation = Formulation(bert_pieces, MARKERS["fff"])
    row = formulation.separate(formulation.encode(["[", "[MASK]", "]", "Oslo"]), (3, 4))
    pieces = Counter(bert_pieces.tokenizer.convert_ids_to_tokens(row.ids))
    assert (pieces["[MASK]"], pieces["["], pieces["]"]) == (2, 3, 3)


def test_a_span_in_a_shared_row_sees_the_papers_pieces_at_the_papers_positions(bert_pieces):
    formulation = Formulation(bert_pieces, MARKERS["fff"])
    encoded, spans = formulation.encode(WORDS * 3), [(3, 5), (5, 6), (4, 9)]
    shared = formulation.shared(encoded, spans)
    for number, span in enumerate(spans):
        separate = formulation.separate(encoded, span)
        for read, position in zip(shared.reads[2 * number : 2 * number + 2], separate.reads, strict=True):
            seen = sorted((shared.positions[i], shared.ids[i]) for i in np.flatnonzero(shared.mask[read]))
            assert seen == list(enumerate(separate.ids))
            assert shared.positions[read] == position


def test_the_papers_negative_distribution():
    three = sentence(3, (0, 1))
    spans = negative_spans(three)
    weights = sampling.overlap_weights(three, spans)
    expected = [0.2728, 0.2309, 0.1654, 0.1654, 0.1654]
    assert spans.tolist() == [[0, 2], [0, 3], [1, 2], [1, 3], [2, 3]]
    assert weights / weights.sum() == pytest.approx(expected, abs=1e-4)
    random = np.random.default_rng(0)
    drawn = Counter(tuple(sampling.draw(spans, weights, 1, random)[0]) for _ in range(8000))
    assert [drawn[tuple(span)] / 8000 for span in spans] == pytest.approx(expected, abs=0.015)


def test_the_fast_recipes_weights():
    assert sampling.rank_weights(3) == pytest.approx([2**-1.5, 3**-1.5, 4**-1.5])


def draw(backbone, folder, settings, records):
    fitting = Fitting(make_context("fff", backbone(), settings, NAMES), records)
    fitting.propose(folder)
    return fitting, [
        [example for step in _read_epoch(path) for example in step] for path in fitting.sample(folder, folder)
    ]


def untrained_scorer(fitting):
    return fitting.method.load(fitting.method.network(fitting.context).eval().parts())


def long_record():
    return Record("Tom lives in Oslo" + " today" * 26, (Entity(0, 3, "PER", "Tom"), Entity(13, 17, "LOC", "Oslo")))


@pytest.mark.parametrize(("alpha", "count"), [(3, 3 * (30 + 10 * 2)), (1, 50), (100, 30 * 31 // 2 - 2)])
def test_the_paper_recipe_draws_its_count_afresh_each_epoch(alpha, count, backbone, tmp_path):
    _, epochs = draw(backbone, tmp_path, {"recipe": "paper", "sample": {"alpha": alpha}}, [long_record()])
    assert len(epochs) == 30
    for examples in epochs:
        assert len(set(examples)) == len(examples) == count + 2
        assert {e for e in examples if e.label} == {Example(0, 0, 1, "PER"), Example(0, 3, 4, "LOC")}
    assert (set(epochs[0]) != set(epochs[1])) == (alpha < 100)


def test_a_length_cap_holds_for_negatives_and_for_scoring(backbone, tmp_path):
    settings = {"recipe": "paper", "model": {"max_span_words": 2}}
    fitting, epochs = draw(backbone, tmp_path, settings, [long_record()])
    assert max(example.end - example.start for example in epochs[0]) == 2
    with torch.no_grad():
        assert len(untrained_scorer(fitting).score(fitting.sentences)[0]) == 30 + 29


def test_the_paper_recipe_is_table_5_and_scores_every_span(backbone, tmp_path):
    fitting, _ = draw(backbone, tmp_path, {"recipe": "paper"}, toy_corpus(1))
    settings = fitting.context.settings
    assert (settings.sample.batch_size, settings.sample.alpha, settings.model.context) == (32, 3, "separate")
    assert (settings.train.learning_rate, settings.train.warmup, settings.train.schedule) == (2e-5, 0, "linear")
    with torch.no_grad():
        assert len(untrained_scorer(fitting).score([Sentence(WORDS, ())])[0]) == 15


def test_the_fast_recipe_draws_negatives_for_each_entity(backbone, tmp_path):
    fitting, epochs = draw(backbone, tmp_path, {"sample": {"negatives": 2}}, toy_corpus())
    negatives = Counter(example.sentence for example in epochs[0] if example.label is None)
    assert negatives == {index: 2 * max(1, len(s.entities)) for index, s in enumerate(fitting.sentences)}
    assert set(epochs[0]) != set(epochs[1])


def test_the_loss_is_detection_over_all_spans_plus_type_over_entities(backbone, tmp_path):
    fitting, _ = draw(backbone, tmp_path, {"recipe": "paper"}, [long_record()])
    network = fitting.method.network(fitting.context).eval()
    network.start(fitting.sentences, tmp_path)
    step = [Example(0, 0, 1, "PER"), Example(0, 0, 2), Example(0, 5, 9)]
    with torch.no_grad():
        rows = list(network.formulation.rows(fitting.sentences[0], [example.range for example in step]))
        is_entity, which_type = (logits.log_softmax(-1) for logits in network.logits(rows))
        detection = -(is_entity[0, 1] + is_entity[1, 0] + is_entity[2, 0]) / 3
        assert network.loss(step, step).item() == pytest.approx((detection - which_type[0, 1]).item(), rel=1e-5)


def test_the_probe_keeps_long_entities_where_the_fold_has_them():
    random = np.random.default_rng(0)

    def made():
        start, length = random.integers(0, 8), random.integers(10, 20)
        plain = sentence(30, (start, start + length))
        vectors = random.normal(size=(30, 40))
        vectors[start : start + length, :10] += 1.5
        words = (*plain.words[:-1], str(random.random()))
        return Sentence(words, (), plain.entities), word_features(words, vectors)

    train, test = ([made() for _ in range(30)] for _ in range(2))
    weights, *_ = model.fit(*zip(*train, strict=True), ["X"], 0)
    found = [candidates(s.words, vectors, weights).spans for s, vectors in test]
    assert sum(is_entity(s, spans).any() for (s, _), spans in zip(test, found, strict=True)) >= 27
    assert sum(map(len, found)) < 30 * 465 / 10  # a tenth of all spans


def test_the_probe_decides_less_from_more_sentences_and_more_if_the_heads_read_them_once(backbone):
    def weight(count, epochs):
        settings = GLANCE | {"sample": {"epochs": epochs}}
        return fffner.train(toy_corpus(count), backbone=backbone(), settings=settings).scorer.probe_weight

    assert weight(5, epochs=2) == pytest.approx(0.85)
    assert 0.4 <= weight(150, epochs=2) < 0.7
    assert weight(5, epochs=1) == pytest.approx(1 - 0.15 / 2)


def test_a_span_is_in_doubt_unless_it_is_unlikely_or_sure_or_overlaps_a_sure_one():
    spans = np.array([(0, 2), (1, 3), (2, 3), (3, 4), (4, 5)])
    types = np.array([[9, 0], [9, 0], [9, 0], [9, 0], [0, 0]])
    found = Candidates(spans, np.array([4, 0, 0, -3, 4]), types)
    assert Doubt(0.15, 0.8).among(found).tolist() == [False, False, True, False, True]
    assert Doubt().among(found).all()


def test_the_heads_run_only_on_spans_in_doubt_unless_their_weight_is_given(backbone, monkeypatch):
    def spans_read(settings):
        model = fffner.train(toy_corpus(), backbone=backbone(), settings=GLANCE | settings)
        encoder, reads = model.scorer.encoder, []
        monkeypatch.setattr(model.scorer, "encoder", lambda rows: reads.extend(r.reads for r in rows) or encoder(rows))
        assert sum(len(record.entities) for record in model.predict_many(toy_corpus())) > 0
        return sum(map(len, reads))

    assert spans_read({}) < spans_read({"model": {"probe_weight": 0.85}}) / 2


@pytest.mark.parametrize(
    ("sentences", "types", "sample", "readings"),
    [
        (60, 4, {}, 300),
        (100, 4, {}, 400),
        (3000, 4, {}, 1000),
        (200, 40, {}, 1000),
        (400, 80, {}, 2000),
        (500, 4, {"epochs": 5}, 2500),
    ],
)
def test_many_sentences_take_turns_unless_the_epochs_are_given(sentences, types, sample, readings):
    settings = sampling.FffSettings(sample=sample)
    epochs = sampling._epoch_sentences(settings, sentences, types, np.random.default_rng(0))
    counts = Counter(index for epoch in epochs for index in epoch)
    assert (len(epochs), len(counts), counts.total()) == (5, min(sentences, readings), readings)
    assert max(counts.values()) - min(counts.values()) <= 1


@pytest.mark.parametrize(
    ("sentences_an_epoch", "passes", "weight", "type_share"),
    [(20, 5, 0.85, 0.6), (240, 5, 0.425, 0.6), (2000, 5, 0.4, 0.6), (60, 1, 0.925, 0.3), (240, 0.5, 0.85625, 0.15)],
)
def test_the_heads_shares_follow_how_much_they_read(sentences_an_epoch, passes, weight, type_share):
    vote = _vote(sentences_an_epoch, passes)
    assert (vote["weight"], vote["type_share"]) == pytest.approx((weight, type_share))


def test_every_sentence_gets_ranked_negatives_though_only_some_are_left_out(backbone, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "_MOST_WORDS", 30)
    fitting, _ = draw(backbone, tmp_path, GLANCE, toy_corpus())
    for ranked, s in zip(sampling.ranked_negatives(tmp_path), fitting.sentences, strict=True):
        assert sorted(ranked.tolist()) == negative_spans(s).tolist()


@pytest.mark.parametrize(
    ("family", "changes", "copied"),
    [
        ("bert", {}, set()),
        ("bert", {"train": {"freeze_embeddings": False}}, {"word_embeddings"}),
        ("bert", {"propose": {"layers": [6, 12]}}, {"layer.1"}),
        ("bart", {"train": {"freeze_embeddings": False}}, {"layers.0", "embed_tokens"}),
    ],
)
def test_the_probe_reads_untrained_weights_and_stores_no_frozen_one_twice(family, changes, copied, backbone, tmp_path):
    settings = merge(GLANCE | {"model": {"probe_weight": 1, "threshold": 0.01}}, changes)
    trained = fffner.train(toy_corpus(), backbone=backbone(family), settings=settings)
    trained.save(tmp_path / "model")
    assert {path.parent.name for path in tmp_path.glob("model/*/*.safetensors")} == {"backbone"}
    stored = [name for name in load_file(tmp_path / "model" / "heads.safetensors") if ".network." in name]
    parts = ("word_embeddings", "embed_tokens", "layer.0", "layer.1", "layers.0", "decoder.layers")
    assert {part for part in parts if any(part in name for name in stored)} == copied

    layers = {"propose": {"layers": [6, 8]} | changes.get("propose", {}), "model": {"threshold": 0.01}}
    probe = fffner.train(toy_corpus(), method="probe", backbone=backbone(family), settings=layers)
    expected = probe.predict(" ".join(WORDS)).entities
    for same in (trained, fffner.load(tmp_path / "model"), pickle.loads(pickle.dumps(trained))):
        found = same.predict(" ".join(WORDS)).entities
        assert [(e.text, e.label) for e in found] == [(e.text, e.label) for e in expected] != []
        assert [e.score for e in found] == pytest.approx([e.score for e in expected], abs=1e-3)


def test_a_proposal_of_the_first_release_still_trains(backbone, tmp_path):
    fitting = Fitting(make_context("fff", backbone(), GLANCE, NAMES), toy_corpus())
    fitting.propose(tmp_path)
    kept = {name: load_file(tmp_path / "probe.safetensors")[name] for name in ("negatives", "ends")}
    save_file(kept | {"word_weights": np.zeros((38, 3), np.float32)}, tmp_path / "probe.safetensors")
    (samples := tmp_path / "samples").mkdir()
    fitting.sample(tmp_path, samples)
    assert fitting.train(tmp_path, samples).manifest.training.f1_on_training_text > 80


def test_a_probe_that_cannot_be_written_is_an_output_error(backbone, tmp_path):
    with pytest.raises(fffner.OutputError, match=r"Cannot write .*probe\.safetensors"):
        draw(backbone, tmp_path / "absent", GLANCE, toy_corpus(3))


def test_case_says_nothing_of_the_first_word_or_in_a_sentence_of_one_case():
    assert case_features(["We", "met", "Ida", "."]).T.tolist() == [
        [0, 0, 1, 0],
        [0, 1, 0, 0],
        [0, 0, 0, 1],
        [0, 0, 0, 1],
        [0, 1, 0, 0],
    ]
    assert not case_features(["WE", "MET", "IDA"]).any() and not case_features(["we", "met", "ida"]).any()


def test_a_score_is_the_weighted_mean_of_the_probes_logit_and_the_heads(backbone):
    def logits(weight):
        settings = GLANCE | {"model": {"probe_weight": weight, "cutoff": 1e-6}}
        places = [Record(r.text, tuple(e for e in r.entities if e.label == "LOC")) for r in toy_corpus()]
        scorer = fffner.train(places, backbone=backbone(), settings=settings).scorer  # one type, so its factor is 1
        with torch.no_grad():
            return torch.tensor([span.score for span in scorer.score([Sentence(WORDS, ())])[0]], dtype=float).logit()

    assert torch.allclose(logits(0.75), 0.75 * logits(1) + 0.25 * logits(0), atol=1e-4)


@pytest.mark.parametrize(("recipe", "lower_changes"), [("fast", False), ("paper", True)])
def test_the_fast_recipe_trains_only_the_upper_layers(recipe, lower_changes, backbone):
    trained = fffner.train(toy_corpus(3), backbone=backbone(), recipe=recipe, settings=GLANCE).scorer.network
    before, after = load_network(backbone()).state_dict(), trained.pretrained()["backbone"].state_dict()
    changed = {name for name in after if not torch.equal(before[name], after[name])}
    assert any("layer.1." in name for name in changed)
    assert [any(part in name for name in changed) for part in ("layer.0.", "embeddings.")] == [lower_changes] * 2
