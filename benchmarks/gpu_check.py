"""Trains and predicts with FFF-NER, GENRE and TANL on a GPU, and compares the results with the CPU's.

The backbones have real sizes and random weights, so it needs no network, and fffner need not be installed.
Exit status: 0 if all agrees, 1 on a mismatch or an error in a method, 2 if the check cannot run here.
"""

import argparse
import math
import os
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

if __name__ == "__main__":
    os.environ.update(HF_HUB_OFFLINE="1", FFFNER_CACHE="none")
    # What training and prediction import, by module, besides what these packages bring along.
    packages = {name: name for name in ("pyarrow", "pydantic", "regex", "rich", "torch", "transformers")}
    packages |= {"sklearn": "scikit-learn", "ahocorasick": "pyahocorasick"}
    if missing := [package for module, package in packages.items() if not find_spec(module)]:
        print(f"The GPU check needs packages that are missing here: pip install {' '.join(missing)}", file=sys.stderr)
        sys.exit(2)

import fffner  # isort: skip  # before torch, for OpenMP's wait policy

import torch
import transformers
from random_models import write_random_backbones, write_random_generator

from fffner.encoders.device import EXACT_CPU, Device
from fffner.formats import ReadOptions, read_annotations
from fffner.methods.base import Example
from fffner.methods.baselines.generative import GenerativeNetwork
from fffner.methods.network import FineTuned
from fffner.methods.scorer import Scorer
from fffner.model.model import load_model, score_records
from fffner.records import Record
from fffner.text.sentences import Sentence, training_sentences

SAMPLE = Path(__file__).resolve().parent.parent / "data" / "sample" / "train.jsonl"
# Each method with its backbone's family.
METHODS = {"fff": "bert", "genre": "bart", "tanl": "t5"}

# Relative differences from the CPU, in float32 and in a GPU's own precision.
_FLOAT32_LOSS, _FLOAT32_GRADIENT, _MIXED_LOSS = 1e-3, 1e-2, 5e-2
# The absolute difference of a probability.
_SCORE = 5e-3
# Rounding can tip a close choice, and all that is written after it. This share of the sentences may differ.
_DIFFERING_SENTENCES = 1 / 8
_WRITTEN_PIECES = 16

# What was found in one sentence: a probability for each span with its type, or for each piece written.
Findings = dict[tuple[Any, ...], float]


class Size(NamedTuple):
    """Numbers of sentences to train on, to compare, and to predict beside those to fill a GPU's batches."""

    trained: int
    compared: int
    beside: int
    epochs: int


REAL, TINY = Size(trained=32, compared=8, beside=600, epochs=10), Size(trained=6, compared=2, beside=4, epochs=3)


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


class Observed(NamedTuple):
    """What one copy of a model makes of the compared sentences. `gradient` is [all weights], on the CPU."""

    loss: float
    gradient: torch.Tensor
    entities: list[Findings]
    written: list[Findings]


def observe(scorer: Scorer, records: Sequence[Record], beside: Sequence[Record] = ()) -> Observed:
    """Dropout is off, so the results depend on the device and its precision alone."""
    network, limit = scorer.network, scorer.parts.longest_sentence
    sentences = [sentence for record in records for sentence in training_sentences(record, network.pieces.size, limit)]
    loss, gradient = _loss_and_gradient(network, sentences, by_span=scorer.judges_spans)
    # The other texts come first, so that the compared ones share their batches.
    scored = list(score_records(scorer, [*beside, *records]))[len(beside) :]
    entities = [{(e.start, e.end, e.label): e.score or 0.0 for e in record.entities} for record in scored]
    written = _written(network, sentences) if isinstance(network, GenerativeNetwork) else []
    return Observed(loss, gradient, entities, written)


def _loss_and_gradient(
    network: FineTuned[Any], sentences: Sequence[Sentence], *, by_span: bool
) -> tuple[float, torch.Tensor]:
    network.sentences = sentences
    step = [Example(index) for index in range(len(sentences))]
    if by_span:
        step = [Example(i, *span) for i, s in enumerate(sentences) for span in (*s.entities, (0, len(s.words)))]
    with network.device.autocast():
        loss = network.loss(step, step)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
    return loss.item(), torch.cat([gradient.flatten().cpu() for gradient in gradients])


def _written(network: GenerativeNetwork[Any], sentences: Sequence[Sentence]) -> list[Findings]:
    """The first pieces of free generation. A model on random weights may find no entity, but it always writes."""
    sources = [network.pieces.encode(sentence.words).ids for sentence in sentences]
    with torch.inference_mode(), network.device.autocast():
        outputs = network.generate(sources, [_WRITTEN_PIECES] * len(sources), 1)
    return [dict(zip(enumerate(ids), map(math.exp, logs), strict=True)) for ids, logs in outputs]


def compare(found: Observed, expected: Observed) -> Iterator[Check]:
    """The checks of a device in float32."""
    yield _close("loss in float32", abs(found.loss / expected.loss - 1), _FLOAT32_LOSS)
    difference = (found.gradient - expected.gradient).norm() / expected.gradient.norm()
    yield _close("gradient in float32", difference.item(), _FLOAT32_GRADIENT)
    yield same_findings("entities in float32", found.entities, expected.entities)
    if expected.written:
        yield same_findings("pieces written in float32", found.written, expected.written)


