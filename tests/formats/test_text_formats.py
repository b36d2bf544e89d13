"""CoNLL-U, spaCy's IOB lines, WebAnno, PubTator and Rasa, and naming a format."""

import pytest

from fffner.errors import ConfigError
from fffner.formats.readers import READERS


def conllu(*rows):
    return "".join("{}\t{}\t_\t_\t_\t_\t_\t_\t_\t{}\n".format(*row.split()) for row in rows) + "\n"


@pytest.mark.parametrize("misc", ["{}", "NE={}", "Gloss=x|ner={}|SpaceAfter=No", "SpaceAfter=No|{}"])
def test_conllu_tags(inbox, misc):
    first, second = (misc.format(tag) for tag in ("B-PER", "I-PER"))
    content = "# text = Ada Byrne ran\n" + conllu(f"1 Ada {first}", f"2 Byrne {second}", "2.1 is _", "3 ran Gloss=y")
    (record,) = inbox.records("a.txt", content)
    assert (record.text, [entity.text for entity in record.entities]) == ("Ada Byrne ran", ["Ada Byrne"])


def test_a_conllu_range_replaces_its_words_unless_an_entity_parts_them(inbox):
    inside = conllu("1 Haus B-ORG", "2-3 am _", "2 an I-ORG", "3 dem E-ORG", "4 See S-ORG")
    parted = conllu("1-2 du _", "1 de O", "2 le B-LOC", "3 Mans I-LOC")
    assert inbox.entities("a.conllu", inside + parted) == [["Haus am/ORG", "See/ORG"], ["le Mans/LOC"]]


def test_conllu_without_tags_or_with_a_broken_line(inbox):
    assert "no annotations" in inbox.error("a.conllu", conllu("1 Ada _", "2 ran SpaceAfter=No"))
    assert inbox.records("a.conllu", annotated=False)[0].text == "Ada ran"
    assert "a.conllu, line 4" in inbox.error("a.conllu", conllu("1 Ada B-PER", "2 ran O") + "1\tOslo\n")


@pytest.mark.parametrize("line", ["Ada|B-PER ||O a|b|O ran|O\r\n", "Ada|N|B-PER ||X|O a|b|X|O ran|V|O\n\n"])
def test_spacy_iob_lines(inbox, line):
    records = inbox.records("a.txt", line * 2)
    assert [(record.text, record.entities[0].text) for record in records] == [("Ada | a|b ran", "Ada")] * 2
    assert "a.txt, line 1: expected word|tag" in inbox.error("a.txt", "Oh " + line * 2)


WEBANNO = """\
#FORMAT=WebAnno TSV 3.2
#T_SP=de.tudarmstadt.ukp.dkpro.core.api.lexmorph.type.pos.POS|PosValue
#T_SP=webanno.custom.Drug|Kind
#T_RL=webanno.custom.Link|Role|BT_webanno.custom.Drug

#Text=🌍x Anti-Zorb
#Text=forte \\\\ Q
1-1\t0-3\t🌍x\tN\t_\t_\t_
1-1.1\t2-3\tx\t_\tSIGN\t_\t_
1-2\t4-13\tAnti-Zorb\tN\t_\t_\t_
1-2.1\t9-13\tZorb\t_\tA\\|B[7]|BRAND\t_\t_
1-3\t14-19\tforte\tA\tA\\|B[7]\tof\t1-2\t
1-4\t20-21\t\\\\\tX\t_\t_\t_
1-5\t22-23\tQ\tN\tCODE\\[1\\]\t_\t_

#Sentence.id=b
#Text=Fine
2-1\t24-28\tFine\tA\t_\t_\t_
"""


