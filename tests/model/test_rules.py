"""Rules: what they match, how their files are read, and what is refused."""

import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from tiny import ROOT

import fffner
from fffner.errors import ConfigError, InputError
from fffner.labellers.rule_files import read_rules
from fffner.labellers.rules import Rule, RuleMatcher, load_rules, save_rules
from fffner.records import Record
from fffner.storage.manifest import RULES as RULES_FILE

RULES = [Rule("CITY", "phrase", "São Paulo"), Rule("CODE", "regex", r"\d{2,4}-[A-Z]")]


def matches(rules, text, words=None, **options):
    found = RuleMatcher(read_rules(rules)).find(Record(text, words=words), **options)
    assert all(text[entity.start : entity.end] == entity.text and entity.score == 1 for entity in found)
    return [(entity.text, entity.label) for entity in found]


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("Ann", "Anna, Joann and Ann's (Ann) ann", ["Ann", "Ann"]),
        ("New York", "🎉 New\r\nYork, New   York, New\n\nYork, New Yorker", ["New\r\nYork", "New   York"]),
        ("C++", "C++ and C", ["C++"]),
        ("AT&T", "AT & T", ["AT & T"]),
        ("Windows 3", "Windows 3.1 or Windows 3.", ["Windows 3"]),
        ("O'Neil", "O’Neil", ["O’Neil"]),
        ("Café", "Cafe\u0301 Cafés", ["Cafe\u0301"]),
        ("雾桐", "在雾桐市", ["雾桐"]),
        ([{"LOWER": "große"}, {"lower": "STRASSE"}], "İ GROSSE Straße", ["GROSSE Straße"]),
        ([{"ORTH": "San"}, {"TEXT": "Jose"}], "san jose, San Jose", ["San Jose"]),
        ("Ann", "", []),
    ],
)
def test_a_phrase_matches_whole_words_however_they_are_spaced(pattern, text, expected):
    assert matches([{"label": "X", "pattern": pattern}], text) == [(found, "X") for found in expected]


PROSE = "the goods were sold on at the end of the year to {} and nobody at the firm was told about it"


@pytest.mark.parametrize("kind", ["pattern", "regex"])
@pytest.mark.parametrize(
    ("rule", "written"),
    [
        ("Griffin Mills", "Grifﬁn\xa0Mills"),
        ("Griffin Mills", "Grif\u200bfin\u200e Mi\xadlls"),
        ("Griffin Mills", "Ｇｒｉｆｆｉｎ\u3000Ｍｉｌｌｓ"),
        ("Griffin Mills", "Grif-\nfin Mills"),
        ("Griffin Mills", "Griffin \r\nMills"),
        ("Grifﬁn Mills", "Grifﬁn Mills"),
        ("Voss-Hale", "Voss-\nHale"),
        ("Voss-Hale", "Voss\u2011Hale"),
        ("Min-jun", "Min-\njun"),
        ("AB-123", "ＡＢ－\n１２３"),
        ("O’Dell", "O’Dell"),
        ("CO2", "CO₂"),
        ("m²", "m²"),
    ],
)
def test_a_rule_matches_however_the_text_is_typeset(kind, rule, written):
    assert matches([{"label": "X", kind: rule}], "ﬁrst " + PROSE.format(written)) == [(written, "X")]


@pytest.mark.parametrize("rule", [{"pattern": "Ann"}, {"regex": r"\bAnn\b"}])
def test_a_footnote_mark_ends_a_word_and_a_hyphenated_line_does_not(rule):
    assert matches([{"label": "X", **rule}], "Ann-\nabel, Ann\xadika and Ann²") == [("Ann", "X")]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"pattern": "Ida Berg"}, ["Ida Berg"]),
        ({"regex": r"[A-Z]\w+\s[A-Z]\w+"}, ["Ida Berg"]),
        ({"regex": r"Ida\tBerg"}, ["Ida\tBerg"]),
    ],
)
def test_no_match_runs_across_cells_unless_it_names_the_tab(rule, expected):
    assert [text for text, _ in matches([{"label": "X", **rule}], "Ida\tBerg\tIda\nBerg\tIda Berg")] == expected


def test_a_regex_still_stops_at_the_end_of_its_line_and_finds_what_it_names():
    text = PROSE.format("Ref: 12 B\nthen") + "\xa0¹"
    rules = [{"label": "X", "regex": expression} for expression in ("Ref: .*", r"\u00b9")]
    assert matches(rules, text) == [("Ref: 12 B", "X"), ("¹", "X")]


def test_a_phrase_never_splits_a_token_that_came_with_the_input():
    assert len(matches([{"label": "X", "pattern": "York"}], "New-York York", ((0, 8), (9, 13)))) == 1


def test_a_regex_is_trimmed_and_its_empty_matches_do_not_count():
    assert matches([{"label": "N", "regex": r"\s*\d*\s*"}], "a 12 b") == [("12", "N")]


def test_of_overlapping_matches_the_longest_wins_and_then_the_rule_above():
    rules = [{"label": label, "pattern": phrase} for label, phrase in [("A", "x y"), ("B", "y z z"), ("C", "z")]]
    rules.append({"label": "D", "regex": "y z z"})
    assert matches(rules, "x y z z") == [("y z z", "B")]
    assert matches(rules, "x y z z", nested=True) == [("y z z", "B"), ("z", "C"), ("z", "C")]


def test_a_phrase_keeps_its_first_type_with_a_warning(caplog):
    assert matches([{"label": label, "pattern": "Jordan"} for label in ("LOC", "PER")], "Jordan") == [("Jordan", "LOC")]
    assert "Rule 2: 'Jordan' stays LOC" in caplog.text


