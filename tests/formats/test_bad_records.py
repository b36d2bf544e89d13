"""One error for all bad records, going on without them, and files that fail among others."""

import json
import pickle

import pytest

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions, logged_notes, read
from fffner.formats.reading import read_all, read_values
from fffner.labellers.rule_files import read_rules

RAW = ReadOptions(annotated=False)
ONE, THREE = (json.dumps({"text": text, "label": [[0, 3, "PER"]]}) for text in ("Ada one", "Eve three"))
OUTSIDE = '{"text": "Bo", "label": [[0, 9, "PER"]]}'
WEBANNO = "#FORMAT=WebAnno TSV 3.3\n#T_SP=webanno.custom.Name|value\n"


def conllu(*words):
    return "".join(f"{n}\t{word}" + "\t_" * 7 + f"\t{tag}\n" for n, (word, tag) in enumerate(words, 1)) + "\n"


def webanno(name, word, written=None):
    return f"\n#Text={name} {word}\n1-1\t0-3\t{written or name}\tPER\n1-2\t4-9\t{word}\t_\n"


def pretty(line):
    return "  " + json.dumps(json.loads(line), indent=2).replace("\n", "\n  ")


# Each has the good records "Ada one" and "Eve three", and two bad ones with faults at these places.
FILES = [
    ("a.jsonl", f"{ONE}\n{OUTSIDE}\n{THREE}\n{OUTSIDE}\n", ["line 2", "line 4"]),
    ("a.jsonl", f'{{"text": "Bo", "label": [\n{ONE}\n[INFO] done\n{THREE}\n', ["line 1", "line 3"]),
    ("a.jsonl", f'{{"txt": "Bo"}}\n{ONE}\n{{"text": "Bo"}}, "label": []}}\n{THREE}\n', ["line 1", "line 3"]),
    ("a.jsonl", f'{ONE}\n{OUTSIDE}\n{THREE}\n{{"text": "Bo', ["line 2", "line 4"]),
    ("a.json", f'[\n{ONE},\n{{"text": Bo}},\n{THREE},\n{OUTSIDE}\n]', ["record 2", "record 4"]),
    ("a.json", f"[\n  {ONE},\n  // Bo\n  {THREE},\n  {OUTSIDE[:9]}", ["record 2", "record 4"]),
    (
        "a.json",
        "[\n" + ",\n".join(map(pretty, [OUTSIDE, ONE, THREE, OUTSIDE])).replace('"Bo"', "Bo") + "\n]\n",
        ["record 1", "record 4"],
    ),
    ("a.json", f'{{"examples": [7, {ONE}, {OUTSIDE}, {THREE}]}}', ["record 1", "record 3"]),
    (
        "a.conll",
        "Ada B-PER\none O\n\nBo\nx y O\nis O\n\nEve B-PER\nthree O\n\nCy B-null\n",
        ["line 4", "line 5", "line 11"],
    ),
    (
        "a.csv",
        "sent,token,tag\n1,Ada,B-PER\n1,one,O\n2,Bo,B-PER\n2,,,O\n3,Eve,B-PER\n3,three,O\n4,Cy,\n4,is,O\n",
        ["line 5", "line 8"],
    ),
    (
        "a.csv",
        "text,start,end,label\nBo is,0,2,PER\nAda one,0,3,PER\nBo is,x,5,V\nEve three,0,3,PER\nCy,0,9,PER\n",
        ["line 4", "line 6"],
    ),
    (
        "a.csv",
        'text,label\nAda one,"[[0,3,""PER""]]"\n"Bo" is,[]\nEve three,"[[0,3,""PER""]]"\nCy, is,[]\n',
        ["line 3", "line 5"],
    ),
    (
        "a.conllu",
        conllu(("Ada", "B-PER"), ("one", "O")) + "1\tBo\n\n" + conllu(("Eve", "B-PER"), ("three", "O")) + "1\tCy\n",
        ["line 4", "line 9"],
    ),
    ("a.iob", "Ada|B-PER one|O\nBo is|O\nEve|B-PER three|O\nCy|B-null is|O a|O b|O\n", ["line 2", "line 4"]),
    (
        "a.txt",
        "1|t|Ada one\n1\t0\t3\tAda\tPER\n2|t|Bo\n2\tx0\n2\t0\t9\tBo\tPER\n"
        "3|t|Eve three\n3\t0\t3\tEve\tPER\n4|t|Cy\n4\t0\t2\tDi\tPER\n",
        ["line 4", "line 5", "line 9"],
    ),
    (
        "a.tsv",
        WEBANNO
        + webanno("Ada", "one")
        + webanno("Bob", "is", "X")
        + webanno("Eve", "three")
        + webanno("Cyd", "is", "X"),
        ["line 9", "line 17"],
    ),
    (
        "a.yml",
        "nlu:\n- intent: a\n  examples: |\n    - [Ada](PER) one\n    Bo\n    - [Eve](PER) three\n    - [Cy]{x\n",
        ["line 5", "line 7"],
    ),
    (
        "a.py",
        f"DATA = [\n{ONE},\n(f'{{x}}', {{'entities': []}}),\n{THREE},\n{OUTSIDE},\n]\n",
        ["line 3", "line 5"],
    ),
    (
        "a.txt",
        "<ENAMEX TYPE=PER>Bo is\n<ENAMEX TYPE=PER>Ada</ENAMEX> one\nCy</ENAMEX>\n<ENAMEX TYPE=PER>Eve</ENAMEX> three\n",
        ["line 1", "line 3"],
    ),
]


