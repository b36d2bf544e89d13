"""The page for trying a model, in a real browser."""

import fffner

TOKEN = "0123456789abcdef-token"
TEXT = "😀 Tom lives in Los Angeles\n\n<img src=x onerror=alert(1)> Bank of Lima\n\nwe met Ida today " + "x" * 120


def test_the_page_by_keyboard_on_a_phone(host, probe_folder, browser, monkeypatch):
    from playwright.sync_api import expect

    monkeypatch.setenv("FFFNER_TOKEN", TOKEN)
    url, model = str(host(probe_folder).base_url), fffner.load(probe_folder)
    page, requested, faults = browser.new_page(viewport={"width": 320, "height": 640}), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    keys = page.keyboard

    def shows(without="", **options):
        entities = [entity for entity in model.predict(TEXT, **options).entities if entity.label != without]
        entities.sort(key=lambda entity: (entity.start, -entity.end))
        expect(page.locator("mark")).to_have_text([entity.text for entity in entities])
        tags = [tag.split("\xa0") for tag in page.locator("mark").evaluate_all("all => all.map(m => m.dataset.tag)")]
        assert all(a == e.label and abs(float(b) - e.score) < 0.01 for (a, b), e in zip(tags, entities, strict=True))
        assert page.locator("#result").text_content() == TEXT
        return {entity.text for entity in entities}

    def tab_to(locator):
        for _ in range(15):
            if locator.evaluate("element => element === document.activeElement"):
                return
            keys.press("Tab")
        raise AssertionError(f"the keyboard does not reach {locator}")

    page.goto(url)
    expect(page.get_by_label("needs its token")).to_be_focused()
    keys.insert_text(TOKEN)
    keys.press("Enter")
    expect(page.locator("#types label")).to_have_text(list(model.labels))
    keys.insert_text(TEXT)
    keys.press("Control+Enter")
    assert {"Los Angeles", "Bank of Lima"} <= shows()

    tab_to(page.get_by_label("Nested entities"))
    keys.press("Space")
    assert "Bank" in shows(nested=True)
    tab_to(page.get_by_label("LOC"))
    keys.press("Space")
    assert "Los Angeles" not in shows("LOC", nested=True)
    keys.press("Space")
    tab_to(page.get_by_label("Threshold"))
    keys.press("Home")
    assert shows(nested=True, threshold=0) > {"Los Angeles", "Bank of Lima", "Bank"}
    keys.press("End")
    shows(nested=True, threshold=1)
    tab_to(page.get_by_role("button", name="Reset"))
    keys.press("Enter")
    shows(nested=True)

    assert page.locator("img, i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    page.get_by_label("Text", exact=True).fill("a " * 50_001)
    page.get_by_role("button", name="Find entities").click()
    expect(page.get_by_role("alert")).to_contain_text("at most 100000 characters")
    expect(page.locator("#result")).to_be_hidden()
    assert faults == [] and all(address.startswith(url) for address in requested)
