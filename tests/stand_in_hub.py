"""A stand-in for the Hugging Face hub, on this machine."""

import hashlib
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import transformers
from huggingface_hub import constants, hf_api

OLD, NEW = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, "refs/pr/1": OLD, OLD: OLD, NEW: NEW}


class Hub(BaseHTTPRequestHandler):
    """Serves `team/open`, with a folder for each commit, and refuses `team/gated`."""

    def do_GET(self):
        parts = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        asks_api = parts[:2] == ["api", "models"]
        _, model, action, revision, *file = (parts[2:] if asks_api else parts) + ["", ""]
        if model != "open":
            code = "GatedRepo" if model == "gated" else "RepoNotFound"
            return self.answer(401, {"X-Error-Code": code})
        if (commit := COMMITS.get(revision or "main")) is None:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        folder, name = Path(self.server.folders[commit]), "/".join(filter(None, file))
        files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
        if asks_api and action != "tree":
            facts = {"id": "team/open", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, {}, json.dumps(facts).encode())
        if asks_api and not name:
            listing = [{"type": "file", "path": name, "size": 1, "oid": name} for name in files]
            return self.answer(200, {}, json.dumps(listing).encode())
        if name not in files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = files[name].read_bytes()
        return self.answer(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha256(content).hexdigest()}, content)

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving(old, new, cache, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folders = {OLD: old, NEW: new}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(f"http://127.0.0.1:{server.server_port}", cache, monkeypatch)
        yield
        server.shutdown()


def point_at(address, cache, monkeypatch):
    """The clients read their environment once, on import, so what they made of it is replaced."""
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host == "127.0.0.1", f"a client still asks for {host}"
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(hf_api.api, "endpoint", address)
    monkeypatch.setattr(transformers.utils.hub.hf_api(), "endpoint", address)
