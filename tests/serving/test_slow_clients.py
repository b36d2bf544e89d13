"""A request that stops arriving is ended, and one that takes long to answer is not."""

import socket
import threading
from http.client import HTTPResponse

import pytest

from fffner.model.model import Model
from fffner.serving import guards

BODY = b'{"texts": ["Oslo"]}'
HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(BODY)


@pytest.fixture
def connect(host, rules_model, monkeypatch):
    monkeypatch.setattr(guards, "READ_SECONDS", 0.5)
    url = host(rules_model()).base_url
    return lambda: socket.create_connection((url.host, url.port), timeout=10)


def status(connection):
    reply = HTTPResponse(connection)
    reply.begin()
    reply.read()
    return reply.status


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("sent", [HEAD[:30], HEAD, HEAD + BODY[:5]], ids=["headers", "no body", "body"])
def test_half_a_request_gets_408(connect, sent, is_first, caplog):
    with connect() as connection:
        if not is_first:
            connection.sendall(HEAD + BODY)
            assert status(connection) == 200
        connection.sendall(sent)
        assert status(connection) == 408 and connection.recv(1) == b""
    assert not caplog.text


def test_a_connection_that_sends_nothing_is_closed(connect):
    with connect() as connection:
        assert connection.recv(1) == b""


def test_a_trickle_does_not_keep_a_request_alive(connect):
    with connect() as connection, pytest.raises(ConnectionError):
        connection.sendall(b"GET / HTTP/1.1\r\nX: ")
        for _ in range(200):
            threading.Event().wait(0.05)
            connection.sendall(b"x")


def test_a_slow_answer_and_a_large_upload_outlast_the_limit(connect, monkeypatch):
    released, candidates = threading.Event(), Model.candidates
    monkeypatch.setattr(Model, "candidates", lambda *a, **k: released.wait(60) and candidates(*a, **k))
    large = b" " * 1_000_000 + BODY
    with connect() as waiting, connect() as uploading:
        waiting.sendall(HEAD + BODY)
        uploading.sendall(HEAD.replace(b"%d" % len(BODY), b"%d" % len(large)) + large[:-1])
        try:
            with connect() as later:
                assert later.recv(1) == b""
        finally:
            released.set()
        uploading.sendall(large[-1:])
        assert (status(waiting), status(uploading)) == (200, 200)
