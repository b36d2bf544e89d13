"""Backbones from the hub, against a stand-in on this machine."""

import hashlib
import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import transformers
from huggingface_hub import constants, hf_api
from tiny import GLANCE, toy_corpus

import fffner
from fffner.backbones.loading import load_config, load_network, load_tokenizer, revision_of

OLD, NEW = "a" * 40, "b" * 40
COMMITS = {"main": NEW, "v1": OLD, "refs/pr/1": OLD, OLD: OLD, NEW: NEW}


class Hub(BaseHTTPRequestHandler):
    """Serves `team/open`, whose old commit is a RoBERTa and whose new one a BERT, and refuses `team/gated`."""

    def do_GET(self):
        parts = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        asks_api = parts[:2] == ["api", "models"]
        _, model, action, revision, *file = (parts[2:] if asks_api else parts) + ["", ""]
        if model != "open":
            code = "GatedRepo" if model == "gated" else "RepoNotFound"
            return self.answer(401, {"X-Error-Code": code})
        if (commit := COMMITS.get(revision or "main")) is None:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        files = {path.name: path for path in Path(self.server.folders[commit]).iterdir()}
        if asks_api and action != "tree":
            facts = {"id": "team/open", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return self.answer(200, {}, json.dumps(facts).encode())
        if asks_api and not file[0]:
            listing = [{"type": "file", "path": name, "size": 1, "oid": name} for name in files]
            return self.answer(200, {}, json.dumps(listing).encode())
        if file[0] not in files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = files[file[0]].read_bytes()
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


@pytest.fixture
def hub(backbone, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folders = {OLD: backbone("roberta"), NEW: backbone("bert")}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        point_at(f"http://127.0.0.1:{server.server_port}", tmp_path / "cache", monkeypatch)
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


@pytest.mark.parametrize(
    ("pin", "family", "commit"),
    [("", "bert", NEW), ("@v1", "roberta", OLD), ("@refs/pr/1", "roberta", OLD), (f"@{OLD}", "roberta", OLD)],
    ids=["none", "tag", "pull request", "commit"],
)
def test_a_model_is_built_on_the_pinned_revision_and_records_its_commit(pin, family, commit, hub, tmp_path):
    model = fffner.train(toy_corpus(2), method="tagger", backbone=f"team/open{pin}", settings=GLANCE)
    model.save(tmp_path / "model")
    manifest = json.loads((tmp_path / "model" / "manifest.json").read_text())
    assert (manifest["backbone"], manifest["backbone_revision"]) == (f"team/open{pin}", commit)
    assert load_config(str(tmp_path / "model" / "backbone")).model_type == family
    assert model._method.pieces.tokenizer.mask_token == {"bert": "[MASK]", "roberta": "<mask>"}[family]
    assert commit in (tmp_path / "model" / "README.md").read_text()


def test_a_cached_revision_is_known_offline(hub, monkeypatch):
    load_network("team/open@v1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert revision_of(load_network("team/open@v1")) == OLD


def test_an_unknown_revision_is_named(hub):
    with pytest.raises(fffner.ModelError, match="v2 is not a valid git identifier"):
        load_config("team/open@v2")


@pytest.mark.parametrize("load", [load_config, load_tokenizer, load_network])
@pytest.mark.parametrize("kind", ["gated", "private"])
def test_a_refusal_says_how_to_log_in(kind, load, hub):
    with pytest.raises(fffner.ModelError, match=f"(?s)team/{kind}.* {kind}.*`hf auth login`"):
        load(f"team/{kind}")


def test_a_folder_wins_over_a_revision_and_has_none(backbone, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(backbone(), "bert@v1")
    assert revision_of(load_network("bert@v1")) is None
    shutil.copytree(backbone(), "bert")
    with pytest.raises(fffner.ModelError, match="'bert' is a folder"):
        load_network("bert@v2")


@pytest.mark.parametrize(
    ("name", "message"), [("bert@", "incomplete"), ("@v1", "incomplete"), ("./nowhere@v1", "does not exist")]
)
def test_a_malformed_name_is_refused(name, message):
    with pytest.raises(fffner.ModelError, match=message):
        load_config(name)
