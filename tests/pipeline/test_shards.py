import pytest
from tiny import ROOT

from fffner import ConfigError, InputError
from fffner.pipeline.shards import shard_jobs


@pytest.fixture
def run(tmp_path):
    """Predicts the folder `corpus` into `found`, and returns the names of the shards that took a run."""
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/a.txt").write_text("Tom lives in Oslo")

    def predict():
        options = {"to": "jsonl", "lines": False, "threshold": None, "nested": False}
        jobs = shard_jobs(ROOT / "tests/fixtures/model-format-1", tmp_path / "corpus", tmp_path / "found", **options)
        return [job.title for job in jobs if job.run_if_stale()]

    return predict


def test_a_shard_is_done_once_until_it_changes(run, tmp_path):
    assert (run(), run()) == (["a.txt"], [])
    (tmp_path / "corpus/a.txt").write_bytes(b'{"text": "Tom"}\n{"text": "Ida li')
    with pytest.raises(InputError):
        run()
    (tmp_path / "corpus/a.txt").write_text("Ida lives in Lima")
    assert run() == ["a.txt"]
    assert "Ida" in (tmp_path / "found/a.txt.jsonl").read_text()


def test_a_users_file_in_the_place_of_an_output_is_left_alone(run, tmp_path):
    (tmp_path / "found").mkdir()
    (mine := tmp_path / "found/a.txt.jsonl").write_text("my annotations")
    with pytest.raises(ConfigError, match="did not write it"):
        run()
    assert mine.read_text() == "my annotations"
