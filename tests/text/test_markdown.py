import pytest
from hypothesis import given
from hypothesis import strategies as st

import fffner
from fffner.text.markdown import MarkdownText, entity_names


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("**Ida** _Berg_ ***of* Oslo** ~~x~~ `Tom`", "Ida Berg of Oslo x Tom"),
        ("**I**da __Berg__'s", "Ida Berg's"),
        ("HLA-B*57 and HLA-A*02, 2 * 3, snake_case_name, A* search", None),
        ("*a\n\nb*", None),
        ("[Ida](x_(y) 'Tom') Berg ![Eva][1] [sic]", "Ida Berg Eva [sic]\n\nx_(y) 'Tom'"),
        (r"AT&amp;T Malm&#246; Ida&nbsp;Berg C\# R&D;", "AT&T Malmö Ida\xa0Berg C# R&D;"),
        ("# Oslo\nIda\n- Tom\n- Eva", "Oslo\n\nIda\n\n- Tom\n\n- Eva"),
        ("> we met Ida\n> Berg[^1]", "we met Ida\nBerg"),
        ("|Ida|Oslo|\n|-|-|\n", "\tIda\tOslo\t\n\n"),
        ('<b>Ida</b> <a href="u">Berg</a><br><ida@example.org>', 'Ida Berg\n<ida@example.org>\n\n href="u"'),
        ("```\n*Ida* | x\n```\nhttps://example.org/_a_/", None),
    ],
)
def test_what_is_read(source, expected):
    assert MarkdownText(source).text == (expected or source)


@given(st.lists(st.sampled_from([*"*_`[]()\\|#>- \nab", "](u)", "&amp;", "<b>", "```", "# ", "[^1]"])).map("".join))
def test_every_letter_that_is_read_points_at_itself(source):
    plain = MarkdownText(source)
    for offset, letter in enumerate(plain.text):
        if letter.isalpha():
            assert source[slice(*plain.to_source(offset, offset + 1))] == letter
    assert "][" in source or plain.text.count("a") >= source.replace("&amp;", "").count("a")


def test_names_are_found_through_marks_at_offsets_into_the_file(tmp_path):
    source = "# Notes\n\n**Ida** Berg of [AT&amp;T](mailto:tom@example.org) left _Oslo_.\n"
    (tmp_path / "a.md").write_text(source)
    names = ["Ida Berg", "AT&T", "tom@example.org", "Oslo"]
    model = fffner.train(rules=[{"label": "NAME", "pattern": name} for name in names])
    (record,) = fffner.read(tmp_path / "a.md")
    found = model.predict(record)
    assert found.text == source and all(source[e.start : e.end] == e.text for e in found.entities)
    texts = {"Ida** Berg": "Ida Berg", "AT&amp;T": "AT&T", "tom@example.org": "tom@example.org", "Oslo": "Oslo"}
    assert dict(zip((entity.text for entity in found.entities), entity_names(found), strict=True)) == texts
    assert not next(fffner.read(tmp_path / "a.md", input_format="text")).markdown
