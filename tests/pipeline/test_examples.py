import pytest

from fffner.errors import InputError
from fffner.pipeline.validation import validate_examples
from fffner.storage.tables import SCHEMAS, write_records, write_rows
from fffner.text.sentences import Sentence, Span

SENTENCES = [
    Sentence(("Tom", "saw", "New", "York"), (), (Span(0, 1, "PER"), Span(2, 4, "LOC")), "notes.txt, line 1"),
    Sentence(("Nobody", "came"), (), (), "notes.txt, line 7"),
]
LABELS = ["LOC", "PER"]
SPANS = [(0, 0, 0, 1, "PER"), (0, 1, 0, 2, None), (1, 0, 2, 4, "LOC"), (1, 0, 2, 3, None)]
WHOLE = [(0, 1, None, None, None), (0, 0, None, None, None)]


def write(folder, *epochs):
    paths = [folder / f"epoch-{number}.parquet" for number in range(len(epochs))]
    for path, rows in zip(paths, epochs, strict=True):
        write_rows(path, "examples", (dict(zip(SCHEMAS["examples"].names, row, strict=True)) for row in rows))
    return paths


def test_spans_pass_and_get_data_docs(tmp_path):
    validate_examples(write(tmp_path, SPANS, SPANS, WHOLE), SENTENCES, LABELS, tmp_path / "docs")
    assert (tmp_path / "docs" / "index.html").is_file()


def test_whole_sentences_pass(tmp_path):
    validate_examples(write(tmp_path, WHOLE), SENTENCES, LABELS, None)


def test_faults_name_the_epoch_the_row_and_the_sentence(tmp_path):
    faults = [
        ((1, 1, 0, 3, None), "Spans that end after", "line 7"),
        ((1, 1, -1, 1, None), "Spans that start before", "line 7"),
        ((1, 1, 1, 1, None), "Spans that do not end after", "line 7"),
        ((1, 0, 0, 1, "LOC"), "Positives that are no gold entity", "line 1"),
        ((1, 0, 0, 1, "ORG"), "Positives with an unknown label", "line 1"),
        ((1, 0, 2, 4, None), "Negatives that are a gold entity", "line 1"),
        ((1, 0, 2, None, None), "Rows that are neither", "line 1"),
        ((1, 2, 0, 1, None), "Rows whose sentence does not exist", "sentence 2"),
        ((0, 1, 0, 1, None), "Rows whose step is lower", "line 7"),
        ((None, 1, 0, 1, None), "Rows with no step", "line 7"),
    ]
    paths = write(tmp_path, SPANS, [*SPANS, *(row for row, _, _ in faults)], SPANS[2:], [])
    with pytest.raises(InputError) as error:
        validate_examples(paths, SENTENCES, LABELS, None)
    expected = [
        *((start, f"epoch-1.parquet, row {row} ", end) for row, (_, start, end) in enumerate(faults, len(SPANS) + 1)),
        ("First rows whose step is not 0", "epoch-2.parquet, row 1 ", "line 1"),
        ("Gold entities that an epoch lacks: 1 of 6", "epoch-2.parquet", "label PER, from notes.txt, line 1"),
        ("Epochs with no example", "epoch-3.parquet", ""),
    ]
    lines = str(error.value).splitlines()
    for start, place, origin in expected:
        assert any(line.startswith(start) and place in line and origin in line for line in lines), start


def test_other_tables_are_refused(tmp_path):
    write_records(tmp_path / "records.parquet", [])
    with pytest.raises(InputError, match="not one of fffner's tables of examples"):
        validate_examples([tmp_path / "records.parquet"], SENTENCES, LABELS, None)
