import json
import random

import pytest

from fffner.errors import ConfigError, InputError
from fffner.evaluation.metrics import Confusion, Metrics, find_mistakes, measure
from fffner.records import Entity, Record

TEXT = "Mira Holt left Port Ellery for Brightwell in May"


def entity(phrase, label):
    start = TEXT.index(phrase)
    return Entity(start, start + len(phrase), label, phrase)


GOLD = Record(TEXT, (entity("Mira Holt", "PER"), entity("Port Ellery", "LOC"), entity("Brightwell", "ORG")))
PREDICTED = [entity("Mira Holt", "PER"), entity("Ellery", "LOC"), entity("Brightwell", "LOC"), entity("May", "PER")]


def test_worked_example():
    metrics = measure([GOLD], [PREDICTED], candidates=[PREDICTED])
    assert (metrics.records, metrics.gold, metrics.predicted, metrics.correct) == (1, 3, 4, 1)
    assert (metrics.precision, metrics.recall, metrics.f1) == pytest.approx((25, 100 / 3, 200 / 7))
    assert metrics.untyped.f1 == pytest.approx(400 / 7)
    assert metrics.candidate_recall == pytest.approx(200 / 3)
    assert (metrics.per_type["PER"].precision, metrics.per_type["PER"].recall) == (50, 100)
    assert metrics.confusions == (
        Confusion("LOC", None, 1),
        Confusion("ORG", "LOC", 1),
        Confusion("PER", "PER", 1),
        Confusion(None, "LOC", 1),
        Confusion(None, "PER", 1),
    )


def test_metrics_survive_json():
    metrics = measure([GOLD], [PREDICTED])
    fields = json.loads(json.dumps(metrics.to_dict()))
    assert fields == metrics.to_dict()
    assert fields["candidate_recall"] is None
    assert Metrics.from_dict(fields) == metrics


def test_a_repeated_entity_counts_once_and_a_range_can_have_two_types():
    both = Record(TEXT, (entity("Brightwell", "LOC"), entity("Brightwell", "ORG")))
    metrics = measure([both], [[entity("Brightwell", "ORG")] * 2])
    assert (metrics.gold, metrics.predicted, metrics.correct, metrics.untyped.f1) == (2, 1, 1, 100)


@pytest.mark.parametrize("gold", [[], [Record("Nothing here")]])
def test_nothing_to_find_scores_zero(gold):
    metrics = measure(gold, [[] for _ in gold])
    assert (metrics.f1, metrics.f1_interval, metrics.per_type) == (0, (0, 0), {})


def test_interval_matches_a_plain_bootstrap_and_is_seeded():
    rng = random.Random(0)
    predicted = [rng.sample(PREDICTED, rng.randint(0, 4)) for _ in range(80)]
    gold = [GOLD] * 80
    counts = [(PREDICTED[0] in entities, 3 + len(entities)) for entities in predicted]
    draws = (rng.choices(counts, k=80) for _ in range(4000))
    plain = sorted(200 * sum(hit for hit, _ in draw) / sum(total for _, total in draw) for draw in draws)
    interval = measure(gold, predicted, resamples=4000).f1_interval
    assert interval == pytest.approx((plain[100], plain[3900]), abs=0.4)
    assert interval == measure(gold, predicted, resamples=4000).f1_interval
    assert interval != measure(gold, predicted, resamples=4000, seed=1).f1_interval


def test_refuses_what_it_cannot_measure():
    with pytest.raises(InputError, match="each of 1 gold records, and found them for 2"):
        measure([GOLD], [[], []])
    with pytest.raises(ConfigError, match="resample"):
        measure([GOLD], [[]], resamples=0)


def test_mistakes_are_named_in_order():
    mistakes = find_mistakes(GOLD.entities, PREDICTED[1:])
    assert [(mistake.kind, TEXT[slice(*mistake.extent)]) for mistake in mistakes] == [
        ("missed", "Mira Holt"),
        ("wrong boundary", "Port Ellery"),
        ("wrong type", "Brightwell"),
        ("spurious", "May"),
    ]
    assert find_mistakes(GOLD.entities, GOLD.entities) == []
