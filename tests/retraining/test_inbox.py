import json
import os
import threading
import time
from dataclasses import replace

import pytest
from tiny import distinct_toy_corpus, swapped

from fffner import Entity, InputError, Record
from fffner.config.labels import Relabelling
from fffner.formats import write
from fffner.formats.corrections import as_task
from fffner.pipeline.params import RetrainParams
from fffner.retraining.inbox import collect

CORPUS = distinct_toy_corpus()
TOM = CORPUS[0]


@pytest.fixture
def inbox(workspace):
    def read(**params):
        return collect(workspace.folder, RetrainParams(**params), workspace.folder / "state.json")

    return read


def label_of_tom(data):
    return next(record for record in data.train if record.text == TOM.text).entities[0].label


def test_a_text_counts_once_in_any_format_and_leaves_with_its_files(workspace, inbox):
    raw = Record("Tom left, at last.", (Entity(0, 3, "PER", "Tom"),))
    workspace.drop("a.jsonl", [raw, *CORPUS[:5]])
    second = workspace.drop("deep/b.conll", [raw, *CORPUS[3:9]], "conll")
    data = inbox()
    assert len(data.train) == 10 and data.notes == ["Left out copies of an annotated text: 3."]
    second.unlink()
    assert set(inbox().train) == {raw, *CORPUS[:5]}


def test_a_correction_outlasts_an_edit_a_rename_and_a_copy_of_the_old_file(workspace, inbox):
    old = workspace.drop("z.jsonl", CORPUS[:5])
    inbox()
    fix = workspace.drop("a.jsonl", swapped([TOM]))
    os.utime(fix, (0, 0))  # as an archive would restore it
    data = inbox()
    assert label_of_tom(data) == "LOC"
    assert "a.jsonl, line 1 replaces" in data.notes[0] and "z.jsonl, line 1" in data.notes[0]
    workspace.drop("z.jsonl", CORPUS[:6])
    assert label_of_tom(inbox()) == "LOC"
    old.rename(old.with_name("renamed.jsonl"))
    workspace.drop("copy.jsonl", CORPUS[:6])
    assert label_of_tom(inbox()) == "LOC"
    workspace.drop("undo.jsonl", [TOM])
    assert label_of_tom(inbox()) == "PER"


def test_of_files_that_arrive_together_the_later_wins_and_without_it_the_older_returns(workspace, inbox):
    workspace.drop("z.jsonl", [TOM])
    time.sleep(0.02)
    fix = workspace.drop("a.jsonl", [replace(TOM, entities=())])
    assert inbox().train[0].entities == ()
    fix.unlink()
    assert inbox().train == [TOM]


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("cut.jsonl", json.dumps(TOM.to_dict()) + '\n{"text": "Ida li', "line 2"),
        ("cut.json", '[\n{"id": 1, "cre', "line 2"),
        ("empty.conll", "", "line 1"),
        ("old.txt", "Tom", "line 1"),
    ],
)
def test_every_broken_file_is_named_with_its_line_and_left_alone(name, content, place, workspace, inbox):
    workspace.drop("old.txt", CORPUS[:5], "conll")
    inbox()
    paths = [workspace.folder / "data/annotations" / file for file in (name, "zz.jsonl")]
    for path, text in zip(paths, [content, '{"text": "a", "entities": [[0, 9, "X"]]}'], strict=True):
        path.write_text(text)
        os.utime(path, (0, 0))
    with pytest.raises(InputError, match=rf"{name}.*{place}.*\n.*zz\.jsonl, line 1"):
        inbox()
    assert paths[0].read_text() == content


def test_a_download_in_progress_and_a_note_are_passed_over_by_name(workspace, inbox):
    workspace.drop("a.jsonl", [TOM])
    workspace.drop("b.jsonl.part", CORPUS[1:3])
    (note := workspace.folder / "data/annotations/note.md").write_text("Ask about the second batch.")
    os.utime(note, (0, 0))
    data = inbox()
    assert data.train == [TOM] and "b.jsonl.part" in data.notes[0] and "note.md" in data.notes[0]


def test_a_file_that_is_still_growing_is_read_once_it_is_whole(workspace, inbox):
    with (workspace.folder / "data/annotations/slow.jsonl").open("w", buffering=1) as file:

        def append():
            for record in CORPUS[:10]:
                file.write(json.dumps(record.to_dict()) + "\n")
                time.sleep(0.1)

        (writer := threading.Thread(target=append)).start()
        assert len(inbox().train) == 10
        writer.join()


def test_a_gold_set_is_never_trained_on(workspace, inbox):
    workspace.drop("a.jsonl", CORPUS[:20])
    write([*CORPUS[15:30], Record("Acme", (Entity(0, 4, "ORG", "Acme"),))], "jsonl", workspace.folder / "gold.jsonl")
    data = inbox(gold="gold.jsonl")
    assert set(data.train) == set(CORPUS[:15]) and len(data.gold) == 16
    assert "gold set: 5" in data.notes[0] and "Only the gold set has ORG" in data.notes[1]


def test_no_part_of_a_gold_document_is_trained_on(workspace, inbox):
    letter = [replace(record, meta={"doc_id": "letter"}) for record in CORPUS[:3]]
    sentence = Record("Rune Berg has moved to Cape Town.", (Entity(0, 9, "PER", "Rune Berg"),))
    workspace.drop("a.jsonl", [*letter[:2], sentence, CORPUS[5]])
    write([letter[2], Record(f"Dear all. {sentence.text} Regards.")], "jsonl", workspace.folder / "gold.jsonl")
    assert inbox(gold="gold.jsonl").train == [CORPUS[5]]


@pytest.mark.parametrize("names", [{"PER": "PER", "LOC": "LOC"}, {"PER": "LOC", "LOC": "PLACE"}])
def test_a_gold_set_is_renamed_once(names, workspace, inbox):
    workspace.drop("a.jsonl", CORPUS[1:9])
    write([Relabelling(names).record(TOM)], "jsonl", workspace.folder / "gold.jsonl")
    [gold] = inbox(gold="gold.jsonl", rename={"PER": "LOC", "LOC": "PLACE"}).gold
    assert [entity.label for entity in gold.entities] == ["LOC", "PLACE"]


def test_a_corrected_task_wins_over_an_export_that_arrives_later(workspace, inbox):
    workspace.drop("fix.jsonl", swapped([as_task(TOM, "a doubt")]))
    inbox()
    workspace.drop("export.jsonl", CORPUS[:5])
    assert label_of_tom(inbox()) == "LOC"
