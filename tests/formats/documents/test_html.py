import pytest


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("<title>Oslo</title><style>p{}</style><p>Ida<p>Tom<script>x='Eva'</script><!-- Per -->", "Oslo\n\nIda\n\nTom"),
        ("<p><b>I</b>da\n   <i>Berg</i> of AT&amp;T in Malm&ouml;", "Ida Berg of AT&T in Malmö"),
        ("Ida<br>Berg<br><br>Tom<ul><li>Oslo<li>Lima</ul>", "Ida\nBerg\n\nTom\n\nOslo\n\nLima"),
        ("a<table>\n<tr> <th>Ida <td><td><p>Oslo</p> <tr><td>Tom<td>7</table>b", "a\n\nIda\t\tOslo\nTom\t7\n\nb"),
        ("<nav><a>Oslo</a><a>Lima</a></nav><footer>Ida</footer>", "Oslo\nLima\n\nIda"),
        ("<pre>Ida\n\nTom\tEva</pre>", "Ida\n\nTom\tEva"),
        ("Ida <img alt='Eva Holm'>Berg<sup>1</sup><input value=Tom>", "Ida Berg¹\n\nEva Holm\n\nTom"),
        ("<html><body>Ida</body></html><p>Tom", "Ida\n\nTom"),
        ('<?xml version="1.0" encoding="UTF-8"?><html><script src="a.js"/><p>Ida</p></html>', "Ida"),
        ("<font>" * 600 + "Ida", "Ida"),
    ],
    ids=range(10),
)
def test_what_a_reader_sees(text_of, source, expected):
    assert text_of("a.html", source) == expected


@pytest.mark.parametrize(
    ("declared", "encoding", "text"),
    [
        ("", "utf-8", "Zoë Żak"),
        ("", "utf-8-sig", "Zoë"),
        ("utf-8", "utf-16", "Zoë"),
        ("iso-8859-1", "utf-8", "Zoë"),
        ("iso-8859-1", "cp1252", "Zoë O’Hara"),
        ("koi8-r", "koi8-r", "Тверь"),
        ("iso-2022-jp", "iso-2022-jp", "京都"),
        ("utf-16", "utf-8", "Ida"),
        ("nonsense", "cp1251", "Вчера Марфа Лукина уехала из Твери на поезде и вернётся только весной."),
    ],
)
def test_encodings(text_of, declared, encoding, text):
    assert text_of("a.htm", f'<meta charset="{declared}"><p>{text}</p>'.encode(encoding)) == text


def test_a_long_text_is_not_cut(text_of):
    assert text_of("a.html", "<p>" + "x" * 10_100_000 + "<p>Ida").endswith("x\n\nIda")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("<div>" * 100_000 + "Ida", "limit of 1,000 levels"),
        ("<img src=a.png>", "no text"),
        (bytes(range(256)), "binary"),
    ],
    ids=range(3),
)
def test_what_cannot_be_read_is_named(refusal, source, cause):
    assert cause in refusal("a.html", source)
