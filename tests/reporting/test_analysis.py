from fffner.evaluation.metrics import TypeScores, measure
from fffner.records import Entity, Record
from fffner.reporting.analysis import pool_confusions, pool_types

MIRA, OSLO = Entity(0, 4, "PER", "Mira"), Entity(8, 12, "LOC", "Oslo")
GOLD = [Record("Mira in Oslo", (MIRA, OSLO))]
FOLDS = [measure(GOLD, [found]) for found in ([MIRA, Entity(8, 12, "ORG", "Oslo")], [MIRA], [], [MIRA])]


def test_a_type_is_averaged_over_the_folds_that_have_it():
    assert list(pool_types(FOLDS).items()) == [
        ("LOC", TypeScores(0, 0, 0, gold=4, predicted=0, correct=0)),
        ("ORG", TypeScores(0, 0, 0, gold=0, predicted=1, correct=0)),
        ("PER", TypeScores(75, 75, 75, gold=4, predicted=3, correct=3)),
    ]


def test_confusions_are_summed_and_the_commonest_leave_out_correct_pairs():
    confusions = pool_confusions(FOLDS)
    assert confusions.labels == ["LOC", "ORG", "PER", None]
    assert (confusions.counts["PER", "PER"], confusions.counts["ORG", "PER"]) == (3, 0)
    assert confusions.commonest == [("LOC", None, 3), ("LOC", "ORG", 1), ("PER", None, 1)]


def test_folds_with_no_entity_pool_to_nothing():
    nothing = [measure([Record("Nobody")], [[]])]
    assert (pool_types(nothing), pool_confusions(nothing).commonest) == ({}, [])
