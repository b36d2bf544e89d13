import pytest

from fffner.text.abbreviations import defined_abbreviations


def pairs(text):
    return [(text[slice(*long)], text[slice(*short)]) for long, short in defined_abbreviations(text)]


@pytest.mark.parametrize(
    ("text", "long", "short"),
    [
        ("Ask the Harbour Master (HM) first.", "Harbour Master", "HM"),
        ("Ask the Harbour Master ( HM ) first.", "Harbour Master", "HM"),
        ("Ask the Harbour\nMaster [HM] first.", "Harbour\nMaster", "HM"),
        ("Ask the Harbour Master\uff08HM\uff09 first.", "Harbour Master", "HM"),
        ("It is the Office of Roads and Bridges (ORB; see below).", "Office of Roads and Bridges", "ORB"),
        ("We joined the Arctic Anglers Association (AAA).", "Arctic Anglers Association", "AAA"),
        ("Signed by Norvik Shipping Ltd. (the “NSL”) today.", "Norvik Shipping Ltd", "NSL"),
        ("She is at St. Olaf's Hospital (SOH).", "St. Olaf's Hospital", "SOH"),
        ("Two purchase orders (POs) are late.", "purchase orders", "POs"),
        ("He has sleep-wake disorder (S-WD).", "sleep-wake disorder", "S-WD"),
        ("They measured the electrocardiogram (ECG).", "electrocardiogram", "ECG"),
        ("It is harbour fever type 2 (HF2).", "harbour fever type 2", "HF2"),
        ("It follows universal coordinated time (UTC).", "universal coordinated time", "UTC"),
        ("Die Österreichische Bergbahn (ÖB) fährt.", "Österreichische Bergbahn", "ÖB"),
    ],
)
def test_a_definition_gives_both_forms(text, long, short):
    assert pairs(text) == [(long, short)]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "(HM) stands first.",
        "Our salmon lorry (Oslo) is late.",
        "It opened in Bergen (2019).",
        "The harbour master (hm) is in.",
        "Tom Berg (UK) spoke.",
        "We saw the harbour. Masters (HM) came.",
        "Harbour\tMaster (HM)",
        "Harbour\n\nMaster (HM)",
        "Harbour Master, (HM)",
        "ACME Limited (ACME) signed.",
    ],
)
def test_other_brackets_define_nothing(text):
    assert pairs(text) == []


def test_a_long_text_gives_every_definition_in_order():
    text = "a" * 100_000 + "(" * 100_000 + " Harbour Master (HM) and Port Office (PO)" * 1000
    assert pairs(text) == [("Harbour Master", "HM"), ("Port Office", "PO")] * 1000
