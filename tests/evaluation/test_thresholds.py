"""Curves, picked thresholds and calibration."""

from itertools import product
from random import Random

import pytest

from fffner.errors import ConfigError
from fffner.evaluation.curves import Curve, Goal, Outcome, curves, measure_calibration, pick_thresholds
from fffner.evaluation.metrics import measure
from fffner.evaluation.results import ScoringInfo
from fffner.pipeline.params import EvaluateParams
from fffner.pipeline.result_stages import evaluate
from fffner.records import Entity, Record
from fffner.storage.files import read_json
from fffner.storage.tables import write_records

PRESENT = {"A": 0.25, "B": 0.25}


def random_predictions(seed):
    """One span in each record, the more often correct the higher it scores; and some entities that nothing finds."""
    random, gold, predicted = Random(seed), [Record("x", (Entity(0, 1, "A", "x"),))] * 3, [[]] * 3
    for _ in range(24):
        label, score = random.choice("AB"), round(random.random(), 1)
        gold.append(Record("x", (Entity(0, 1, label, "x"),) if random.random() < score else ()))
        predicted.append([Entity(0, 1, label, "x", score)])
    return gold, predicted


def measured(gold, predicted, thresholds):
    return measure(gold, [[e for e in found if e.score >= thresholds[e.label]] for found in predicted], resamples=1)


def test_each_point_is_what_its_threshold_measures():
    gold, predicted = random_predictions(0)
    overall, per_type = curves(gold, predicted)
    assert len(overall.points()) > 5
    for label, curve in [(None, overall), *per_type.items()]:
        for point in curve.points():
            metrics = measured(gold, predicted, dict.fromkeys("AB", point.threshold))
            scores = metrics.per_type[label] if label else metrics
            assert (point.precision, point.recall, point.f1) == (scores.precision, scores.recall, scores.f1)


def test_a_long_curve_is_thinned_and_keeps_its_ends():
    points = Curve([Outcome("A", n / 1000, True) for n in range(1001)], 1001).points()
    assert (len(points), points[0].threshold, points[-1].threshold) == (100, 0, 1)


@pytest.mark.parametrize("seed", range(8))
def test_picking_equals_a_search_of_every_combination(seed):
    gold, predicted = random_predictions(seed)
    by_type, before = curves(gold, predicted)[1], measured(gold, predicted, PRESENT)
    tried = [measured(gold, predicted, {"A": a / 10, "B": b / 10}) for a, b in product(range(11), repeat=2)]

    best = pick_thresholds(by_type, PRESENT, Goal())
    harmless = [m for m in tried if all(m.per_type[label].f1 >= before.per_type[label].f1 for label in "AB")]
    assert best.f1 == measured(gold, predicted, best.thresholds).f1 == pytest.approx(max(m.f1 for m in harmless))
    assert "optimistic" in best.notes[0]

    precise = pick_thresholds(by_type, PRESENT, Goal(80))
    for label, scores in measured(gold, predicted, precise.thresholds).per_type.items():
        enough = [m.per_type[label].recall for m in tried if m.per_type[label].precision >= 80]
        assert (scores.precision >= 80) == bool(enough) == (label not in precise.unreached)
        assert scores.recall == max(enough, default=scores.recall)


def test_what_cannot_be_picked_is_said():
    by_type = {
        "A": Curve([Outcome("A", 1, True), Outcome("A", 1, False)], 1),
        "B": Curve([Outcome("B", 0.5, False)], 0),
    }
    picked = pick_thresholds(by_type, PRESENT, Goal(90))
    assert (picked.thresholds, picked.unreached) == (PRESENT, ["A"])
    assert "No threshold gives a precision of 90 for A" in picked.notes[1] and "stays as it is for B" in picked.notes[3]


def test_goals():
    assert {Goal.parse(text) for text in ("precision=90", "precision=0.9", "Precision = 90%")} == {Goal(90)}
    for text in ("recall=90", "precision", "precision=101", "precision=nan", "f1=3"):
        with pytest.raises(ConfigError, match="'precision=90'"):
            Goal.parse(text)


@pytest.mark.parametrize(
    ("groups", "error", "says"),
    [
        ([(0.9, 90, 100), (0.3, 30, 100)], 0, "well calibrated"),
        ([(0.9, 60, 100), (1.0, 90, 100)], 0.2, "too high:"),
        ([(0.5, 80, 100)], 0.3, "too low:"),
        ([(0.9, 60, 100), (0.3, 60, 100)], 0.3, "too high in some ranges"),
        ([(0.9, 1, 10)], 0.8, "too few"),
        ([(0.5, 23, 40)], 0.075, "too few"),
        ([], None, "none to judge"),
    ],
)
def test_calibration_is_measured_and_put_in_words(groups, error, says):
    outcomes = [Outcome("A", score, n < correct) for score, correct, count in groups for n in range(count)]
    calibration = measure_calibration(outcomes)
    assert calibration.error == pytest.approx(error) and says in calibration.verdict


def test_the_pipeline_takes_a_threshold_for_each_type(tmp_path, caplog):
    gold, predicted = random_predictions(0)
    write_records(tmp_path / "gold.parquet", gold)
    write_records(tmp_path / "spans.parquet", [Record("x", tuple(found)) for found in predicted])
    facts = {"split": "test", "sample": "whole", "seconds": 0, "words": 1, "counts": {}, "hardware": ""}
    ScoringInfo(threshold=0.25, proposes=False, **facts).write(tmp_path / "scores.json")
    evaluate(tmp_path, tmp_path / "out", **EvaluateParams(threshold={"A": 0.7, "C": 0.1}).model_dump())
    assert read_json(tmp_path / "out/metrics.json")["f1"] == measured(gold, predicted, {"A": 0.7, "B": 0.25}).f1
    assert "names C" in caplog.text
