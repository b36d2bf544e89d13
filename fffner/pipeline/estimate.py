"""What a list of runs will roughly cost on this machine."""

import time
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import torch

from fffner.config.languages import STUDENTS
from fffner.datasets.folds import FOLD_FILE, FoldInfo, rotating_sample
from fffner.encoders.device import Device
from fffner.encoders.loading import load_config
from fffner.errors import FffnerError, ModelError
from fffner.methods import get_method
from fffner.methods.base import Workload
from fffner.pipeline.jobs import Job
from fffner.pipeline.plan import Run
from fffner.progress import duration
from fffner.storage.manifest import LLM
from fffner.storage.tables import read_records
from fffner.text.words import words_of
from fffner.training.cross_validation import TRAININGS
from fffner.training.distillation import SENTENCES

_PIECES_A_WORD = 1.5
# The share of the measured matrix throughput that training and scoring reach.
_TRAINING_SHARE, _SCORING_SHARE = 0.45, 0.65
# The width and depth assumed for a backbone whose configuration cannot be fetched.
_BASE, _LARGE = (768, 12), (1024, 24)


def describe_cost(evaluations: Mapping[Run, Job]) -> str:
    """Give a line for each run, and the total. `evaluations` holds the last job of each run.

    It ingests the datasets and draws the folds, since the cost follows from their sizes. It loads no weights.
    """
    device = Device.choose()
    speed = matrix_throughput(device)
    sizes = cache(lambda path: [(len(words_of(record)), len(record.entities)) for record in read_records(path)])
    failed: dict[str, str] = {}
    lines, costs = [], []
    for run, evaluation in evaluations.items():
        jobs = evaluation.lineage
        try:
            if run.dataset not in failed:
                for job in jobs["split"].lineage.values():
                    job.run_if_stale()
        except FffnerError as error:
            failed[run.dataset] = str(error)
        if run.dataset in failed:
            note = f"cannot start. {failed[run.dataset]}"
        elif all(job.is_fresh() for job in jobs.values()):
            note = "finished"
        elif run.method == LLM:
            note = "its time depends on the chat server, and is left out of the total"
            costs.append(0.0)
        else:
            costs.append(_run_operations(run, jobs["ingest"].output, jobs["split"].output, sizes) / speed)
            note = f"about {duration(costs[-1])}"
        lines.append(f"{run.describe()}: {note}")
    total = f"{len(costs)} of {len(lines)} runs to do, about {duration(sum(costs))} on {device.describe()}."
    return "\n".join([*lines, f"{total} Extrapolated from the data's size and a timed matrix product."])


def _run_operations(run: Run, data: Path, fold: Path, sizes: Callable[[Path], list[tuple[int, int]]]) -> float:
    """`sizes` gives the number of words and of entities in each record of a table."""
    test = [words for words, _ in sizes(data / f"{run.params.score.split}.parquet")]
    if run.params.score.sample == "rotating":
        test = [test[index] for index in rotating_sample(len(test), run.fold)]
    kind = get_method(run.method)
    settings = kind.parse_settings(run.settings, run.method)
    train, types = sizes(fold / "train.parquet"), len(FoldInfo.read(fold / FOLD_FILE).label_names)
    backbone = run.plan.backbone(run.backbone) or kind.own_backbone(settings)
    if run.student:
        text = [words for words, _ in sizes(data / "train.parquet")][
            : run.params.distill.sentences or SENTENCES["student"]
        ]
        labelling = _operations(Workload(0, kind.workload(settings, train, text, types).scoring), backbone)
        student = run.plan.backbone(run.student) or STUDENTS["english"]
        return labelling + _operations(Workload(2 * sum(text), sum(test)), student)
    is_cross_validated = not test and kind.epoch_count(settings)
    work = kind.workload(settings, train, test, types)
    return _operations(work, backbone) * (1 + TRAININGS if is_cross_validated else 1)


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
