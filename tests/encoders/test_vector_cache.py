"""The cache of frozen encoders' vectors on disk."""

import diskcache
import pytest
from tiny import toy_corpus

import fffner
from fffner.encoders import word_vectors as vector_cache


@pytest.mark.parametrize(
    "damage",
    [lambda value: bytes(len(value)), lambda value: value[:-1] + bytes([value[-1] ^ 64]), lambda value: value[:9], len],
    ids=["zeros", "one bit", "cut short", "no bytes"],
)
def test_a_damaged_entry_is_encoded_again(damage, backbone, tmp_path, monkeypatch):
    monkeypatch.setenv("FFFNER_CACHE", str(tmp_path))

    def train():
        return fffner.train(toy_corpus(3), method="probe", backbone=backbone()).predict("we met Ida", threshold=0)

    expected = train()
    with diskcache.Cache(vector_cache.cache_folder()) as cache:
        sound = {key: cache[key] for key in cache}
        for key, value in sound.items():
            cache[key] = damage(value)
        assert train() == expected
        assert {key: cache[key] for key in cache} == sound != {}