@pytest.mark.parametrize(("name", "content", "places"), FILES)
def test_every_bad_record_is_named_or_skipped(inbox, name, content, places):
    def named(message):
        return [line.partition(f"{name}, ")[2].partition(":")[0] for line in message.split("\n")[1:]]

    message = inbox.error(name, content)
    assert message.startswith("Cannot read 2 bad records.") and named(message) == places
    assert [record.text for record in inbox.records(name, skip_bad=True)] == ["Ada one", "Eve three"]
    assert "Skipped 2 bad records." in inbox.said and named(inbox.said) == places


def test_the_first_fifty_are_named_and_all_are_counted(inbox):
    message = inbox.error("a.jsonl", f"{ONE}\n" + f"{OUTSIDE}\n" * 70)
    assert "70 bad records" in message and "line 51:" in message and "line 52:" not in message


def test_one_error_covers_a_folder_of_annotations(inbox):
    inbox.put("all/a.jsonl", f"{ONE}\n{OUTSIDE}\n")
    inbox.put("all/b.txt", "Bo is here")
    inbox.put("all/b.ann", "T1\tPER 0 2\tXx\nT2\tPER\nT3\tPER 3 5\tYy\n")
    inbox.put("all/c.words", "Bo is\nEve three\n")
    inbox.put("all/c.ner", "B-PER\nB-PER O\n")
    inbox.put("all/d.parquet", "not Parquet")
    message = inbox.error("all")
    assert "3 bad records and 1 file" in message
    places = ["a.jsonl, line 2", "b.ann, line 1", "b.ann, line 2", "b.ann, line 3", "c.ner, line 1", "d.parquet"]
    assert all(place in message for place in places)
    assert [record.text for record in inbox.records("all", skip_bad=True)] == ["Ada one", "Eve three"]
    assert all(place in inbox.said for place in places)


def test_skipping_never_keeps_half_a_sentence(inbox):
    content = 'sent,token,tag\n1,Ada,B-PER\n2,"a,O\n3,Bo,B-PER\n3,"x"y,O\n3,is,O\n4,Eve,B-PER\n'
    assert [record.text for record in inbox.records("a.csv", content, skip_bad=True)] == ["Ada", "Eve"]
    assert "runs on to line 5" in inbox.said


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (f"{OUTSIDE}\n{OUTSIDE}\n", "Cannot read 2 bad records"),
        (f'[{ONE}, {{"text": Bo}}, {THREE}]', "record 2: not valid JSON"),
        (f'[\n{{"text": Bo}}, {ONE},\n{THREE}]', "record 1: not valid JSON"),
        ('{"tokens": ["a"], "tags": [1]}\n' * 3, "line 1: the tag 1 is an integer"),
    ],
)
def test_what_cannot_be_skipped(inbox, content, says):
    assert says in inbox.error("a.json", content, skip_bad=True)


