import json
import subprocess
import sys

import pytest
from tiny import distinct_toy_corpus, toy_corpus

from fffner import Entity, Record
from fffner.formats import write
from fffner.training.suggestion import pick


def scored(text, phrase, score, label="PER"):
    start = text.index(phrase)
    return Record(text, (Entity(start, start + len(phrase), label, phrase, score),))


def test_doubt_comes_first_and_a_phrase_or_a_near_copy_is_not_asked_twice():
    pool = [
        scored("Ida sails north", "Ida", 0.999),
        scored("the ferry to Kiel is late", "Kiel", 0.5),
        scored("nobody knows Kiel", "Kiel", 0.45),
        scored("the ferry to Riga is late", "Riga", 0.55),
        scored("we buy from Acme now", "Acme", 0.7),
    ]
    assert pick(pool, 0.25, 3) == [1, 4, 3]
    assert sorted(pick(pool, 0.25, 9)) == [0, 1, 2, 3, 4]


def test_a_type_that_the_phrase_lacks_elsewhere_is_a_doubt():
    pool = [scored(f"{word} Jordan", "Jordan", 1, label) for word, label in [("a", "PER"), ("b", "PER"), ("c", "LOC")]]
    assert pick([scored("we met Ida", "Ida", 0.99), *pool], 0.25, 1) == [3]


@pytest.mark.slow
def test_the_command_writes_tasks_for_new_sentences_as_they_were_spaced(toy_folder, tmp_path):
    texts = {record.text for record in distinct_toy_corpus()[:30]}
    (tmp_path / "text.txt").write_text("\n\n".join([*sorted(texts), "we met Ida, today!", *sorted(texts)]))
    done = sorted(texts - {record.text for record in toy_corpus()})[:3]
    write([Record(text) for text in done], "jsonl", tmp_path / "done.jsonl")
    command = [sys.executable, "-m", "fffner", "suggest", toy_folder, "text.txt", "--exclude", "done.jsonl"]
    tasks = json.loads(subprocess.check_output([*command, "--count", "99"], cwd=tmp_path))
    fresh = texts - {record.text for record in toy_corpus()} - set(done) | {"we met Ida, today!"}
    assert sorted(task["data"]["text"] for task in tasks) == sorted(fresh)
    spans = [(task["data"]["text"], result["value"]) for task in tasks for result in task["predictions"][0]["result"]]
    assert spans and all(text[span["start"] : span["end"]] == span["text"] for text, span in spans)
