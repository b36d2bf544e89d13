"""Documents as the body of a request, as an upload, and on the page."""

import pytest
from made_documents import IMAGE, docx, encrypted_pdf, lines, mail, paragraph, pdf

REPORT = pdf(lines("Nothing."), lines("Ida left Oslo."))
TOKEN = "0123456789abcdef-token"


@pytest.fixture
def client(host, rules_model):
    return host(rules_model(LOC="Oslo", PER="Tom Lund"))


def found(reply):
    return [[(e["text"], e.get("page")) for e in record["entities"]] for record in reply.json()["records"]]


def test_a_body_is_known_by_its_content_its_name_or_its_type(client):
    reply = client.post("/documents", content=REPORT, headers={"content-type": "application/x-www-form-urlencoded"})
    assert (reply.status_code, found(reply)) == (200, [[("Oslo", 2)]])
    assert found(client.post("/documents?name=a.md", content="**Tom** Lund")) == [[("Tom** Lund", None)]]
    headers = {"content-type": "text/html; charset=koi8-r"}
    reply = client.post("/documents", content="<b>Tom</b> Lund, Тверь".encode("koi8-r"), headers=headers)
    assert reply.json()["records"][0]["text"] == "Tom Lund, Тверь"
    assert "/documents" in client.post("/predict", content=REPORT).json()["error"]


def test_an_upload_answers_every_file_and_names_what_was_not_read(client):
    files = {
        "Å.docx": docx(paragraph("Tom Lund")),
        "b.eml": bytes(mail("Hi", ("r.pdf", REPORT))),
        "c.txt": b"Oslo\r\n\r",
    }
    reply = client.post("/documents", files=[("file", item) for item in files.items()])
    assert (reply.status_code, found(reply)) == (200, [[("Tom Lund", None)], [], [("Oslo", 2)], [("Oslo", None)]])
    records = reply.json()["records"]
    assert [record["source"] for record in records] == ["Å.docx", "b.eml", "b.eml", "c.txt"]
    assert (records[2]["meta"], records[3]["text"]) == ({"attachment": "r.pdf"}, "Oslo\r\n\r")

    reply = client.post(
        "/documents", files={"a": ("a.pdf", encrypted_pdf()), "b": ("b.pdf", pdf(IMAGE, lines("Oslo")))}
    )
    assert (reply.status_code, found(reply)) == (422, [[("Oslo", 2)]])
    assert "a.pdf is encrypted" in reply.json()["error"] and "b.pdf, page 1" in reply.json()["error"]


def test_limits_and_bad_requests(client):
    form = {"content-type": "multipart/form-data; boundary=b"}
    for query, request, status, cause in [
        ("", {"content": b"a" * 2_000_001}, 413, "2,000,000 bytes"),
        ("", {"content": docx(paragraph("a " * 60_000))}, 413, "100,000 characters"),
        ("", {"files": [("file", ("a", docx(paragraph("a " * 45_000))))] * 30}, 413, "2,000,000 characters"),
        ("", {"content": docx(" " * 60_000_000)}, 413, "unpacks"),
        ("", {"content": b""}, 422, "empty"),
        ("", {"content": b"--b\r\n\r\ncut", "headers": form}, 422, "cut short"),
        ("", {"files": {"file": ("a", b"Oslo")}, "data": {"threshold": "1"}}, 422, "query"),
        ("?threshold=2", {"content": REPORT}, 422, "threshold"),
        ("", {"content": REPORT, "headers": {"origin": "http://example.org"}}, 403, "another site"),
    ]:
        reply = client.post(f"/documents{query}", **request)
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True), reply.text


def test_the_page_takes_a_document_under_the_token(host, rules_model, browser, monkeypatch):
    from playwright.sync_api import expect

    monkeypatch.setenv("FFFNER_TOKEN", TOKEN)
    client, page = host(rules_model()), browser.new_page()
    assert client.post("/documents", content=REPORT).status_code == 401
    page.goto(str(client.base_url))
    page.get_by_label("needs its token").fill(TOKEN)
    page.get_by_role("button", name="Use token").click()
    content = bytes(mail("From Oslo", ("<i>r.pdf", REPORT), ("scan.pdf", pdf(IMAGE))))
    page.get_by_label("choose a document").set_input_files({"name": "a.eml", "mimeType": "", "buffer": content})
    expect(page.locator("mark")).to_have_text(["Oslo", "Oslo"])
    expect(page.locator("mark").last).to_have_attribute("data-tag", "LOC\xa01.00\xa0p.\xa02")
    expect(page.locator("#result h2")).to_have_text("<i>r.pdf")
    expect(page.get_by_role("alert")).to_contain_text("scan.pdf, page 1")
