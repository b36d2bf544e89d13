import csv
import json

import pytest

from fffner.datasets.corpora import read_ncbi_disease, read_skillspan, read_tasteset
from fffner.datasets.folds import draw_documents
from fffner.errors import InputError
from fffner.records import Record


def spans(record):
    return [(record.text[entity.start : entity.end], entity.label) for entity in record.entities]


def test_an_abstract_joins_its_title_and_has_one_type(tmp_path):
    block = "7|t|Sea fever.\n7|a|A|B has a cold.\n7\t21\t25\tcold\tModifier\tD1\n7\t0\t9\tSea fever\tDiseaseClass\tD2\n"
    for name in ("train", "develop", "test"):
        (tmp_path / f"NCBI{name}set_corpus.txt").write_text(f"\n{block}\n8|t|No.\n8|a|None.\n")
    first, second = read_ncbi_disease(tmp_path).dev
    assert (first.text, first.words, first.place) == ("Sea fever. A|B has a cold.", None, "abstract 7")
    assert (spans(first), spans(second)) == ([("Sea fever", "Disease"), ("cold", "Disease")], [])


def test_a_posting_joins_its_sentences_and_keeps_both_types(tmp_path):
    rows = [("tech", "We hire", "OO", "OO"), ("tech", "write Go code", "BII", "OBO"), ("house", "cook", "B", "O")]
    lines = [
        json.dumps({"idx": 1, "source": source, "tokens": text.split(), "tags_skill": [*a], "tags_knowledge": [*b]})
        for source, text, a, b in rows
    ]
    for name in ("train", "dev", "test"):
        (tmp_path / f"{name}.json").write_text("\n".join(lines))
    tech, house = read_skillspan(tmp_path).test
    assert (tech.text, tech.words) == ("We hire\nwrite Go code\n", None)
    assert (spans(tech), spans(house)) == ([("write Go code", "Skill"), ("Go", "Knowledge")], [("cook", "Skill")])


def test_the_recipes_splits_do_not_depend_on_their_order(tmp_path):
    def splits(numbers):
        with (tmp_path / "TASTEset.csv").open("w", newline="") as file:
            cell = json.dumps([{"start": 0, "end": 4, "type": "FOOD"}])
            csv.writer(file).writerows(
                [("ingredients", "ingredients_entities"), *((f"eggs\n{n}", cell) for n in numbers)]
            )
        return read_tasteset(tmp_path).tables()

    tables = splits(range(230))
    assert tables == splits(reversed(range(230)))
    assert [len(table) for table in tables.values()] == [30, 100, 100]
    assert len({record.text for table in tables.values() for record in table}) == 230
    assert spans(tables["test"][0]) == [("eggs", "FOOD")]


def test_a_fold_has_different_documents_and_holds_the_smaller_folds():
    train = [Record(f"Report {number % 30}") for number in range(60)]
    five, twenty = (draw_documents(train, shots=shots, fold=0, seed=0) for shots in (5, 20))
    assert len(set(twenty)) == 20 and twenty[:5] == five != draw_documents(train, shots=5, fold=1, seed=0)
    with pytest.raises(InputError, match="has only 30"):
        draw_documents(train, shots=31, fold=0, seed=0)