def test_a_runaway_expression_times_out_and_is_named():
    matcher = RuleMatcher([Rule("SLOW", "regex", "(a|aa)+$")])
    with pytest.raises(ConfigError, match=r"SLOW rule's regex '\(a\|aa\)\+\$' timed out .* notes.txt, line 3"):
        matcher.find(Record("a" * 80 + "!", source="notes.txt", place="line 3"))


def test_a_matcher_can_be_pickled_and_shared_by_threads():
    matcher, record = RuleMatcher(RULES), Record("From São Paulo, 123-A. " * 50)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(matcher.find, [record] * 8)) == [pickle.loads(pickle.dumps(matcher)).find(record)] * 8
    assert len(matcher.find(record)) == 100


JSON_LINES = '{"label": "CITY", "pattern": "São Paulo", "id": "sp"}\n\n{"label": "CODE", "regex": "\\\\d{2,4}-[A-Z]"}'
TABLE = 'label,pattern,regex\r\nCITY,São Paulo,\r\n,,\r\nCODE,,"\\d{2,4}-[A-Z]"\r\n'


@pytest.mark.parametrize(
    "content",
    [
        JSON_LINES.encode(),
        JSON_LINES.encode("utf-16"),
        json.dumps([rule.to_dict() for rule in RULES], indent=2).encode(),
        TABLE.encode("utf-8-sig"),
        TABLE.replace("\r\n", "\r").encode(),
        "sep=;\nNote;Regex;Pattern; Label\nbig;; São Paulo ;CITY\n;\\d{2,4}-[A-Z];;CODE\n".encode(),
        "label\tpattern\tregex\nCITY\tSão Paulo\nCODE\t\t\\d{2,4}-[A-Z]".encode("utf-16"),
    ],
)
def test_rule_files_as_people_save_them(content, tmp_path):
    (tmp_path / "rules").write_bytes(content)
    assert read_rules(tmp_path / "rules") == RULES


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_rules_in_a_workbook_or_in_parquet(suffix, tmp_path):
    import pandas as pd

    table, path = pd.DataFrame([rule.to_dict() for rule in RULES]), tmp_path / f"rules.{suffix}"
    table.to_excel(path, index=False) if suffix == "xlsx" else table.to_parquet(path)
    assert read_rules(path) == read_rules(table.to_dict("records")) == RULES


def test_stored_rules_read_back_both_ways(tmp_path):
    rules = [*RULES, Rule("X", "caseless", "san jose"), Rule("X", "regex", "a\u2028\n\x85b"), Rule("X", "phrase", '"')]
    save_rules(rules, tmp_path / RULES_FILE)
    manifest = SimpleNamespace(files={RULES_FILE: ""}, rules={rule.label: 1 for rule in rules})
    assert load_rules(tmp_path, manifest) == read_rules(tmp_path / RULES_FILE) == rules


def test_rules_of_format_2_match_the_text_as_written_until_they_are_stored_again(tmp_path):
    folder = ROOT / "tests" / "fixtures" / "model-format-2"
    old = fffner.load(folder)
    old.edit(rules=folder / RULES_FILE).save(tmp_path / "again")
    models = [old, old.edit(rename={"CODE": "ID"}), fffner.load(tmp_path / "again")]
    assert [len(model.matcher.find(Record("Ａ-12 Li\xadma"))) for model in models] == [0, 0, 2]


def test_rules_and_a_model_of_them_label_alike():
    texts = [Record("São Paulo has 12-B", meta={"id": 1}), Record("nothing")]
    rules, model = RuleMatcher(RULES), fffner.train(rules=[rule.to_dict() for rule in RULES])
    assert rules.labels == model.labels == ("CITY", "CODE")
    assert list(rules.predict_many(texts)) == list(model.predict_many(texts))
    assert [len(record.entities) for record in rules.predict_many(texts)] == [2, 0]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"pattern": "a"}', "line 1: a rule needs a 'label'"),
        ('\n{"label": "X", "pattern": " "}', "line 2: .* has neither"),
        ('{"label": "X", "pattern": "a", "regex": "a"}', "has both"),
        ('{"label": "X", "regex": "(a"}', r"line 1: the regex '\(a' is not valid"),
        (r'{"label": "X", "regex": "\d+"}', "line 1: .*written twice"),
        (r'{"label": "X", "regex": "\bcat"}', "holds a backspace"),
        ('{"label": "X", "regex": "((a{900}){900}){900}"}', "over the limit"),
        ('{"label": "X", "pattern": "%s"}' % ("a " * 600), "over the limit of 1,000"),
        ('{"label": "X", "pattern": [{"POS": "NOUN"}]}', "line 1: .*token patterns.*'regex'"),
        ('{"label": "X", "pattern": [{"LOWER": {"IN": ["a"]}}]}', "token patterns"),
        ('{"label": "X", "pattern": [{"LOWER": "a"}, {"ORTH": "B"}]}', "token patterns"),
        ("label,regex\nX,\\d{2,4}", "line 2: expected 2 cells, found 3"),
        ('label,pattern\nX,"open', "line 2: .*quotes"),
        ("aspirin\nibuprofen", "expected a table whose header has 'label'"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_rule_is_named_with_its_place(text, says, tmp_path):
    (tmp_path / "mine.txt").write_text(text)
    with pytest.raises(InputError, match=r"mine\.txt.*" + says):
        read_rules(tmp_path / "mine.txt")


def test_rules_and_editing_import_no_torch():
    program = "import sys, fffner.model.editing, fffner.labellers.rule_files; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
