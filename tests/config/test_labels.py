import pytest

from fffner.config.labels import Relabelling
from fffner.errors import ConfigError


@pytest.mark.parametrize(
    ("changes", "labels"),
    [
        ({"PER": "PERSON"}, {"LOC"}),
        ({"per": "PER"}, {"PER"}),
        ({"PER": "PERSON", "PERS": "PERSON"}, {"PER"}),
        ({"DATE": None, "RATE": "RATE"}, {"RATE"}),
        ({"LEVEL1": None}, {"LEVEL2"}),
        ({"ORG": None}, {"NORP"}),
    ],
)
def test_a_batch_may_lack_a_type(changes, labels, caplog):
    Relabelling(changes).check_batch(labels)
    assert "The input has no type" in caplog.text


@pytest.mark.parametrize("typed", ["PRE", "per", "PERS", "PE", "PAR"])
def test_a_typo_is_refused(typed):
    with pytest.raises(ConfigError, match="Did you mean 'PER'"):
        Relabelling({typed: "PERSON"}).check_batch({"PER", "LOC"})
