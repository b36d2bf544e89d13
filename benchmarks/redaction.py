"""What redaction leaves of WikiGold's entities, beside plain masking of the predicted ones.

Each document is one raw text with a sentence on each line. `--split dev` takes the training documents that gave no
sentence to the fold, and tries several thresholds.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import mean

import fffner
from fffner.datasets.benchmarks import read_benchmark
from fffner.datasets.folds import draw_fold
from fffner.encoders.device import Device
from fffner.evaluation.leaks import RedactionShares, redaction_shares, removed_ranges
from fffner.formats import read_annotations
from fffner.model.redacting import THRESHOLD, find_all, reaching
from fffner.records import Entity, Record
from fffner.text.identity import document_id

DEV_THRESHOLDS = (0.3, 0.2, 0.1, 0.05, 0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark_folder", type=Path, help="holds wikigold/wikigold.conll.txt")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--method", default="probe")
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--folds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    train = read_benchmark("wikigold", None, options.benchmark_folder).train
    sentences = read_annotations(options.benchmark_folder / "wikigold" / "wikigold.conll.txt")
    results: defaultdict[str, list[RedactionShares]] = defaultdict(list)
    for fold in options.folds:
        shots = draw_fold(train, shots=options.shots, fold=fold, seed=0)
        others, seen = (sentences[: len(train)], []) if options.split == "test" else (sentences[len(train) :], shots)
        excluded = {document_id(record) for record in [*others, *(r for r in sentences if r in seen)]}
        gold = [whole(list(group)) for name, group in groupby(sentences, document_id) if name not in excluded]
        print(f"Fold {fold}: {len(shots)} sentences to train on, {len(gold)} documents to redact.", flush=True)
        model = fffner.train(shots, method=options.method)
        for name, shares in measure(model, gold, DEV_THRESHOLDS if options.split == "dev" else [THRESHOLD]):
            results[name].append(shares)
    print(f"\n{Device.choose().describe()}\n")
    print("| Way | Gold characters left | In each fold | Other characters removed |\n|---|---:|---|---:|")
    for name, folds in results.items():
        left, each = mean(fold.left for fold in folds), ", ".join(f"{fold.left:.1f}" for fold in folds)
        print(f"| {name} | {left:.1f}% | {each} | {mean(fold.removed for fold in folds):.1f}% |")


def whole(sentences: Sequence[Record]) -> Record:
    text, entities = "", list[Entity]()
    for sentence in sentences:
        entities += (replace(e, start=e.start + len(text), end=e.end + len(text)) for e in sentence.entities)
        text += sentence.text + "\n"
    return Record(text, tuple(entities))


def measure(
    model: fffner.Model, gold: Sequence[Record], thresholds: Sequence[float]
) -> Iterator[tuple[str, RedactionShares]]:
    scored = list(find_all(model, (Record(r.text) for r in gold), dict.fromkeys(model.labels, min(thresholds))))
    masked = ([(entity.start, entity.end) for entity in model.decide(record).entities] for record in scored)
    yield "Masking what `predict` finds", redaction_shares(gold, masked, model.thresholds)
    for threshold in sorted({model.default_threshold, *thresholds}, reverse=True):
        by_type = dict.fromkeys(model.labels, threshold)
        removed = removed_ranges([reaching(record, by_type) for record in scored])
        yield f"`redact` at {threshold:g}", redaction_shares(gold, removed, by_type)


if __name__ == "__main__":
    main()