def compare_mixed(found: Observed, expected: Observed, precision: torch.dtype) -> Iterator[Check]:
    """The checks of a device in its own precision, whose rounding changes many of a barely trained model's choices."""
    name = str(precision).removeprefix("torch.")
    yield _close(f"loss in {name}", abs(found.loss / expected.loss - 1), _MIXED_LOSS)
    scores = [score for findings in found.entities + found.written for score in findings.values()]
    yield Check(f"scores in {name}", all(0 <= score <= 1 for score in scores), f"{len(scores)} must lie from 0 to 1")


def same_findings(name: str, found: Sequence[Findings], expected: Sequence[Findings]) -> Check:
    differing = sum(
        one.keys() != other.keys() or not all(abs(one[key] - other[key]) <= _SCORE for key in one)
        for one, other in zip(found, expected, strict=True)
    )
    allowed = int(_DIFFERING_SENTENCES * len(expected))
    detail = f"{differing} of {len(expected)} sentences differ, {allowed} may; the CPU has {sum(map(len, expected))}"
    return Check(name, differing <= allowed, detail)


def _close(name: str, difference: float, limit: float) -> Check:
    return Check(name, difference <= limit, f"differs by {difference:.1e}, and may by {limit:.0e}")


def load_on_device(folder: Path, device: Device) -> Scorer:
    return load_model(folder, device).scorer


def check_method(name: str, device: Device, work: Path, *, tiny: bool) -> Iterator[Check]:
    size, records = TINY if tiny else REAL, read_annotations(SAMPLE, options=ReadOptions(encoding="utf-8"))
    annotated = [record for record in records if record.entities]
    training = annotated[: size.trained]
    labels = {entity.label for record in training for entity in record.entities}
    unseen = [record for record in annotated[size.trained :] if {entity.label for entity in record.entities} <= labels]
    compared = unseen[: size.compared]

    torch.manual_seed(0)
    if METHODS[name] == "bert":
        backbone = write_random_backbones(records, work, tiny=tiny)["base"]
    else:
        backbone = write_random_generator(METHODS[name], records, work / "base", tiny=tiny)
    rate = {"learning_rate": 3e-3} if tiny else {}
    settings = {"sample": {"epochs": size.epochs}, "train": {"min_f1": 0, **rate}}
    model = fffner.train(training, method=name, backbone=backbone, settings=settings, device=str(device.place))
    model.save(work / "model")
    del model

    on_cpu = load_model(work / "model", EXACT_CPU)
    first, *_, last = on_cpu.manifest.training.losses
    yield Check("training", last < first, f"the loss went from {first:.3f} to {last:.3f}, and must fall")
    expected = observe(on_cpu.scorer, compared)
    # Many short sentences and a long one try the batches' budget. Generation is too slow for so many.
    long = Record(" ".join(islice((w for record in records for w in record.text.split() if w.isalpha()), 150)))
    beside = [*islice(cycle(records), size.beside), long] if name == "fff" else []
    exact = load_on_device(work / "model", Device(device.place, torch.float32))
    yield from compare(observe(exact, compared, beside), expected)
    if device.precision != torch.float32:
        mixed = load_on_device(work / "model", device)
        yield from compare_mixed(observe(mixed, compared, beside), expected, device.precision)


def report(name: str, device: Device, *, tiny: bool) -> bool:
    """Print each of a method's checks as it ends. Returns whether all passed."""
    started, passed = time.perf_counter(), True
    try:
        with TemporaryDirectory() as work:
            for check in check_method(name, device, Path(work), tiny=tiny):
                print(f"{'ok' if check.passed else 'MISMATCH':8} {name}, {check.name}: {check.detail}", flush=True)
                passed &= check.passed
    except Exception as error:  # the other methods are still worth their check
        traceback.print_exc()
        print(f"{'ERROR':8} {name}: {error!r}", flush=True)
        passed = False
    peak = (
        f", {torch.cuda.max_memory_allocated(device.place) / 1e9:.1f} GB at most" if device.place.type == "cuda" else ""
    )
    print(f"{'':8} {name} took {time.perf_counter() - started:.0f} s{peak}", flush=True)
    return passed


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", help="cuda, cuda:N or mps; or cpu, to try the check itself")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--tiny", action="store_true", help="use tiny backbones and a few sentences")
    options = parser.parse_args(arguments)
    try:
        device = Device.choose(options.device or "auto")
    except fffner.ConfigError as error:
        print(error, file=sys.stderr)
        return 2
    if device.place.type == "cpu" and options.device != "cpu":
        print("torch finds no GPU here. To try the check itself, pass --device cpu --tiny.", file=sys.stderr)
        return 2
    print(f"{device.describe()}; torch {torch.__version__}, transformers {transformers.__version__}", flush=True)
    failed = [name for name in options.methods if not report(name, device, tiny=options.tiny)]
    print(f"Failed: {', '.join(failed)}." if failed else "Every check passed.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
