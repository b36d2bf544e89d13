import pytest

from fffner.errors import ConfigError, InputError
from fffner.evaluation.results import ScoringInfo
from fffner.pipeline.result_stages import evaluate
from fffner.records import Entity, Record
from fffner.storage.files import read_json, write_json
from fffner.storage.hashes import hash_path
from fffner.storage.tables import read_records, write_records

TEXT = "Mira Holt left Port Ellery"
HEADER = ScoringInfo(
    threshold=0.5, proposes=True, split="test", sample="whole", seconds=0.1, words=5, counts={}, hardware="a CPU"
).model_dump()


@pytest.fixture
def scores(tmp_path):
    gold = (Entity(0, 9, "PER", "Mira Holt"), Entity(15, 26, "LOC", "Port Ellery"))
    spans = (
        Entity(0, 4, "PER", "Mira", 0.6),
        Entity(0, 9, "PER", "Mira Holt", 0.9),
        Entity(15, 26, "LOC", "Port Ellery", 0.3),
    )
    folder = tmp_path / "scores"
    write_records(folder / "gold.parquet", [Record(TEXT, gold, source="test.conll", place="line 3")])
    write_records(folder / "spans.parquet", [Record(TEXT, spans)])
    write_json(folder / "scores.json", HEADER)
    return folder


@pytest.mark.parametrize(("threshold", "found"), [(None, ["Mira Holt"]), (0, ["Mira Holt", "Port Ellery"]), (0.95, [])])
def test_resolves_at_the_threshold(scores, tmp_path, threshold, found):
    evaluate(scores, tmp_path / "out", threshold=threshold)
    [record] = read_records(tmp_path / "out/predictions.parquet")
    metrics = read_json(tmp_path / "out/metrics.json")
    assert [entity.text for entity in record.entities] == found
    assert record.where == "test.conll, line 3"
    assert (metrics["recall"], metrics["candidate_recall"]) == (50 * len(found), 100)


def test_a_tagger_has_no_candidate_recall_and_output_is_reproducible(scores, tmp_path):
    write_json(scores / "scores.json", {**HEADER, "proposes": False})
    evaluate(scores, tmp_path / "one")
    evaluate(scores, tmp_path / "other")
    assert read_json(tmp_path / "one/metrics.json")["candidate_recall"] is None
    assert hash_path(tmp_path / "one") == hash_path(tmp_path / "other")


@pytest.mark.parametrize("spans", [[], [Record("Another text")], [Record(TEXT)] * 2])
def test_spans_of_other_records_are_refused(scores, tmp_path, spans):
    write_records(scores / "spans.parquet", spans)
    with pytest.raises(InputError, match="differ at record"):
        evaluate(scores, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("header", "message"), [({**HEADER, "format_version": 2}, "Upgrade"), ([], "damaged")])
def test_a_newer_or_damaged_header_is_refused(scores, tmp_path, header, message):
    write_json(scores / "scores.json", header)
    with pytest.raises(InputError, match=message):
        evaluate(scores, tmp_path / "out")


def test_a_threshold_in_percent_is_refused(scores, tmp_path):
    with pytest.raises(ConfigError, match="from 0 to 1"):
        evaluate(scores, tmp_path / "out", threshold=50)
