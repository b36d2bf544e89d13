from fffner.annotation.checking import check_annotations
from fffner.pipeline.validation import duplicates
from fffner.records import Record

TEXTS = ["Tom left", " ", "tom left", " ", "Tom left"]


def test_check_and_folds_agree_that_only_equal_texts_repeat_and_blank_ones_do_not():
    records = [Record(text, place=f"line {line}") for line, text in enumerate(TEXTS, 1)]
    repeats = [warning for warning in check_annotations(records).warnings if "repeats" in warning]
    assert repeats == ["The text in line 5 repeats that in line 1. Remove one."]
    assert duplicates(records) == ["Training sentences that repeat an earlier one: 1 of 5, first at line 5."]
