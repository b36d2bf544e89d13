"""The guard against spreadsheet formulas in CSV cells."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fffner.formats.parsing.tables import guard_cell, unguard_cell

CELLS = st.text(st.sampled_from("'=+-@＝＋－＠ \t\r\n\u00a0a1"), max_size=6) | st.text(max_size=6)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(CELLS)
def test_a_guarded_cell_is_no_formula_and_reads_back_as_it_was(text):
    cell = guard_cell(text)
    assert unguard_cell(cell) == text
    assert cell in (text, f"'{text}")
    assert not cell.startswith(tuple("\t\r\n")) and not cell.lstrip().startswith(tuple("=+-@＝＋－＠"))


def test_ordinary_text_is_not_guarded():
    assert [guard_cell(text) for text in ("", "'s", "a=1", "''")] == ["", "'s", "a=1", "''"]
