"""The rows of docs/results.md: what each one runs, and where its runs are stored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fffner.config.languages import ROBERTA
from fffner.datasets.paper import BERT

STORED = Path(__file__).parent / "results" / "accuracy"
FORMAT_VERSION = 1

ABLATIONS = ("fff-not-mask", "fff-no-brackets", "fff-together")
NOT_RUN = ("ontonotes", "i2b2", "multiwoz")
FOLDS = {"conll2003": 10, "wnut17": 10, "mit_restaurant": 3, "mit_movie": 3, "wikigold": 3, "snips": 1, "atis": 1}
# The number of folds, and the step of the test sample.
DOCUMENT_SETS = {"ncbi_disease": (5, 1), "skillspan": (3, 4), "tasteset": (5, 1)}
# The methods that fine-tune take 5 to 10 minutes for a fold of documents, so they run on the first folds only.
_FINE_TUNED_FOLDS = 3
# These give a tagger 100 to 140 steps on ten documents.
_DOCUMENT_EPOCHS = {"ncbi_disease": 20, "skillspan": 8, "tasteset": 100}
# The step of the test sample, for the sets that the studies use.
STUDIED_SETS = {"conll2003": 5, "mit_restaurant": 2}
SENTENCE_COUNTS = (100, 500, 2000)
NEGATIVES = (1, 2, 4, 8)
SHOTS = (5, 10, 20, 50, 100)

# For the programs that score on CoNLL, whose labels a default encoder has seen.
NO_OUTSIDE_LABELS = {"propose": {"outside_labels": False}}
_OUTSIDE_LABELS = {"propose": {"outside_labels": True}}
_HEADS_ALONE = {"model": {"probe_weight": 0}}
_PAPER = {"recipe": "paper"}


@dataclass(frozen=True)
class Row:
    """A method on a dataset. As in `fffner benchmark`, it uses no outside labels unless its settings say so.

    Attributes:
        shots: Sentences for each type or, in a dataset of documents, documents.
        sentences: If given, the fold is this many random sentences instead.
        step: If given, every fold scores every `step`-th test record. Otherwise each has its rotating sample.
        variant: "unlabelled" also reads the training split's text. "sentences" reads each sentence alone. "hurried"
            keeps only the first mention of each name. "authors" trains as the code of FFF-NER's authors does.
    """

    setting: str
    dataset: str
    folds: int
    method: str = "fff"
    backbone: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    shots: int = 5
    sentences: int | None = None
    step: int | None = None
    variant: str = ""

    @property
    def name(self) -> str:
        return f"{self.setting}/{self.dataset}"

    def file(self, fold: int, folder: Path = STORED) -> Path:
        return folder / self.setting / f"{self.dataset}-{fold}.json"


def _tagger(epochs: int) -> dict[str, Any]:
    """The learning rate did better than 5e-5 on held-out training sentences of MIT Restaurant."""
    train = {"learning_rate": 1e-4, "warmup": 0.1, "freeze_embeddings": True}
    return {"sample": {"epochs": epochs, "batch_size": 16}, "train": train}


def _epochs(sentences: int) -> int:
    """The paper's 100 epochs suit 20 sentences. These give a tagger about 200 steps, and are 3 at least."""
    return max(3, round(3200 / sentences))


def _five_shots() -> list[Row]:
    rows = []
    for method, prefix in (("fff", ""), ("probe", "probe-")):
        for dataset, folds in FOLDS.items():
            rows.append(Row("probe" if prefix else "default", dataset, folds, method))
            if dataset in ("wnut17", "wikigold"):
                rows.append(Row(f"{prefix}outside", dataset, folds, method, settings=_OUTSIDE_LABELS))
            if dataset in ("conll2003", "wnut17"):  # A backbone that is named gets no other encoder.
                rows.append(Row(f"{prefix}bert", dataset, folds, method, BERT))
    return rows + [Row("probe-unlabelled", d, min(3, n), "probe", variant="unlabelled") for d, n in FOLDS.items()]


def _documents() -> list[Row]:
    as_given = {"propose": {"outside_labels": True, "label_repeats": False}}
    kinds: dict[str, dict[str, Any]] = {
        **{str(shots): {"shots": shots} for shots in (5, 10, 20)},
        "10-alone": {"settings": {}},
        "10-sentences": {"variant": "sentences"},
        "10-hurried": {"variant": "hurried"},
        "10-hurried-kept": {"variant": "hurried", "settings": as_given},
    }
    usual = {"method": "probe", "shots": 10, "settings": _OUTSIDE_LABELS}
    return [
        Row(f"documents-{kind}", dataset, folds, step=step, **usual | fields)
        for dataset, (folds, step) in DOCUMENT_SETS.items()
        for kind, fields in kinds.items()
    ] + [
        Row(f"documents-10-{method}", dataset, _FINE_TUNED_FOLDS, method, backbone, settings, shots=10, step=step)
        for dataset, (_, step) in DOCUMENT_SETS.items()
        for method, backbone, settings in (
            ("fff", None, _OUTSIDE_LABELS),
            ("tagger", ROBERTA, _tagger(_DOCUMENT_EPOCHS[dataset])),
        )
    ]


def _more_data() -> list[Row]:
    return [
        Row(f"sentences-{count}-{method}", dataset, 1, method, backbone, settings, sentences=count, step=step)
        for dataset, step in STUDIED_SETS.items()
        for count in SENTENCE_COUNTS
        for method, backbone, settings in (
            ("probe", None, {}),
            ("fff", None, {}),
            ("tagger", ROBERTA, _tagger(_epochs(count))),
        )
    ]


def _one_mask() -> list[Row]:
    """The paper's recipe at a size that a laptop can repeat, as fffner trains it and as the authors' code does."""
    train = {"learning_rate": 1e-4, "freeze_embeddings": True, "freeze_layers": 8}
    short = _PAPER | {"sample": {"epochs": 5}, "train": train, "model": {"context": "shared", "max_span_words": 5}}
    unclipped = short | {"train": train | {"weight_decay": 0.02, "clip_norm": 0}}
    trainings = (("short", short, ""), ("unclipped", unclipped, ""), ("authors", unclipped, "authors"))
    return [
        Row(f"{name}-{method}", "mit_restaurant", 1, method, BERT, settings, variant=variant)
        for name, settings, variant in trainings
        for method in ("fff", "fff-together")
    ]


def _paper() -> list[Row]:
    return [
        Row("paper", "mit_restaurant", 1, "fff", BERT, _PAPER),
        *(Row(method, "mit_restaurant", 1, method, BERT, _PAPER) for method in ABLATIONS),
        *(
            Row(f"negatives-{count}", dataset, 1, "fff", BERT, _HEADS_ALONE | {"sample": {"negatives": count}})
            for dataset in STUDIED_SETS
            for count in NEGATIVES
        ),
        *(
            Row(f"shots-{shots}-{method}", "conll2003", 1, method, BERT, settings, shots)
            for shots in SHOTS
            for method, settings in (("fff", _HEADS_ALONE), ("tagger", _tagger(_epochs(4 * shots))))
        ),
        Row("genre-large", "conll2003", 1, "genre", "facebook/bart-large-cnn", {"train": {"learning_rate": 3e-5}}),
    ]


ROWS = (*_five_shots(), *_documents(), *_more_data(), *_paper(), *_one_mask())
