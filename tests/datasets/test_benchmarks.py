import json
import shutil
from pathlib import Path

import pytest

from fffner.datasets.benchmarks import BENCHMARKS, PINS, pinned_files, read_atis, read_snips
from fffner.datasets.splits import DatasetInfo, read_table, readable_name
from fffner.errors import ConfigError, InputError
from fffner.pipeline.data_stages import ingest
from fffner.storage.files import read_json
from fffner.storage.hashes import hash_path

SHARED = Path(__file__).parents[3] / "shared" / "datasets"
needs_files = pytest.mark.skipif(not SHARED.is_dir(), reason="the benchmark's files are not in ../shared/datasets")


def test_each_set_is_pinned_or_says_how_to_get_it():
    assert len(BENCHMARKS) == 13
    assert {name for name, benchmark in BENCHMARKS.items() if benchmark.obtain is None} == set(PINS)


@needs_files
def test_pins_are_the_recorded_sources():
    sources = {source["local_path"]: source for source in read_json(SHARED / "sources.json")}
    for name in PINS:
        for file in pinned_files(name):
            source = sources[f"{name}/{file.name}"]
            assert file.address == "https://raw.githubusercontent.com/{repo}/{commit}/{path_in_repo}".format(**source)
            assert file.sha256 == source["sha256"]


@needs_files
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "train", "dev", "held_out", "test", "types", "folds"),
    [
        ("conll2003", 14041, 3250, False, 3453, 4, 30),
        ("wnut17", 3394, 1009, False, 1287, 6, 10),
        ("mit_restaurant", 7660, 0, True, 1521, 8, 1),
        ("mit_movie", 7816, 0, True, 1953, 12, 0),
        ("wikigold", 1696 - 339, 0, True, 339, 4, 0),
        ("snips", 13784, 0, True, 700, 53, 0),
        ("atis", 4978, 0, True, 893, 79, 0),
        ("ncbi_disease", 593, 100, False, 100, 1, 0),
        ("skillspan", 140, 58, False, 65, 2, 0),
        ("tasteset", 500, 100, False, 100, 9, 0),
    ],
)
def test_public_sets_have_their_published_sizes(tmp_path, name, train, dev, held_out, test, types, folds):
    ingest(name, tmp_path / "out", benchmark_folder=SHARED)
    info = DatasetInfo.read(tmp_path / "out" / "dataset.json")
    counts = info.counts
    assert (counts["train"] + counts["dev"], counts["test"]) == (train + dev, test)
    assert counts["dev"] > 100 if held_out else counts["dev"] == dev
    assert (len(info.labels), len(info.official_folds)) == (types, folds)


@needs_files
def test_the_result_does_not_depend_on_where_the_files_lie(tmp_path):
    shutil.copytree(SHARED / "wikigold", tmp_path / "copy" / "wikigold")
    ingest("wikigold", tmp_path / "one", benchmark_folder=SHARED)
    ingest("wikigold", tmp_path / "two", benchmark_folder=tmp_path / "copy")
    assert hash_path(tmp_path / "one") == hash_path(tmp_path / "two")
    assert read_table(tmp_path / "one", "test")[0].source == "wikigold/wikigold.conll.txt"


def test_a_local_copy_is_checked(tmp_path):
    (tmp_path / "wikigold").mkdir()
    (tmp_path / "wikigold" / "wikigold.conll.txt").write_text("Tom I-PER\n")
    with pytest.raises(InputError, match="is not the benchmark's file"):
        ingest("wikigold", tmp_path / "out", benchmark_folder=tmp_path)


def test_the_benchmark_folder_must_exist(tmp_path):
    with pytest.raises(ConfigError, match="not a folder"):
        ingest("i2b2", tmp_path / "out", benchmark_folder=tmp_path / "absent")


@pytest.mark.parametrize("name", ["ontonotes", "multiwoz", "i2b2"])
def test_a_set_with_no_download_says_how_to_get_it(tmp_path, name):
    with pytest.raises(InputError, match=r"train\.words") as error:
        ingest(name, tmp_path / "out", benchmark_folder=tmp_path)
    assert BENCHMARKS[name].obtain in str(error.value)


def test_a_licensed_set_loads_with_its_folds(tmp_path):
    (tmp_path / "ontonotes").mkdir()
    for stem, city in [("train", "Rome"), ("test", "Oslo"), ("few_shot_5_3", "Rome")]:
        (tmp_path / "ontonotes" / f"{stem}.words").write_text(f"We saw {city}\n")
        (tmp_path / "ontonotes" / f"{stem}.ner").write_text("O O B-GPE\n")
    ingest("ontonotes", tmp_path / "out", benchmark_folder=tmp_path)
    info = DatasetInfo.read(tmp_path / "out" / "dataset.json")
    assert info.counts == {"train": 1, "dev": 0, "test": 1}
    assert info.official_folds == ["5-3"]
    assert info.label_names == {"GPE": "country city state"}


def test_atis_loses_its_sentence_markers(tmp_path):
    path = tmp_path / "atis.iob"
    path.write_text("BOS sail to port ellen EOS\t O O O B-to I-to O\nBOS sail EOS\tO O\n")
    records = read_atis(path)
    record = next(records)
    assert (record.text, [entity.text for entity in record.entities]) == ("sail to port ellen", ["port ellen"])
    with pytest.raises(InputError, match="line 2"):
        next(records)


def test_snips_splits_chunks_and_joins_surrogates(tmp_path):
    chunks = [{"text": "hum "}, {"text": "Blue \ud83c\udf55", "entity": "track"}, {"text": "!"}]
    path = tmp_path / "snips.json"
    path.write_bytes(json.dumps({"Play": [{"data": chunks}]}, ensure_ascii=False).encode("utf-8", "surrogatepass"))
    (record,) = read_snips(path)
    assert record.text == "hum Blue 🍕 !"
    assert [(entity.label, entity.text) for entity in record.entities] == [("Play.track", "Blue 🍕")]


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("PER", "person"),
        ("MISC", "miscellaneous"),
        ("creative-work", "creative work"),
        ("Restaurant_Name", "restaurant name"),
        ("WORK_OF_ART", "work of art"),
        ("GetWeather.timeRange", "get weather time range"),
        ("fromloc.city_name", "from location city name"),
        ("price_per_unit", "price per unit"),
        ("DNASequence", "dna sequence"),
        ("人名", "人名"),
        ("$", "$"),
    ],
)
def test_readable_names(label, name):
    assert readable_name(label) == name
