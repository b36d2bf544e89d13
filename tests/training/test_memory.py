"""Training on long sentences stays within a bound on memory."""

import random
import subprocess
import sys

import pytest
import transformers
from tiny import NAMES

from fffner import Entity, Record
from fffner.formats import write

# `ru_maxrss` would include the memory of the test's process, which starts this one.
_TRAIN = """
import re, sys
from pathlib import Path
import fffner

data, backbone, method = sys.argv[1:]
fffner.train(data, method=method, backbone=backbone, settings={"sample": {"epochs": 1}, "train": {"min_f1": 0}})
print(re.search(r"VmHWM:\\s*(\\d+) kB", Path("/proc/self/status").read_text())[1])
"""


def long_records(count, length):
    generator = random.Random(0)
    names = [(name, label) for label, examples in NAMES.items() for name in examples if " " not in name]
    plain = [(word, None) for word in ("we", "met", "today", "it", "is", "far", "away", "they", "know", "well")]
    for _ in range(count):
        text, entities = "", []
        for _ in range(length):
            word, label = generator.choice(names if generator.random() < 0.02 else plain)
            if label:
                entities.append(Entity(len(text), len(text) + len(word), label, word))
            text += word + " "
        yield Record(text.strip(), tuple(entities))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("method", ["fff", "structshot"])
def test_400_sentences_of_250_words_train_within_1500_megabytes(method, backbone, tmp_path):
    # The shared tiny backbone has too few positions, and would cut the sentences short.
    config = transformers.AutoConfig.from_pretrained(backbone(), max_position_embeddings=512)
    transformers.set_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(tmp_path / "backbone")
    transformers.AutoTokenizer.from_pretrained(backbone()).save_pretrained(tmp_path / "backbone")
    write(list(long_records(400, 250)), "jsonl", tmp_path / "long.jsonl")
    command = [sys.executable, "-c", _TRAIN, tmp_path / "long.jsonl", tmp_path / "backbone", method]
    assert int(subprocess.check_output(command)) * 1024 < 1.5e9
