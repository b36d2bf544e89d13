import random

import pytest
from seqeval.metrics import classification_report

from fffner.evaluation.metrics import measure
from fffner.formats.parsing.tags import record_from_tokens

TAGS = ["O"] * 4 + [f"{prefix}-{label}" for prefix in "BI" for label in ("PER", "LOC", "ORG")]


@pytest.mark.parametrize("seed", range(10))
def test_scores_equal_seqevals_on_random_tags(seed):
    rng = random.Random(seed)
    gold = [rng.choices(TAGS, k=rng.randint(1, 15)) for _ in range(40)]
    guessed = [[tag if rng.random() < 0.7 else rng.choice(TAGS) for tag in tags] for tags in gold]

    def records(sequences):
        return [record_from_tokens(["word"] * len(tags), tags, source="tags", place="line 1") for tags in sequences]

    metrics = measure(records(gold), [record.entities for record in records(guessed)])
    oracle = classification_report(gold, guessed, output_dict=True, zero_division=0)
    assert set(metrics.per_type) == {"PER", "LOC", "ORG"}
    for name, scores in {**metrics.per_type, "micro avg": metrics}.items():
        expected = [100 * oracle[name][key] for key in ("precision", "recall", "f1-score")]
        assert [scores.precision, scores.recall, scores.f1] == pytest.approx(expected)
        assert scores.gold == oracle[name]["support"]
