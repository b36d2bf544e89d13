"""What goes from a document once a name has been found in it, and what stays."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fffner import ConfigError, Entity, Record
from fffner.text.names import is_person_type, name_key
from fffner.text.redaction import Redactor


def marked(text):
    """A record in which "[Ida|PER]" is an entity."""
    plain, entities = "", []
    for before, name, label in re.findall(r"(.*?)(?:\[([^][|]+)\|(\w+)\]|\Z)", text, re.DOTALL):
        plain += before + name
        entities += [Entity(len(plain) - len(name), len(plain), label, name, 0.9)] if name else []
    return Record(plain, tuple(entities))


def redacted(text, style="type"):
    return Redactor([record := marked(text)], style).redact(record)


def elsewhere(found, text):
    return Redactor([marked(found), Record(text)]).redact(Record(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IDA BERG, ida berg", "<PER>, <PER>"),
        ("Berg's dog, BERG’S, the Bergs", "<PER>'s dog, <PER>’S, the <PER>"),
        ("Ask Ida or berg", "Ask <PER> or <PER>"),
        ("Ida\r\nBerg left", "<PER>\r\n left"),
        ("Be-\nrg and Be\xadrg and B\u200berg", "<PER>\n and <PER> and <PER>"),
        ("Ｉｄａ\xa0Ｂｅｒｇ, Ída Be\u0301rg¹", "<PER>, <PER>¹"),
        ("Berg, Ida wrote", "<PER> wrote"),
        ("Berg, I. and I. M. Berg and Ida M. Berg", "<PER> and <PER> and <PER>"),
        ("IB and I.B. and I. B. wrote", "<PER> and <PER> and <PER> wrote"),
        ("Signed, Ida B.", "Signed, <PER>."),
        ("ida.berg@x.no iberg@x.no bergi@x.no", "<PER>@x.no <PER>@x.no <PER>@x.no"),
        ("https://x.no/Ida%20Berg/cv www.bergconsulting.no", "https://x.no/<PER>/cv www.<PER>.no"),
        ("user_berg berg87 getIdaBergFile xxidabergxx", "user_<PER> <PER>87 get<PER>File <PER>"),
        (r"Ida&nbsp;Berg, \u0049da", "<PER>, <PER>"),
        ("Berg-Moe met 和Berg说", "<PER>-Moe met 和<PER>说"),
    ],
)
def test_a_person_goes_in_every_spelling(text, expected):
    assert elsewhere("[Ida Berg|PER]", text) == expected


@pytest.mark.parametrize(
    ("found", "text", "expected"),
    [
        ("[Dr. Ida van Berg Jr.|PER]", "Dr. Moe's van hit Berg", "Dr. Moe's van hit <PER>"),
        ("[Berg, Ida|PER]", "Ida Berg, IB", "<PER>, <PER>"),
        ("[Ida Berg's|PER]", "Berg", "<PER>"),
        ("[Jo Müller-Lund|PER]", "Mueller, MULLER, m%C3%BCller or Lund", "<PER>, <PER>, <PER> or <PER>"),
        ("[Sean O'Brien|PER]", "O’Brien obrien@x.ie", "<PER> <PER>@x.ie"),
        ("[Ida Berg|CLAIMANT]", "Berg", "<CLAIMANT>"),
        ("[the Bank of Norway|ORG]", "Bank of Norway, BN, B.O.N. and a Bank", "<ORG>, <ORG>, <ORG> and a Bank"),
        ("[Nordvik Shipping Ltd.|ORG]", "Nordvik Shipping, NS", "<ORG>, <ORG>"),
        ("[Huntington disease|DIS]", "In Huntington disease (HTD), HTD", "In <DIS> (<DIS>), <DIS>"),
        ("[NIPH|ORG]", "the Norse Institute of Public Health (NIPH)", "the <ORG> (<ORG>)"),
        ("[WHO|ORG]", "WHO (World Health Organization), who", "<ORG> (<ORG>), who"),
        ("[tumours|DIS] [allergy|DIS]", "a tumour, allergies", "a <DIS>, <DIS>"),
        ("[555 010 1234|TEL]", "555-010-1234, 5550101234, 95550101234", "<TEL>, <TEL>, 95550101234"),
        ("[C++|SKILL] [3.5|SIZE]", "C++, C, 3.5, 35, 13.5", "<SKILL>, C, <SIZE>, 35, 13.5"),
        ("[北京|LOC] [서울|LOC]", "我在北京住 서울에서", "我在<LOC>住 <LOC>에서"),
        ("[AT&T|ORG] [U.S.A.|LOC]", "at&t, usa, USA", "<ORG>, <LOC>, <LOC>"),
        ("[Jean-Luc Moe|PER]", "J-L Moe, J.-L. Moe", "<PER>, <PER>"),
        ("[Helsinki|LOC]", "Helsinkiin", "<LOC>"),
        ("[Will May|PER]", "Will left with May. will.may@x.no", "<PER> left with <PER>. <PER>@x.no"),
        ("[US|LOC]", "the U.S. army", "the <LOC> army"),
        ("[Li He|PER]", "He met Dr. He and Li", "He met Dr. <PER> and <PER>"),
    ],
)
def test_other_forms_of_a_name_go(found, text, expected):
    assert elsewhere(found, text) == expected


@pytest.mark.parametrize(
    ("found", "text"),
    [
        ("[Ida Berg|PER]", "An iceberg near Bergen, Florida. The lib is at 3f-1ida7c."),
        ("[Will May|PER]", "It may be that we will. Will you come on 3 May? May I? Until May 2024."),
        ("[Tom Brown|PER]", "A brown dog ran to the tomb, a brown one."),
        ("[US|LOC] [IT|ORG]", "Tell us about it. It helps. Us too."),
        ("[The Times|ORG]", "Three times, the times."),
        ("[Don Shell|PER]", "Don't ask; she'll go."),
        ("[The|ORG] [a|ORG]", "The end of the day is a start."),
        ("[Ann Tay|PER] [Al Moe|PER]", "MEET ME AT NOON, or at 9 AM."),
        ("[New York|LOC]", "A new way to York."),
    ],
)
def test_ordinary_words_stay(found, text):
    assert elsewhere(found, text) == text


def test_a_number_stands_for_one_name_in_all_its_forms():
    text = "[Ida Berg|PER] met [Tom Moe|PER] of the [Food Agency|ORG] (FA). [Moe|PER], IB, [FA|ORG], [IDA BERG|ORG]."
    expected = "<PER_1> met <PER_2> of the <ORG_1> (<ORG_1>). <PER_2>, <PER_1>, <ORG_1>, <PER_1>."
    assert redacted(text, "number") == expected


def test_a_shared_surname_is_given_to_neither_person():
    text = "[Ida Berg|PER], [Tom Berg|PER]; Berg; Berg, Tom; Ida"
    assert redacted(text, "number") == "<PER_1>, <PER_2>; <PER_3>; <PER_2>; <PER_1>"


def test_the_longest_form_goes_first():
    assert redacted("[Oslo|LOC], [Oslo Port Trust|ORG]; Oslo Port Trust") == "<LOC>, <ORG>; <ORG>"


def test_a_span_that_lost_an_overlap_goes_too_unless_it_only_joins_two_names():
    text = "Ida Berg and Tom. Berg."
    spans = [(0, 3, 0.9), (0, 8, 0.2), (13, 16, 0.9)]
    record = Record(text, tuple(Entity(start, end, "PER", text[start:end], score) for start, end, score in spans))
    assert Redactor([record], "number").redact(record) == "<PER_1> and <PER_2>. <PER_1>."
    record = Record("Ida and Tom", (Entity(0, 3, "PER", "Ida", 0.9), Entity(8, 11, "PER", "Tom", 0.9)))
    joined = Record(record.text, (*record.entities, Entity(0, 11, "PER", record.text, 0.2)))
    assert Redactor([joined]).redact(joined) == "<PER> and <PER>"


def test_a_mask_keeps_the_length_and_the_lines():
    assert redacted("Hi [Ida\nvan Berg|PER]!", "mask") == "Hi ***\n********!"
    with pytest.raises(ConfigError, match="type, number, mask"):
        Redactor([], "blur")


@settings(max_examples=150, deadline=None)
@given(st.text("aB3 .,'-\n\tßé\u0301北%\\&;İﬁ", min_size=1, max_size=20), st.data())
def test_whatever_was_found_goes_and_all_else_keeps_its_place(text, data):
    edges = st.tuples(st.integers(0, len(text) - 1), st.integers(1, 8), st.sampled_from(["PER", "ORG"]))
    spans = [
        (start, min(start + size, len(text)), label) for start, size, label in data.draw(st.lists(edges, max_size=3))
    ]
    record = Record(text, tuple(Entity(start, end, label, text[start:end], 1.0) for start, end, label in spans))
    masked = Redactor([record], "mask").redact(record)
    assert all(new in (old, "*") for old, new in zip(text, masked, strict=True))
    assert not any(any(map(str.isalnum, masked[start:end])) for start, end, _ in spans)


@pytest.mark.parametrize(
    "spellings",
    [
        *("Olive Oil/olive oils/OLIVE-OILS", "berry/Berries", "cookie/cookies", "virus/viruses", "disease/diseases"),
        *("tomato/tomatoes", "bay leaf/bay leaves", "olive/olives", "metastasis/metastases", "gas/gases", "CD/CDs"),
        *("U.S./US", "the Red Cross/Red Cross's", "Soﬁa\nBank/Sofia Bank"),
    ],
)
def test_spellings_of_one_name_have_one_key(spellings):
    assert len({name_key(spelling) for spelling in spellings.split("/")}) == 1


def test_different_names_have_different_keys():
    assert len({name_key(name) for name in ("C", "C++", "C#", "US", "U", "Ross", "Rose", "ALS", "AL")}) == 9
    assert name_key("Williams", "PER") != name_key("William", "PER")
    assert all(map(is_person_type, ("PER", "Person", "patient_name", "lastName", "NAME")))
    assert not any(map(is_person_type, ("PERCENT", "restaurant_name", "CUSTOMER_ID", "ORG")))
