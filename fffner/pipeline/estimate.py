"""What a list of runs will roughly cost on this machine."""

import time
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import torch

from fffner.config.languages import STUDENTS
from fffner.datasets.folds import rotating_sample
from fffner.encoders.device import Device
from fffner.encoders.loading import load_config
from fffner.errors import FffnerError, ModelError
from fffner.methods import method_class
from fffner.methods.base import Workload
from fffner.pipeline.graph import INGEST, SPLIT, is_finished
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run
from fffner.progress import duration
from fffner.storage.tables import read_records
from fffner.text.words import words_of
from fffner.training.cross_validation import TRAININGS
from fffner.training.distillation import SENTENCES

_PIECES_A_WORD = 1.5
# The share of the measured matrix throughput that training and scoring reach.
_TRAINING_SHARE, _SCORING_SHARE = 0.45, 0.65
# The width and depth assumed for a backbone whose configuration cannot be fetched.
_BASE, _LARGE = (768, 12), (1024, 24)


class Estimate(NamedTuple):
    """`seconds` is None for a run that cannot start; `note` then says why."""

    run: Run
    seconds: float | None
    note: str = ""


def estimate(plan: Plan, runs: Sequence[Run]) -> Iterator[Estimate]:
    """Reads the data sets and draws the folds, since the cost follows from their sizes. Loads no weights."""
    speed = matrix_throughput(Device.choose())
    sizes = cache(lambda path: [(len(words_of(record)), len(record.entities)) for record in read_records(path)])
    failed: dict[str, str] = {}
    for run in runs:
        try:
            if run.dataset in failed:
                raise FffnerError(failed[run.dataset])
            for stage in SPLIT.lineage:
                stage.job(plan, run).run_if_stale()
        except FffnerError as error:
            yield Estimate(run, None, failed.setdefault(run.dataset, str(error)))
            continue
        if is_finished(plan, run) or (plan.twin and is_finished(plan.twin, run)):
            yield Estimate(run, 0, "finished")
            continue
        test = [words for words, _ in sizes(INGEST.path(plan, run) / f"{plan.params.score.split}.parquet")]
        if plan.params.score.sample == "rotating":
            test = [test[index] for index in rotating_sample(len(test), run.fold)]
        kind = method_class(run.method)
        settings = kind.parse_settings(plan.settings(run), run.method)
        train = sizes(SPLIT.path(plan, run) / "train.parquet")
        backbone = str(plan.backbone(run.backbone) or kind.own_backbone(settings))
        if run.student:
            text = [words for words, _ in sizes(INGEST.path(plan, run) / "train.parquet")][
                : plan.params.distill.sentences or SENTENCES
            ]
            operations = _operations(Workload(0, kind.workload(settings, train, text).scoring), backbone)
            operations += _operations(
                Workload(2 * sum(text), sum(test)), str(plan.backbone(run.student) or STUDENTS["english"])
            )
        else:
            operations = _operations(kind.workload(settings, train, test), backbone)
            if not test and kind.epoch_count(settings):
                operations *= 1 + TRAININGS
        yield Estimate(run, operations / speed)


def _operations(work: Workload, backbone: str) -> float:
    words = 3 * work.training / _TRAINING_SHARE + work.scoring / _SCORING_SHARE  # backward costs two forward passes
    return words * _PIECES_A_WORD * _operations_for_a_piece(backbone)


def matrix_throughput(device: Device) -> float:
    """Floating-point operations a second in a product of a transformer's shape: the best of several tries."""
    rows = 1024 if device.place.type == "cpu" else 16_384
    left, right = (torch.randn(size, 768, device=device.place).to(device.precision) for size in (rows, 3072))
    best = float("inf")
    for _ in range(10):
        started = time.perf_counter()
        torch.nn.functional.linear(left, right)[0, 0].item()
        best = min(best, time.perf_counter() - started)
    return 2 * rows * 768 * 3072 / best


@cache
def _operations_for_a_piece(backbone: str) -> float:
    """Two operations for each weight of the layers, of which a layer has 12 times its width squared."""
    try:
        config = load_config(backbone)
        width, depth = config.hidden_size, config.num_hidden_layers * (3 if config.is_encoder_decoder else 1)
    except ModelError:
        width, depth = _LARGE if "large" in backbone else _BASE
    return float(24 * width**2 * depth)


def describe_estimates(estimates: Sequence[Estimate]) -> str:
    """A line for each run, and the total."""
    lines = [
        f"{run}: " + (f"cannot start. {note}" if seconds is None else note or f"about {duration(seconds)}")
        for run, seconds, note in estimates
    ]
    left = [seconds for _, seconds, _ in estimates if seconds]
    total = f"{len(left)} of {len(estimates)} runs to do, about {duration(sum(left))} on {Device.choose().describe()}."
    return "\n".join([*lines, f"{total} Extrapolated from the data's size and a timed matrix product."])
