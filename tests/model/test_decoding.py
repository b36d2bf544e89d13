import random

import pytest

from fffner.decoding import resolve
from fffner.records import Entity


def span(start, end, score, label="X"):
    return Entity(start, end, label, "x" * (end - start), score)


def test_the_best_span_wins_even_if_two_others_sum_to_more():
    left, middle, right = span(0, 4, 0.8), span(3, 7, 0.9), span(6, 10, 0.8)
    assert resolve([left, middle, right], 0.5) == [middle]


def test_a_dropped_span_blocks_nothing_and_touching_is_not_overlapping():
    left, middle, right = span(0, 4, 0.9), span(3, 7, 0.8), span(4, 10, 0.7)
    assert resolve([right, middle, left], 0.5) == [left, right]


def test_the_threshold_is_inclusive():
    assert resolve([span(0, 1, 0.5), span(1, 2, 0.499)], 0.5) == [span(0, 1, 0.5)]


def test_nested_keeps_inner_spans_but_not_crossing_ones_or_repeats():
    outer, inner = span(0, 10, 0.9), span(0, 4, 0.8)
    spans = [outer, inner, span(8, 12, 0.7), span(0, 10, 0.6, "Y")]
    assert resolve(spans, 0.5, nested=True) == [inner, outer]
    assert resolve(spans, 0.5) == [outer]


@pytest.mark.parametrize("nested", [False, True])
def test_equals_a_plain_reference(nested):
    def fits(one, other):
        first, second = set(range(one.start, one.end)), set(range(other.start, other.end))
        return not first & second or (nested and (first < second or second < first))

    rng = random.Random(0)
    for _ in range(200):
        spans = [span(*sorted(rng.sample(range(20), 2)), rng.random()) for _ in range(12)]
        kept = []
        for one in sorted(spans, key=lambda one: -one.score):
            if one.score >= 0.3 and all(fits(one, other) for other in kept):
                kept.append(one)
        assert resolve(spans, 0.3, nested=nested) == sorted(kept)
