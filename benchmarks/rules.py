"""What 100,000 terms add to prediction: `rules.py [MODEL]`. Without MODEL, a small one is trained on the sample.

The model with and without them takes turns on the same sentences, and times are those of this process's CPU.
"""

import random
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fffner
from fffner.encoders.device import Device
from fffner.formats import read

SAMPLE = Path(__file__).parent.parent / "data" / "sample"
BACKBONE = "sentence-transformers/all-MiniLM-L6-v2"
TERMS, ROUNDS = 100_000, 5


def terms(records: list[fffner.Record]) -> list[dict[str, str]]:
    """The records' own entities, so that terms match; then phrases of a word of the text and an invented word."""
    generator = random.Random(0)
    labels = {entity.text: entity.label for record in records for entity in record.entities}
    words = sorted({word for record in records for word in record.text.split() if word.isalpha()})
    syllables = list(map("".join, product("bdfgklmnprstvz", "aeiou")))
    while len(labels) < TERMS:
        phrase = [generator.choice(words), "".join(generator.choices(syllables, k=4)).title()]
        labels[" ".join(generator.sample(phrase, 2))] = "TERM"
    return [{"label": label, "pattern": phrase} for phrase, label in labels.items()]


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main(folder: str | None = None) -> None:
    records = list(read(SAMPLE / "test.jsonl"))
    texts = [record.text for record in records]
    plain = fffner.load(folder) if folder else fffner.train(islice(read(SAMPLE / "train.jsonl"), 20), backbone=BACKBONE)
    models = {"none": plain, f"{TERMS:,}": plain.edit(rules=terms(records))}

    def predict(model: fffner.Model) -> int:
        return sum(len(record.entities) for record in model.predict_many(texts))

    entities = [predict(model) for model in models.values()]  # also warms up
    rounds = [[cpu_seconds(partial(predict, model)) for model in models.values()] for _ in range(ROUNDS)]
    print(f"{plain!r}, {len(texts)} sentences, {Device.choose().describe()}\n")
    print("| Terms | Seconds to predict | Seconds to load | Entities |\n|---:|---:|---:|---:|")
    with TemporaryDirectory() as temporary:
        for (name, model), seconds, count in zip(models.items(), zip(*rounds, strict=True), entities, strict=True):
            model.save(path := Path(temporary, name))
            print(f"| {name} | {median(seconds):.3f} | {cpu_seconds(partial(fffner.load, path)):.2f} | {count} |")
    # The difference above is within the noise, so the search is also timed by itself.
    alone = fffner.train(rules=terms(records))
    search = median(cpu_seconds(partial(predict, alone)) for _ in range(ROUNDS))
    print(f"\nThe search alone takes {search:.4f} s: {search / median(pair[0] for pair in rounds):.1%} of prediction.")


if __name__ == "__main__":
    main(*sys.argv[1:])
