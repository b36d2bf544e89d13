"""What happens while the model is busy. A real model is held at the start of a batch, so no test depends on timing."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from workspaces import eventually

from fffner.methods.probe.scoring import ProbeScorer
from fffner.model.model import Model
from fffner.serving import batching


class Busy:
    """A service whose model is held on the text "hold", and fails on the text "secret"."""

    def __init__(self, client, pool):
        self.client, self.pool = client, pool
        self.batches, self.released = [], threading.Event()

    def ask(self, *texts):
        return self.pool.submit(self.client.post, "/predict", json={"texts": texts})

    def queue(self, *texts):
        waiting = self.queued()
        reply = self.ask(*texts)
        self.wait_for(waiting + 1)
        return reply

    def queued(self):
        return int(float(self.client.get("/metrics").text.split("\nfffner_queued_requests ")[1].split()[0]))

    def wait_for(self, count):
        eventually(lambda: self.queued() == count, f"{count} requests in the queue", 30, 0.01)


@pytest.fixture
def busy(host, rules_model, monkeypatch):
    client, candidates = host(rules_model()), Model.candidates

    def held(self, records, **options):
        service.batches.append(texts := [record.text for record in records])
        if "hold" in texts:
            service.released.wait(60)
        if "secret" in texts:
            raise RuntimeError(f"cannot read {texts}")
        return candidates(self, records, **options)

    monkeypatch.setattr(Model, "candidates", held)
    with ThreadPoolExecutor(8) as pool:
        service = Busy(client, pool)
        service.ask("hold")
        eventually(lambda: service.batches, "the first batch", 30, 0.01)
        yield service
        service.released.set()


def test_waiting_requests_share_a_batch_and_health_does_not_wait(busy):
    replies = [busy.queue(f"Oslo {number}") for number in range(5)]
    assert busy.client.get("/health", timeout=5).status_code == 200
    assert not any(reply.done() for reply in replies)
    busy.released.set()
    texts = [reply.result().json()["records"][0]["text"] for reply in replies]
    assert busy.batches[1:] == [texts] == [[f"Oslo {number}" for number in range(5)]]


def test_a_short_request_does_not_wait_for_the_end_of_a_long_one(busy):
    texts = [f"Oslo {number} " * 20 for number in range(300)]
    long, short = busy.queue(*texts), busy.queue("short")
    busy.released.set()
    assert [record["text"] for record in long.result().json()["records"]] == texts
    assert short.result().status_code == 200
    assert "short" in busy.batches[1] and len(busy.batches) > 5


@pytest.fixture
def reading(host, probe_folder, monkeypatch):
    """A trained model, held on its first batch of sentences. It fails on the word "secret"."""
    client, score_batch = host(probe_folder), ProbeScorer.score_batch

    def held(self, sentences):
        service.batches.append(words := {word for sentence in sentences for word in sentence.words})
        service.released.wait(60)
        if "secret" in words:
            raise RuntimeError
        return score_batch(self, sentences)

    monkeypatch.setattr(ProbeScorer, "score_batch", held)
    with ThreadPoolExecutor(8) as pool:
        service = Busy(client, pool)
        yield service
        service.released.set()


@pytest.mark.parametrize("stop", [".", ""])
@pytest.mark.parametrize(("last", "status"), [("end", 200), ("secret", 500)])
def test_a_short_request_does_not_wait_for_the_end_of_one_long_text(reading, stop, last, status):
    long = reading.ask(f"Tom lives in Oslo{stop} " * 800 + last)
    eventually(lambda: reading.batches, "the first batch", 30, 0.01)
    short = reading.queue("short")
    reading.released.set()
    assert (long.result().status_code, short.result().status_code) == (status, 200)
    assert reading.batches[1] == {"short"} and last in reading.batches[-1]
    reading.wait_for(0)


@pytest.mark.parametrize(("limit", "value"), [("MAX_QUEUED_REQUESTS", 2), ("MAX_QUEUED_CHARACTERS", 11)])
def test_a_full_queue_refuses_at_once_and_recovers(busy, monkeypatch, limit, value):
    monkeypatch.setattr(batching, limit, value)
    waiting = [busy.queue("Oslo"), busy.queue("Lima")]
    refused = busy.ask("Rome").result(10)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    busy.released.set()
    assert [reply.result().status_code for reply in waiting] == [200, 200]
    assert busy.ask("a text longer than the limit").result().status_code == 200


def test_a_text_that_breaks_the_model_fails_alone_and_stays_out_of_the_log(busy, caplog):
    good, bad = busy.queue("Oslo"), busy.queue("Lima", "secret")
    busy.released.set()
    assert good.result().json()["records"][0]["entities"][0]["label"] == "LOC"
    assert bad.result().status_code == 500 and "RuntimeError" in bad.result().json()["error"]
    assert "failed with RuntimeError" in caplog.text and "'secret'" not in caplog.text


def test_the_work_of_a_client_that_has_left_is_dropped(busy):
    body, url = b'{"texts": ["abandoned"]}', busy.client.base_url

    def left():
        return [line for line in busy.client.get("/metrics").text.splitlines() if '"499"' in line]

    before = left()
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(
            b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        )
        busy.wait_for(1)
    eventually(lambda: left() != before, "the hang-up", 30, 0.01)
    staying = busy.queue("Oslo")
    busy.released.set()
    assert staying.result().status_code == 200
    assert busy.batches == [["hold"], ["Oslo"]]
