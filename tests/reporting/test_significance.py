import pytest
from scipy.stats import ttest_rel

from fffner.reporting.grid import compare, compare_all
from fffner.reporting.runs import load

SCORES = {"tagger": [50, 56, 47, 53], "fff": [66, 69, 64, 71], "tanl": [58, 57, 55, 60]}


def test_tests_equal_scipys_with_holms_adjustment(make_run):
    runs = [make_run(method, fold, f1=f1) for method, scores in SCORES.items() for fold, f1 in enumerate(scores)]
    tests = compare_all(load(runs[::-1])[0].systems)
    pairs = [(test.first.identity.method, test.second.identity.method) for test in tests]
    assert pairs == [("fff", "tanl"), ("fff", "tagger"), ("tanl", "tagger")]
    p = [ttest_rel(SCORES[first], SCORES[second]).pvalue for first, second in pairs]
    assert [test.p for test in tests] == pytest.approx(p)
    assert p[1] < p[0] < p[2]
    assert [test.adjusted for test in tests] == pytest.approx([max(2 * p[0], 3 * p[1]), 3 * p[1], p[2]])


def test_only_shared_folds_are_paired(make_run):
    runs = [make_run("fff", fold, f1=60 + fold) for fold in (0, 1, 2)]
    runs += [make_run("tagger", fold, f1=60 + fold) for fold in (1, 2, 3)]
    test = compare(*load(runs)[0].systems)
    assert (test.folds, test.difference, test.p) == (2, 0, 1)


@pytest.mark.parametrize("other", [{"shots": 10}, {"sample": "rotating"}])
def test_other_sentences_are_not_paired(make_run, other):
    runs = [make_run("fff", fold) for fold in (0, 1)] + [make_run("tagger", fold, **other) for fold in (0, 1)]
    assert compare_all(load(runs)[0].systems) == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_same_lead_on_every_fold_is_significant(make_run):
    scores = {"fff": [60.3, 70.4, 9.1], "tagger": [60.2, 70.3, 9.0]}
    runs = [make_run(method, fold, f1=f1) for method, f1s in scores.items() for fold, f1 in enumerate(f1s)]
    test = compare(*load(runs)[0].systems)
    assert (test.difference, test.p) == pytest.approx((0.1, 0))
