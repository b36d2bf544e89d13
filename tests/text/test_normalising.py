"""The plain spelling of a text, and the way back to its offsets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fffner import Entity, Record
from fffner.text.normalising import NormalisedText
from fffner.text.words import normalised


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("Grifﬁth Shefﬁeld Duﬀy Ĳssel", "Griffith Sheffield Duffy IJssel"),
        ("Ｖｅｌｍｏｎｔ\u3000Ａ＆Ｂ－７ 𝐋𝐞𝐢𝐭𝐡 ｶﾞｽ ⼤阪 ﺳﻼﻡ", "Velmont A&B-7 Leith ガス 大阪 سلام"),
        ("\ufeff\u202aI\u200bda\u200e Be\u2060r\u200dg\u200c\u202c", "Ida Berg"),
        ("Ida\xa0Berg\u202fJr\u2009\n Voss\u2028Hale\fMarsh", "Ida Berg Jr Voss Hale Marsh"),
        ("Anna\u2011Lena O’Dell O´Dell O\u02bcDell", "Anna-Lena O'Dell O'Dell O'Dell"),
        ("Malmo\u0308 Vie\u0323\u0302t \u1109\u1165\u110b\u116e\u11af", "Malmö Việt 서울"),
        ("Lis\xadbon Lis\xad\nbon Lis\xad\r\n  bon", "Lisbon Lisbon Lisbon"),
        ("Den-\nmark Fin- \r\n land Nor-\n\fway Swe-\n\nden Ice\u2010\fland", "Denmark Finland Norway Sweden Iceland"),
        ("DEN-\nMARK Mc-\nBride Dear-\nborn Strat-\nford-on-Avon", "DENMARK McBride Dearborn Stratford-on-Avon"),
        ("Voss-\nHale al-\nRashid Leith-\nbased UK-\nwide US-\nEU", "Voss-Hale al-Rashid Leith-based UK-wide US-EU"),
        (
            "Wells-\non-Sea Henley-on-\nThames X-\nray AB-\n12 10-\n12",
            "Wells-on-Sea Henley-on-Thames X-ray AB-12 10-12",
        ),
        ("Min-\njun met Min-jun", "Min-jun met Min-jun"),
        ("You-\nTube or YouTube", "YouTube or YouTube"),
        ("grade A-\n\nNext a -\nb", "grade A- Next a - b"),
        ("Voss¹ Wu²,³ UK¹⁻³ Oslo⁽⁴⁾ Leith† Haleᵃ ⁵Derby 2019⁶ end.⁷", "Voss Wu UK Oslo Leith Hale Derby 2019 end."),
        ("Voss¹and 北京²", "Voss and 北京"),
        ("CO₂ H₂O", "CO2 H2O"),
    ],
)
def test_the_plain_spelling(written, plain):
    assert normalised(written) == plain


@pytest.mark.parametrize(
    "text",
    [
        "5 m² 8km³ s⁻¹ R² 10⁶ Ca²⁺ ¹⁴C",
        "Acme™ ½ № …",
        "👩\u200d🔧 ❤\ufe0f 1\ufe0f\u20e3",
        "می\u200cروم क्\u200dष",
        "好，走！",
    ],
)
def test_what_carries_meaning_stays(text):
    assert normalised(text) == text


def test_a_wrapped_name_in_a_script_without_spaces_gets_none():
    assert normalised("雾桐\n市") == "雾桐市"


def test_a_hyphen_at_the_end_of_a_row_joins_nothing():
    assert NormalisedText("Ida\tAB-\ntom\tO+").text == "Ida\tAB-\ntom\tO+"


def test_every_hyphen_can_be_taken_for_a_real_one():
    assert NormalisedText("Min-\njun Lis\xad\nbon", hyphens=True).text == "Min-jun Lisbon"


def test_offsets_lead_both_ways_and_leave_out_what_went_at_the_edges():
    original = "\u200bSoﬁa² left Den-\nmark\u200e."
    plain = NormalisedText(original)
    assert plain.text == "Sofia left Denmark."
    found = [plain.to_original(*span) for span in [(0, 5), (0, 3), (11, 18), (11, 14), (14, 19)]]
    assert [original[a:b] for a, b in found] == ["Soﬁa", "Soﬁ", "Den-\nmark", "Den", "mark\u200e."]
    moved = plain.record(Record(original, (Entity(0, 6, "PER", original[:6]),)))
    assert moved.entities == (Entity(0, 5, "PER", "Sofia"),)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.text("aB -\n\r\f\t\xad\u200b²ﬁＡ\u0301\u2029", max_size=30))
def test_every_character_comes_from_its_place_in_the_original(text):
    plain = NormalisedText(text)
    places = [plain.to_original(at, at + 1) for at in range(len(plain.text))]
    assert places == sorted(places)
    for at, (start, end) in enumerate(places):
        first, last = plain.from_original(start, end)
        assert (0 <= start < end <= len(text), first <= at < last) == (True, True)
        assert plain.text[at] != "B" or text[start] == "B"
