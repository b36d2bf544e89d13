"""A loaded model never changes, so threads can share it, and it can be pickled for a worker process."""

import pickle
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from tiny import ROOT, toy_corpus

import fffner
from fffner.methods import METHODS

STORED = ROOT / "tests" / "fixtures" / "methods-format-1"
TEXTS = [record.text for record in toy_corpus(4)]


@pytest.fixture
def interleaved(request):
    """Make threads take turns often."""
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-5)


@pytest.mark.parametrize("method", [*METHODS, "../fff-format-2"])
def test_threads_and_a_pickled_copy_get_the_results_of_one_caller(method, interleaved):
    folder = STORED.parent / {"fff": "model-format-1", "probe": "probe-format-2"}.get(method, STORED / method)
    alone, shared = fffner.load(folder), fffner.load(folder)
    expected = [alone.predict(text, threshold=0) for text in TEXTS]
    assert any(record.entities for record in expected)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda text: shared.predict(text, threshold=0), TEXTS * 3)) == expected * 3
    assert shared.scorer.counts == {event: 3 * count for event, count in alone.scorer.counts.items()}

    copy = pickle.loads(pickle.dumps(shared))
    assert [copy.predict(text, threshold=0) for text in TEXTS] == expected


def test_counts_lose_nothing_under_threads_and_can_be_read_meanwhile(interleaved):
    network = fffner.load(STORED / "tanl").scorer.network

    def count_and_read(number):
        for index in range(500):
            network.count("shared")
            network.count(f"{number}, {index % 50}")
            assert sum(count for _, count in network.counts.items()) > index

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(count_and_read, range(4)))
    assert isinstance(network.counts, Counter)
    assert (network.counts["shared"], network.counts.total()) == (2000, 4000)
