"""The service follows its model's folder."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from workspaces import eventually

from fffner.serving import reloading
from fffner.storage.files import replace_link


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(reloading, "_POLL_SECONDS", 0.01)


def label(client):
    reply = client.post("/predict", json={"texts": ["Oslo"] * 3})
    [found] = {
        entity["label"] for record in reply.raise_for_status().json()["records"] for entity in record["entities"]
    }
    return found


def serves(client, expected):
    return eventually(lambda: label(client) == expected, f"the model that finds {expected}", 30, 0.01)


def test_promotions_and_rollbacks_drop_no_request(host, rules_model, tmp_path):
    first, second, current = rules_model("v1", LOC="Oslo"), rules_model("v2", CITY="Oslo"), tmp_path / "current"
    replace_link(current, first)
    client, stopped, seen, versions = host(current), threading.Event(), set(), []

    def keep_asking():
        while not stopped.is_set():
            seen.add(label(client))

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            for target, expected in [(second, "CITY"), (first, "LOC")] * 2:
                replace_link(current, target)
                serves(client, expected)
                versions.append(client.get("/model").json()["version"])
        finally:
            stopped.set()
    assert [asker.exception() for asker in askers] == [None] * 3
    assert seen == {"LOC", "CITY"} and versions[:2] == versions[2:] and versions[0] != versions[1]


def test_a_damaged_or_missing_model_leaves_the_old_one_until_it_is_mended(host, rules_model, tmp_path, caplog):
    current, rules = tmp_path / "current", rules_model("v2", CITY="Oslo") / "stored-rules.jsonl"
    replace_link(current, rules_model("v1", LOC="Oslo"))
    client, whole = host(current), rules.read_bytes()
    rules.write_bytes(whole[:-5])
    for target, complaint in [(tmp_path / "nowhere", "current"), (rules.parent, "stored-rules.jsonl")]:
        caplog.clear()
        replace_link(current, target)
        eventually(lambda: "stays" in caplog.text and complaint in caplog.text, "a warning", 30, 0.01)  # noqa: B023
        assert label(client) == "LOC"
    assert 'fffner_reloads_total{outcome="failed"} 0.0' not in client.get("/metrics").text
    rules.write_bytes(whole)
    assert serves(client, "CITY")


def test_a_folder_that_is_saved_over_is_loaded_again(host, rules_model):
    client = host(rules_model(LOC="Oslo"))
    rules_model(CITY="Oslo")
    assert serves(client, "CITY")
