"""Each method's arithmetic and format, on examples small enough to check by hand."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from tiny import GLANCE, toy_corpus

import fffner
from fffner.formats import write
from fffner.methods.base import Example
from fffner.methods.baselines import structshot
from fffner.methods.baselines.entlm import choose_label_words
from fffner.methods.baselines.generative import Generated
from fffner.methods.baselines.prototype import prototype_logits
from fffner.methods.baselines.spanner import select_spans, span_logits
from fffner.methods.baselines.tanl import align, parse
from fffner.methods.baselines.template import best_at_each_start
from fffner.methods.tagger import gold_tags, tagged_spans
from fffner.text.sentences import Sentence, Span
from fffner.training.fitting import Fitting, _read_epoch, make_context

NAMES = {"PER": "person", "LOC": "location"}
TOM = Sentence(("Tom", "lives", "in", "Los", "Angeles"), (), (Span(0, 1, "PER"), Span(3, 5, "LOC")))


def untrained(method, folder, settings=None, names=NAMES):
    fitting = Fitting(make_context(method, folder, settings or {}, names), toy_corpus())
    instance = fitting.method.network(fitting.context).eval()
    instance.sentences = [TOM]
    return instance


def target(method):
    return method.pieces.backend.decode(method.pair(Example(0))[1]).strip()


def test_tagger_tags_and_decoding():
    assert gold_tags([TOM], ["LOC", "PER"]) == [3, 0, 0, 1, 2]
    # O I-PER I-PER B-LOC I-ORG: a stray I opens an entity, as in seqeval.
    spans = tagged_spans([0, 6, 6, 1, 4], np.full((5, 7), 0.5), ["LOC", "ORG", "PER"])
    assert spans == [(1, 3, "PER", 0.5), (3, 4, "LOC", 0.5), (4, 5, "ORG", 0.5)]
    assert [span[:2] for span in tagged_spans([1, 1, 2, 0], np.ones((4, 3)), ["X"])] == [(0, 1), (1, 3)]


def test_prototype_logits():
    # O has the supports (0, 0) and (2, 0), B has (1, 3), and I has none.
    sums, counts = torch.tensor([[2.0, 0], [1, 3], [0, 0]]), torch.tensor([2.0, 1, 0])
    logits = prototype_logits(torch.tensor([[1.0, 2]]), sums, counts)
    assert logits[0, :2].tolist() == [-4, -1]
    assert logits.softmax(-1)[0].tolist() == pytest.approx([0.0474, 0.9526, 0], abs=1e-4)
    assert torch.nn.functional.cross_entropy(logits, torch.tensor([1])).item() == pytest.approx(0.0486, abs=1e-4)


def test_prototype_episodes(backbone, tmp_path):
    fitting = Fitting(make_context("prototype", backbone(), {}, NAMES), toy_corpus())
    epoch = _read_epoch(fitting.sample(tmp_path, tmp_path)[0])
    assert len(epoch) == 20 // (5 * 2) + 1
    for episode in epoch:
        assert Counter(example.label for example in episode) == {"PER": 5, "LOC": 5}
        assert all(e.label in {entity.label for entity in fitting.sentences[e.sentence].entities} for e in episode)


def test_structshot_transitions_and_viterbi():
    counts = structshot.count_moves([None if tag == "O" else tag for tag in tags] for tags in ("OXXO", "XYOO", "OOYYY"))
    assert counts.tolist() == [[2, 1, 0], [2, 2, 0], [2, 3, 1]]
    plain = [[2 / 3, 1 / 6, 1 / 6], [1 / 2, 1 / 4, 1 / 4], [1 / 3, 1 / 2, 1 / 6]]
    assert structshot.transition_matrix(counts, 2, 1)[:3] == pytest.approx(np.array(plain))
    softened = [[0.5, 0.25, 0.25], [0.4142, 0.2929, 0.2929], [0.3411, 0.4177, 0.2412]]
    assert structshot.transition_matrix(counts, 2, 0.5)[:3] == pytest.approx(np.array(softened), abs=1e-4)
    emissions = np.array([[0.1, 0.8, 0.1], [0.2, 0.35, 0.45]])
    for tau, expected, probability in [(0.5, [1, 1], 0.02924), (0.05, [1, 2], 0.03791)]:
        tags, score = structshot.viterbi(emissions, structshot.transition_matrix(counts, 2, tau))
        assert (tags, math.exp(score)) == (expected, pytest.approx(probability, abs=1e-5))
    assert structshot.io_spans(emissions, ["X", "Y"], None) == [(0, 1, "X", 0.8), (1, 2, "Y", 0.45)]


@pytest.mark.parametrize(("new", "expected"), [(0.20, (0, 2)), (0.35, (1, 2))])
def test_template_decoding(new, expected):
    kept = best_at_each_start({(0, 1, None): new, (0, 2, "LOC"): 0.30, (1, 2, "LOC"): 0.25})
    assert max(kept, key=lambda span: span.score)[:3] == (*expected, "LOC")


@pytest.mark.parametrize("family", ["bart", "t5"])
def test_template_tree_search_equals_rating_every_statement(family, backbone):
    method = untrained("template", backbone(family))
    source, statement = method.pair(Example(0, 3, 5, "LOC"))
    assert method.pieces.backend.decode(statement).strip() == "Los Angeles is a location entity"
    tail = len(method.pieces.of_word("entity"))
    with torch.no_grad():
        every = {
            (start, end, label): math.exp(
                sum(method._rate(source, method.pair(Example(0, start, end, label))[1][:-tail]).log_probabilities)
            )
            for start in range(5)
            for end in range(start + 1, 6)
            for label in (None, *NAMES)
        }
        rated = method.rate(TOM)
    assert len(rated) < len(every)
    assert [math.log(p) for p in rated.values()] == pytest.approx([math.log(every[key]) for key in rated], abs=1e-3)
    assert sorted(span[:3] for span in best_at_each_start(rated)) == sorted(s[:3] for s in best_at_each_start(every))


def test_entlm_label_words():
    counts = {"Ida": Counter({"PER": 8, None: 2}), "May": Counter({"PER": 3, None: 2}), "Tom": Counter({"PER": 9})}
    assert choose_label_words("PER", {"Ida": 10, "May": 50}, counts) == ["Ida", "Tom"]


def test_entlm_starts_a_type_at_the_mean_of_its_label_words(backbone, tmp_path):
    settings = {"propose": {"label_words": {"PER": ["Tom", "Ida"]}}}
    fitting = Fitting(make_context("entlm", backbone(), settings, NAMES), toy_corpus())
    fitting.propose(tmp_path)
    method = fitting.method.network(fitting.context)
    embeddings = method.encoder.network.get_output_embeddings().weight
    before = embeddings.clone()
    method.start(fitting.sentences, tmp_path)
    assert torch.allclose(method.types.weight[1], before[method.pieces.of_phrase("Tom Ida")].mean(0))
    assert torch.equal(embeddings, before)


def test_spanner_span_logits():
    logits = span_logits(torch.tensor([[1, -3, 0.5], [-2, 2, 0.5]]), torch.tensor([[0, 1], [0, 2], [1, 2]]))
    assert logits[:, 0].tolist() == [-1.5, 4, 0.5]
    assert select_spans(logits.numpy()) == [1]


@pytest.mark.parametrize(
    ("method", "family", "settings", "expected"),
    [
        ("genre", "bart", {}, "{ Tom } [ Person ] lives in { Los Angeles } [ Location ]"),
        (
            "genre",
            "bart",
            {"model": {"markup": "brackets"}},
            "[ Tom ] [ Person ] lives in [ Los Angeles ] [ Location ]",
        ),
        ("genre", "t5", {}, "[ Tom ] [ Person ] lives in [ Los Angeles ] [ Location ]"),
        ("tanl", "bart", {}, "[ Tom | person ] lives in [ Los Angeles | location ]"),
        ("tanl", "t5", {}, "[ Tom | person ] lives in [ Los Angeles | location ]"),
    ],
)
def test_markup(method, family, settings, expected, backbone):
    assert target(untrained(method, backbone(family), settings)) == expected


def test_genre_constraint(backbone):
    genre = untrained("genre", backbone("bart"))
    constraint = genre.constraint(Sentence(("Tom", "lives"), ()))

    def allowed(text):
        return set(constraint.allowed(tuple(genre.pieces.of_phrase(text))))

    def firsts(*words):
        return {genre.pieces.of_word(word)[0] for word in words}

    assert allowed("") == firsts("Tom", "{")
    assert allowed("{") == firsts("Tom")
    assert allowed("{ Tom") == firsts("lives", "}")
    assert allowed("{ Tom lives") == firsts("}")
    assert allowed("{ Tom } [") == firsts("Person", "Location")
    assert allowed("{ Tom } [ Person ] lives") == {genre.end}
    assert constraint.entities(tuple(genre.pieces.of_phrase("{ Tom } [ Person ] lives"))) == (Span(0, 1, "PER"),)


@pytest.mark.parametrize(("family", "beams"), [("bart", 1), ("bart", 3), ("t5", 2)])
def test_genre_copies_even_untrained_and_through_markup_characters(family, beams, backbone):
    genre = untrained("genre", backbone(family), {"model": {"beams": beams}})
    sentences = [TOM, Sentence(("{", "in", "}", "[", "in", "]", "in", "in", "in", "in"), ())]
    with torch.no_grad():
        scored = genre.score(sentences)
    assert not genre.counts
    assert all(
        0 <= s.start < s.end <= len(sentence.words)
        for sentence, spans in zip(sentences, scored, strict=True)
        for s in spans
    )


def test_an_output_that_fills_the_decoder_is_cut_short_and_counted(backbone):
    genre = untrained("genre", backbone("bart"))
    genre.network.config.max_position_embeddings = 6
    with torch.no_grad():
        genre.score([TOM])
    assert genre.counts == {"outputs cut short by the backbone's length": 1}


def test_types_with_one_readable_name_stay_apart(backbone):
    genre = untrained("genre", backbone("bart"), names={"PER": "person", "LOC": "person"})
    assert genre.closings["PER"] != genre.closings["LOC"]


def test_tanl_alignment(backbone):
    output = "[ Tom | person ] in [ Los Angles | location ]"
    words, _, sound = parse(output)
    assert sound
    assert align(TOM.words, words) == ({0: 0, 1: 2, 2: 3, 3: 4}, 2)
    tanl = untrained("tanl", backbone("bart"))
    ids = tanl.pieces.of_phrase(output)
    assert tanl.read(TOM, Generated(ids, [0.0] * len(ids))) == [(0, 1, "PER", 1), (3, 5, "LOC", 1)]
    assert tanl.counts == {"outputs that changed the text": 1}


def test_tanl_markup_may_nest_and_lack_spaces():
    words, mentions, sound = parse("[[Los|city] Angeles|location]")
    assert (words, [m[:3] for m in mentions], sound) == (["Los", "Angeles"], [(0, 1, "city"), (0, 2, "location")], True)


@pytest.mark.parametrize("start", ["[ Tom | person", "[ Tom ]", "[ Tom | planet ]", "[ | person ] Tom", "Tom ]"])
def test_tanl_counts_and_drops_malformed_markup(start, backbone):
    tanl = untrained("tanl", backbone("bart"))
    ids = tanl.pieces.of_phrase(start + " lives in [ Los Angeles | location ]")
    assert [span.label for span in tanl.read(TOM, Generated(ids, [0.0] * len(ids)))] == ["LOC"]
    assert tanl.counts["malformed outputs"] == 1


@pytest.mark.parametrize(
    ("method", "section", "key", "value", "says"),
    [
        ("structshot", "propose", "source", None, "source corpus"),
        ("entlm", "propose", "corpus", None, "labelled corpus"),
        ("entlm", "propose", "label_words", {"PER": ["Tom"]}, "Label words were given for PER"),
        ("spanner", "model", "descriptions", {"LOC": "a town"}, "Descriptions were given for LOC"),
    ],
)
def test_outside_inputs_are_explicit_and_recorded(method, section, key, value, says, backbone, tmp_path):
    write(toy_corpus(seed=1), "jsonl", tmp_path / "corpus.jsonl")
    settings = {**GLANCE, section: {key: value or str(tmp_path / "corpus.jsonl")}}
    fffner.train(toy_corpus(), method=method, backbone=backbone(), settings=settings).save(tmp_path / "model")
    assert says in (tmp_path / "model" / "README.md").read_text()
    assert fffner.load(tmp_path / "model").labels == ("LOC", "PER")
    assert untrained(method, backbone()).extra_inputs() == []