def test_webanno(inbox):
    assert inbox.entities("a.tsv", WEBANNO) == [["x/SIGN", "Zorb/BRAND", "Zorb\nforte/A|B", "Q/CODE[1]"], []]
    assert inbox.records("a.tsv")[0].text == "🌍x Anti-Zorb\nforte \\ Q"
    assert not inbox.said


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("SIGN", "*", "line 9: a span has no label"),
        ("\tforte", "\tmite", "line 12: the token 'mite'"),
        ("#T_RL", "#T_SP", "one custom span layer"),
        ("Fine\tA\t_\t_\t_", "Fine", "line 18: the row has too few"),
    ],
)
def test_broken_webanno(inbox, old, new, cause):
    assert cause in inbox.error("a.tsv", WEBANNO.replace(old, new))


PUBTATOR = (
    "71|t|Zorb | a trial\n71|a|It eased gout.\n71\t0\t4\tZorb\tDrug\n71\t24\t28\tgout\tIllness\tD1\tx\n"
    "71\tTreats\tC1\tD1\tNovel\n\n72|t|On gout\n72|a|\n72\t3\t7\tgout\tIllness\t\n"
)


def test_pubtator(inbox):
    assert inbox.entities("a.txt", PUBTATOR) == [["Zorb/Drug", "gout/Illness"], ["gout/Illness"]]
    records = inbox.records("a.txt", annotated=False)
    assert [(r.text, r.meta["id"]) for r in records] == [("Zorb | a trial It eased gout.", "71"), ("On gout", "72")]
    assert "line 4: the span 23 to 27 should hold" in inbox.error("a.txt", PUBTATOR.replace("24\t28", "23\t27"))
    assert "line 9" in inbox.error("a.txt", PUBTATOR.replace("72\t3", "73\t3"))


RASA = """\
stories:
- story: x
nlu:
- lookup: dish
  examples: |
    - soup
- intent: order
  examples: |
    - [2](count:two) bowls of [pho]{"entity": "dish", "value": "a}b"} [please] (now)
    - [tea][{"entity": "drink", "role": "a"}, {"entity": "drink", "role": "b"}]
- intent: no
  examples:
  - text: |
      not [soup](dish)
    metadata: {mood: firm}
  - text: 404
"""


def test_rasa(inbox):
    assert inbox.entities("a.yml", RASA) == [["2/count", "pho/dish"], ["tea/drink"], ["soup/dish"], []]
    assert [(record.place, record.text, record.meta["intent"]) for record in inbox.records("a.yml")][::3] == [
        ("line 9", "2 bowls of pho [please] (now)", "order"),
        ("line 16", "404", "no"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"a}b"}', "", "line 9: expected JSON"),
        ('"entity": "dish", ', "", "line 9: a span has no label"),
        ("- [tea]", "[tea]", "line 10: expected an example"),
        ("{mood: firm}", "{mood: firm]", "line 15: not valid YAML"),
    ],
)
def test_broken_rasa(inbox, old, new, cause):
    assert cause in inbox.error("a.yml", RASA.replace(old, new))


def test_a_named_format_overrides_the_guess(inbox):
    assert inbox.entities("a.txt", "Ada PER\nOslo LOC\n", format="CoNLL") == [["Ada/PER", "Oslo/LOC"]]
    assert inbox.records("a.txt", "text\nHi\n", annotated=False, format="tsv")[0].text == "Hi"
    assert inbox.records("a.jsonl", '{"text": "a"}', annotated=False, format="text")[0].text == '{"text": "a"}'
    with pytest.raises(ConfigError, match="Did you mean 'pubtator'"):
        inbox.records("a.txt", format="pubtater")


def test_in_a_folder_a_named_format_picks_its_files(inbox):
    inbox.put("a.txt", PUBTATOR)
    inbox.put("b.conll", "Oslo B-LOC\n")
    assert len(inbox.records(".", format="pubtator")) == 2
    assert "b.conll" in inbox.said


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("content", ["", "Just some words, and no more.\n"])
def test_a_file_that_is_not_of_the_named_format_is_refused(inbox, name, content):
    assert "a.txt" in inbox.error("a.txt", content, format=name)


def test_a_format_without_columns_refuses_a_text_column(inbox):
    assert "no text column" in inbox.error("a.txt", PUBTATOR, text_column="title")
