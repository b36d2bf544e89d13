"""Reading takes time in proportion to the input, however repetitive that is."""

import gc
import json
import random
import time
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fffner.errors import InputError
from fffner.formats import ReadOptions, read

GROWTH = 8
# Eight times the input takes 8 times as long if reading is linear, and 64 times if it is quadratic.
MOST_SLOWDOWN = 24
NOISE_SECONDS = 0.05


def seconds(path, annotated):
    """CPU time, which other work on the machine hardly changes."""
    gc.disable()
    try:
        started = time.thread_time()
        with suppress(InputError):
            for _ in read(path, ReadOptions(annotated=annotated, lines=True)):
                pass
        return time.thread_time() - started
    finally:
        gc.enable()


def assert_linear(inbox, make_files, count, annotated=True):
    """`make_files` maps a number of repeats to contents by file name. The first file is read."""

    def measure(repeats):
        paths = [inbox.put(name, content) for name, content in make_files(repeats).items()]
        return seconds(paths[0], annotated)

    for _ in range(3):
        small, large = measure(count), measure(count * GROWTH)
        if large < MOST_SLOWDOWN * small + NOISE_SECONDS:
            return
    pytest.fail(f"{small:.3f} s grew to {large:.3f} s for {make_files(3)}")


PIECES = [*" \t\r\n\"',;|[]{}:#=.\\0aO白🌍", "\r\n", '""', "B-X", " -X- _", "token", "0 1;", "\ufeff", "\\n", "' '"]
# For each reader, files with a place, marked @, for a long run.
FRAMES = {
    "a.txt": ["@", "@x"],
    "a.conll": ["@", "a O\n@ O\nb B-X\n", "token @\na O\nb O\n", "# text = @\n1\t白\tO\n2\t白\tB-X\n", "a -X- _ O\n@"],
    "a.csv": ["@", "token,tag\na,O\n@,O\n", "token,tag,@\na,O\n", 'text,label\na,"[@]"\n', "text\n@"],
    "a.tsv": ['token\ttag\n"@"\tO\n', "record\ttoken\ttag\tstart\tend\tscore\n1\t'@\tO\n"],
    "a.jsonl": ["@", '{"text": "a", "label": []}\n@', '[["@', '{"text": "@", "label": [[0, 1, "X"]]}', '{"@": 1}'],
    "a.ann": ["@", "T1\t@", "T1\tX @", "T1\tX 0 3\t@"],
    "a.words": ["@"],
    "a.py": ["@", "D = [('@', {'entities': []})]"],
    "a.sgm": ['<ENAMEX TYPE="A">a</ENAMEX>@', "<ENAMEX TYPE=A>a</ENAMEX> <ENAMEX TYPE=@>"],
    "b.jsonl": ['{"text": "a @ a", "entities": {"X": ["a", "@"]}}'],
    "a.conllu": ["1\ta" + "\t_" * 7 + "\tname=O|@\n"],
    "a.iob": ["a|O b|B-X @\n"],
    "a.yml": ["nlu:\n- intent: a\n  examples: |\n    - [a](@\n"],
    "a.pubtator": ["1|t|a\n1|a|b\n1\t@"],
    "a.webanno": ["#FORMAT=WebAnno TSV 3.3\n#T_SP=webanno.custom.A|b\n#Text=a\n1-1\t0-1\ta\t@"],
}


@pytest.mark.parametrize(("name", "frame"), [(name, frame) for name in FRAMES for frame in FRAMES[name]])
def test_a_long_run_of_anything(inbox, name, frame):
    chance = random.Random(f"{name} {frame}")
    for _ in range(8):
        unit = "".join(chance.choices(PIECES, k=chance.randint(1, 3)))

        def make_files(repeats, unit=unit):
            partner = {"a.ann": {"a.txt": "Ada sang"}, "a.words": {"a.ner": "O " * repeats}}.get(name, {})
            return {name: frame.replace("@", unit * repeats), **partner}

        assert_linear(inbox, make_files, 3000 // len(unit), annotated=chance.random() < 0.5)


def numbered(prefix, count, value):
    return {f"{prefix}{number}": value for number in range(count)}


def task(data, spans):
    return {"data": data, "annotations": [{"result": [{"value": span} for span in spans]}]}


def span(start, end, text):
    return {"start": start, "end": end, "text": text, "labels": ["X"]}


STRUCTURES = {
    "brat fragments": lambda n: {
        "a.ann": "".join(f"T{i}\tX {40 * i} {40 * i + 1};{40 * i + 2} {40 * i + 3}\n" for i in range(n)),
        "a.txt": ("a b" + " c\r\n" * 9 + " ") * n,
    },
    "one long span, repeated": lambda n: {"a.jsonl": [{"text": " é" * 400 * n, "label": [[0, 799 * n, "X"]] * n}]},
    "one misquoted span, repeated": lambda n: {"a.jsonl": [{"text": "a " * n, "spans": [span(0, 2 * n, "b")] * n}]},
    "one token span, repeated": lambda n: {
        "a.jsonl": [{"tokenized_text": ["a", "é" * 800 * n], "ner": [[1, 1, "X"]] * n}]
    },
    "keys that may hold tags": lambda n: {
        "a.jsonl": [{"tokens": ["a"], "ner": [[0, 0, "X"]], **numbered("tag", n, [1])}]
    },
    "keys that may hold the text": lambda n: {"a.jsonl": [task(numbered("k", n, "a"), [span(0, 1, "b")] * n)]},
    "annotations of one task": lambda n: {"a.jsonl": [{"id": 1, "annotation_id": 1, "text": "a", "label": []}] * n},
    "emoji before spans": lambda n: {
        "a.jsonl": [{"text": "🌍a\r\n" * n, "label": [[4 * i, 4 * i + 2, "X"] for i in range(n)]}]
    },
    "an array on one line": lambda n: {"a.json": json.dumps([{"text": "a", "label": []}] * n)},
    "short token rows under a wide header": lambda n: {"a.csv": "token,tag" + ",x" * 3 * n + "\n" + "a,O\n" * 6 * n},
    "short text rows under a wide header": lambda n: {"a.csv": "text,label" + ",x" * n + "\n" + "a,[]\n" * n},
}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_a_repeated_structure(inbox, structure):
    assert_linear(inbox, STRUCTURES[structure], 300)


def test_repeated_parquet_rows(inbox):
    def make_files(repeats):
        pq.write_table(pa.table({"token": ["a"] * repeats, "tag": ["B-X"] * repeats}), sink := pa.BufferOutputStream())
        return {"a.parquet": sink.getvalue().to_pybytes()}

    assert_linear(inbox, make_files, 1000)