def test_raw_text_stops_at_a_bad_record_unless_it_is_skipped(inbox):
    records = read(inbox.put("a.jsonl", f"{ONE}\n{{oops\n{THREE}\n7\n"), RAW)
    assert next(records).text == "Ada one"
    with pytest.raises(InputError, match="2 bad records"):
        next(records)
    assert len(inbox.records("a.jsonl", annotated=False, skip_bad=True)) == 2


def test_values_in_memory():
    values = [json.loads(line) for line in (OUTSIDE, ONE, OUTSIDE)]
    with pytest.raises(InputError, match=r"(?s)record 1.*record 3"):
        read_values(values, "the data")
    assert len(read_values(values, "the data", ReadOptions(skip_bad=True))) == 1


def test_a_folder_of_raw_text_is_read_past_a_file_that_fails(inbox):
    inbox.put("all/a.parquet", "not Parquet")
    (inbox.folder / "all/b.txt").symlink_to("nowhere")
    inbox.put("all/c.txt", "Ada one")
    records = read(inbox.folder / "all", RAW)
    assert next(records).text == "Ada one"
    with pytest.raises(InputError, match=r"(?s)2 files.*a\.parquet.*b\.txt"):
        next(records)
    assert len(inbox.records("all", annotated=False, skip_bad=True)) == 1 and "a.parquet" in inbox.said


def test_failures_are_raised_after_the_work(inbox):
    done = []
    with pytest.raises(InputError, match=r"(?s)absent\.txt.*page 3") as caught, logged_notes() as notes:
        done += read_all([inbox.folder / "absent.txt", inbox.put("a.txt", "Ada one")], RAW, notes)
        notes.fail("scan.pdf, page 3 is only an image.")
    assert [record.text for record in done] == ["Ada one"]
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_if_nothing_can_be_read_the_error_comes_at_once(inbox):
    with pytest.raises(InputError, match="Cannot read 2 files"):
        list(read_all([inbox.folder / "a.txt", inbox.folder / "b.txt"], RAW, Notes()))


def test_every_bad_rule_is_named(inbox):
    table = inbox.put("a.csv", "label,regex\nA,(\nB,b\nC,c,d\n")
    lines = inbox.put("b.jsonl", '{"label": "A"}\n{"label": "A", "regex": "\\d"}\n')
    with pytest.raises(InputError, match=r"(?s)4 bad.*a.csv, line 2.*a.csv, line 4.*b.jsonl, line 1.*written twice"):
        read_rules([table, lines])


@pytest.mark.parametrize(
    ("name", "content", "entity_at", "last_word_at"),
    [
        ("a.conll", "# a\nIn O\nOslo B-LOC\nnow O\n", "line 3", "line 4"),
        ("a.conll", "en:In O\nen:Oslo B-LOC\nen:now O\n", "line 2", "line 3"),
        ("a.conll", "# text = 在白沙了\n在 O\n白沙 B-LOC\n了 O\n", "line 3", "line 4"),
        ("a.csv", "token,tag\nIn,O\nOslo,B-LOC\nnow,O\n", "line 3", "line 4"),
        ("a.conllu", conllu(("In", "O"), ("Oslo", "B-LOC"), ("now", "O")), "line 2", "line 3"),
        ("a.txt", "1|t|In Oslo\n1|a|now\n1\t3\t7\tOslo\tLOC\n", "line 3", "line 2"),
        ("a.csv", "text,start,end,label\nIn Oslo now,,,\nIn Oslo now,2,7,LOC\n", "line 3", ""),
        ("b.ann", "#1\tnote\nT1\tLOC 3 7\tOslo\n", "line 2", "line 3 of b.txt"),
    ],
)
def test_a_mention_keeps_its_own_place(inbox, name, content, entity_at, last_word_at):
    inbox.put("b.txt", "In Oslo\n\nnow")
    [record] = inbox.records(name, content)
    [entity], end = record.entities, len(record.text)
    assert record.places.of(entity.start, entity.end) == entity_at
    assert record.places.of(end - 1, end) == last_word_at
