"""Backbones from the hub, against a stand-in on this machine."""

import json
import shutil
import threading

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file
from stand_in_hub import NEW, OLD, serving
from tiny import GLANCE, toy_corpus

import fffner
from fffner.encoders.loading import load_config, load_network, load_tokenizer, revision_of


@pytest.fixture
def hub(backbone, tmp_path, monkeypatch):
    with serving(backbone("roberta"), backbone("bert"), tmp_path / "cache", monkeypatch):
        yield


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
    assert model.scorer.parts.pieces.tokenizer.mask_token == {"bert": "[MASK]", "roberta": "<mask>"}[family]
    assert commit in (tmp_path / "model" / "README.md").read_text()


def test_a_cached_revision_is_known_offline(hub, monkeypatch):
    load_network("team/open@v1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert revision_of(load_network("team/open@v1")) == OLD


def test_a_backbone_with_only_bin_weights_asks_the_hub_for_no_conversion(backbone, tmp_path, monkeypatch):
    folder = shutil.copytree(backbone(), tmp_path / "backbone")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    # The real conversion would call a service that is not the hub.
    asked = []
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", lambda *args, **_: asked.append(args))
    with serving(folder, folder, tmp_path / "cache", monkeypatch):
        assert load_network("team/open").config.model_type == "bert"
        for thread in threading.enumerate():
            if "conversion" in thread.name:
                thread.join()
    assert asked == []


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
