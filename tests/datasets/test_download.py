import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fffner.datasets.benchmarks import PinnedFile, cache_folder, download, verify
from fffner.errors import InputError

CONTENT = b"Tom lives here\n"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = self.server.answers.pop(0)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = [PinnedFile(f"http://127.0.0.1:{server.server_port}/data/train.words", SHA256)]
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_downloads_once(server, tmp_path):
    server.answers = [(200, CONTENT), (200, CONTENT)]
    download(server.files, tmp_path)
    download(server.files, tmp_path)
    assert (tmp_path / "train.words").read_bytes() == CONTENT
    assert len(server.answers) == 1


def test_retries_after_a_server_error(server, tmp_path):
    server.answers = [(500, b""), (200, CONTENT)]
    download(server.files, tmp_path)
    assert (tmp_path / "train.words").read_bytes() == CONTENT


def test_replaces_a_damaged_copy(server, tmp_path):
    server.answers = [(200, CONTENT)]
    (tmp_path / "train.words").write_bytes(CONTENT[:4])
    download(server.files, tmp_path)
    assert (tmp_path / "train.words").read_bytes() == CONTENT


def test_discards_a_wrong_checksum(server, tmp_path):
    server.answers = [(200, b"Please log in")]
    with pytest.raises(InputError, match=f"does not have the SHA-256 {SHA256}"):
        download(server.files, tmp_path, retries=0)
    assert not list(tmp_path.iterdir())


def test_an_unreachable_server_suggests_the_local_folder(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        file = PinnedFile(f"http://127.0.0.1:{closed.getsockname()[1]}/train.words", SHA256)
        with pytest.raises(InputError, match=r"Cannot download .*train\.words.*data\.benchmark_folder"):
            download([file], tmp_path, retries=0)


def test_verify_names_a_missing_or_changed_file(tmp_path):
    files = [PinnedFile("origin/train.words", SHA256)]
    with pytest.raises(InputError, match=r"Cannot read .*train\.words"):
        verify(files, tmp_path)
    (tmp_path / "train.words").write_bytes(b"changed")
    with pytest.raises(InputError, match=r"train\.words is not the benchmark's file"):
        verify(files, tmp_path)
    (tmp_path / "train.words").write_bytes(CONTENT)
    verify(files, tmp_path)


def test_the_environment_moves_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FFFNER_CACHE", str(tmp_path))
    assert cache_folder() == tmp_path / "datasets"


def test_turning_the_vector_cache_off_names_no_folder_for_downloads(monkeypatch):
    monkeypatch.setenv("FFFNER_CACHE", "none")
    assert cache_folder().is_absolute()
