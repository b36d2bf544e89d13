"""The FFF-NER paper's tables and figures: the published scores, and a preset with the runs of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

ShotCount = int | Literal["full"]

_DATASETS = {
    "conll2003": "CoNLL",
    "ontonotes": "OntoNotes",
    "wikigold": "WikiGold",
    "wnut17": "WNUT17",
    "mit_movie": "MIT Movie",
    "mit_restaurant": "MIT Restaurant",
    "snips": "SNIPS",
    "atis": "ATIS",
    "multiwoz": "MultiWOZ",
    "i2b2": "I2B2",
}
_FIVE = ("conll2003", "ontonotes", "wnut17", "mit_movie", "mit_restaurant")
_TWO = ("conll2003", "mit_restaurant")
_METHODS = {
    "tagger": "Tagger",
    "prototype": "Prototype",
    "template": "TemplateNER",
    "structshot": "StructShot",
    "entlm": "EntLM",
    "spanner": "SpanNER",
    "fff": "FFF-NER",
    "genre": "GENRE",
    "tanl": "TANL",
    "fff-not-mask": "Not mask",
    "fff-no-brackets": "No brackets",
    "fff-together": "Span and type together",
}
BERT = "google-bert/bert-base-uncased"
_BERT_LARGE = "google-bert/bert-large-uncased"
_BART = "facebook/bart-base"
# The owner on the hub of each family of backbones.
_OWNERS = {"bert": "google-bert", "roberta": "FacebookAI", "bart": "facebook", "t5": "google-t5"}
_FIGURE3_SHOTS: tuple[ShotCount, ...] = (5, 10, 20, 50, 100, "full")
_ROBERTA_NOTE = "The paper takes its RoBERTa figures from Huang et al. (2021), who give no deviation."

# The published F1 with five shots. A score that several of the paper's tables repeat is listed once.
_TABLE_1 = """
                                     wikigold    snips       atis        multiwoz    i2b2
tagger           roberta-base        47.0        79.2        90.8        12.3        36.0
prototype        roberta-base        51.1        75.0        84.2        21.9        32.0
fff              bert-base-uncased   61.42±8.82  83.43±1.44  92.75±0.99  47.56±8.46  49.37±5.08
"""
_TABLE_2 = """
                                     conll2003   ontonotes   wnut17      mit_movie   mit_restaurant
tagger           roberta-base        53.5        57.7        25.7        51.3        48.7
tagger           bert-base-uncased   52.92±4.55  56.66±0.85  21.53±4.81  47.29±1.32  45.64±2.30
tagger           bert-base-cased     51.04±3.94  60.71±1.11  20.18±5.43  44.98±1.48  39.07±2.73
tagger           bert-large-uncased  53.50±4.40  59.65±1.87  28.03±5.08  52.84±2.00  47.33±1.91
tagger           bert-large-cased    52.23±3.90  64.03±1.28  26.76±4.30  48.31±2.93  43.08±1.98
prototype        roberta-base        58.4        53.3        29.5        38.0        44.1
template         bart-large          61.46±6.46  N/A         11.20±1.09  41.80±1.36  N/A
structshot       bert-large-cased    50.55±7.75  69.80±1.19  27.32±3.01  56.58±2.01  45.62±3.39
entlm            bert-base-cased     61.67±2.72  67.97±1.24  23.70±4.03  43.95±0.79  51.29±2.12
entlm            bert-large-cased    59.44±2.85  68.92±1.58  17.82±3.06  45.31±6.09  53.13±1.56
spanner          bert-base-uncased   58.95±4.15  67.89±1.33  22.18±4.63  55.79±1.22  52.08±2.46
spanner          bert-large-uncased  57.93±3.99  68.40±1.39  20.72±6.58  57.81±2.29  50.10±1.06
fff              bert-base-uncased   67.90±3.95  66.40±1.62  30.48±3.69  60.32±1.12  51.99±2.33
fff              bert-large-uncased  69.23±3.90  69.43±1.30  34.96±5.07  61.31±2.12  55.01±2.71
"""
_TABLE_3 = """
                                     conll2003   mit_restaurant
fff-not-mask     bert-base-uncased   64.08±3.62  52.71±3.47
fff-no-brackets  bert-base-uncased   60.18±3.42  42.73±4.21
fff-together     bert-base-uncased   53.20±7.96  33.79±6.87
"""
_TABLE_4 = """
                                     conll2003
tagger           bart-base           59.66±2.92
fff              bart-base           59.65±2.61
"""
_TABLE_8 = """
                                     conll2003   ontonotes   wnut17      mit_movie   mit_restaurant
genre            bart-base           58.86±1.78  56.12±0.87  26.98±1.64  52.45±2.01  43.34±1.41
genre            bart-large          71.00±2.67  64.40±2.88  41.48±1.58  53.25±1.99  51.00±1.52
tanl             bart-base           59.05±1.65  62.13±0.97  34.24±3.13  55.61±1.42  56.76±2.47
tanl             bart-large          60.32±2.47  63.17±1.26  36.98±1.37  58.23±1.37  59.84±2.27
tanl             t5-base             62.33±2.76  69.27±1.40  33.80±2.91  56.46±1.49  58.85±1.33
"""


@dataclass(frozen=True)
class Cell:
    """One system on one dataset, to be run on every fold. `variant` names its `settings` in paths.

    `row` and `column` place it in its preset (in a figure, the line and the x value) and take no part in equality.
    """

    dataset: str
    method: str
    backbone: str
    shots: ShotCount = 5
    variant: str = ""
    settings: dict[str, Any] = field(default_factory=dict, hash=False)
    row: str = field(default="", compare=False)
    column: str = field(default="", compare=False)


@dataclass(frozen=True)
class Preset:
    """A table, or a figure if it has an `x_label`. Significance is tested within each row or each column."""

    title: str
    cells: tuple[Cell, ...]
    compare_within: Literal["row", "column"] = "column"
    x_label: str | None = None
    note: str = ""


def _cell(dataset: str, method: str, backbone: str, shots: ShotCount = 5, *, row: str, column: str) -> Cell:
    """A cell of the paper's recipe, with any special settings from its Appendix C. Equal cells share their runs."""
    large = backbone.startswith("google-bert/bert-large")
    changes: dict[str, Any] = {}
    if method == "tagger" and large:
        variant, changes = "paper-epochs-300", {"sample": {"epochs": 300}}
    elif method == "fff" and shots == "full":
        variant, changes = "paper-lr-2e-6", {"train": {"learning_rate": 2e-6}}
    elif method == "fff" and (shots == 100 or (large and dataset == "ontonotes")):
        variant, changes = "paper-lr-1e-5", {"train": {"learning_rate": 1e-5}}
    else:
        variant = "paper"
    return Cell(dataset, method, backbone, shots, variant, {"recipe": "paper", **changes}, row, column)


def _name(method: str, backbone: str) -> str:
    return f"{_METHODS[method]}, {backbone.partition('/')[2]}"


def _systems(table: str) -> list[tuple[str, str]]:
    """The method and the backbone's name on the hub, for each row of a published table."""
    rows = (line.split() for line in table.strip().splitlines()[1:])
    return [(method, f"{_OWNERS[backbone.partition('-')[0]]}/{backbone}") for method, backbone, *_ in rows]


def _systems_by_datasets(systems: Sequence[tuple[str, str]], datasets: Sequence[str]) -> tuple[Cell, ...]:
    return tuple(
        _cell(dataset, *system, row=_name(*system), column=_DATASETS[dataset])
        for system in systems
        for dataset in datasets
    )


_TABLE_3_SYSTEMS = [("tagger", BERT), ("fff", BERT), *_systems(_TABLE_3)]
_TABLE_8_SYSTEMS = [*_systems(_TABLE_1), ("fff", _BERT_LARGE), ("template", "facebook/bart-large"), *_systems(_TABLE_8)]

PRESETS: Mapping[str, Preset] = {
    "table1": Preset(
        "Table 1: five shots on all ten data sets",
        tuple(
            _cell(dataset, *system, row=title, column=_name(*system))
            for dataset, title in _DATASETS.items()
            for system in _systems(_TABLE_1)
        ),
        compare_within="row",
        note=_ROBERTA_NOTE,
    ),
    "table2": Preset(
        "Table 2: FFF-NER and the compared systems", _systems_by_datasets(_systems(_TABLE_2), _FIVE), note=_ROBERTA_NOTE
    ),
    "table3": Preset("Table 3: ablations", _systems_by_datasets(_TABLE_3_SYSTEMS, _TWO)),
    "table4": Preset(
        "Table 4: the masked formulation on a denoising backbone",
        tuple(
            _cell("conll2003", method, backbone, row=_METHODS[method], column=column)
            for method in ("tagger", "fff")
            for backbone, column in ((BERT, "BERT"), (_BART, "BART"))
        ),
        note="The paper names neither the data set nor BART's size. Its BERT column is CoNLL's; we use bart-base.",
    ),
    "table8": Preset("Table 8: generative systems", _systems_by_datasets(_TABLE_8_SYSTEMS, _FIVE), note=_ROBERTA_NOTE),
    "figure2": Preset(
        "Figure 2: the number of negative spans",
        tuple(
            replace(
                _cell(dataset, "fff", BERT, row=_DATASETS[dataset], column=str(alpha)),
                variant=f"alpha-{alpha}",
                settings={"recipe": "paper", "sample": {"alpha": alpha}},
            )
            for dataset in _TWO
            for alpha in range(1, 6)
        ),
        compare_within="row",
        x_label="α",
        note="The paper prints no numbers for this figure. Its points at α = 3 are those of its Table 2.",
    ),
    "figure3": Preset(
        "Figure 3: from five shots to full supervision, on CoNLL",
        tuple(
            _cell("conll2003", method, BERT, shots, row=_METHODS[method], column=str(shots))
            for method in ("fff", "tagger")
            for shots in _FIGURE3_SHOTS
        ),
        x_label="Shots",
        note="The paper prints no numbers for this figure. Its five-shot points are those of its Table 2, "
        "and its text gives FFF-NER's F1 with full supervision.",
    ),
}


class Published(NamedTuple):
    """`f1` is kept as printed, and is "N/A" where the paper found a system too far behind to report."""

    f1: str
    deviation: str | None = None

    @property
    def value(self) -> float | None:
        return None if self.f1 == "N/A" else float(self.f1)

    def __str__(self) -> str:
        return self.f1 if self.deviation is None else f"{self.f1} ± {self.deviation}"


# The last row of Table 1, by method.
TABLE_1_AVERAGES = {"tagger": Published("50.2"), "prototype": Published("48.8"), "fff": Published("61.15")}


def _parse(*tables: str) -> dict[tuple[str, str, str, ShotCount], Published]:
    figures: dict[tuple[str, str, str, ShotCount], Published] = {}
    for table in tables:
        datasets, *rows = (line.split() for line in table.strip().splitlines())
        for method, backbone, *cells in rows:
            for dataset, cell in zip(datasets, cells, strict=True):
                figures[dataset, method, backbone, 5] = Published(*cell.split("±"))
    return figures


_FIGURES = _parse(_TABLE_1, _TABLE_2, _TABLE_3, _TABLE_4, _TABLE_8)
_FIGURES["conll2003", "fff", "bert-base-uncased", "full"] = Published("92.06")  # From section 5.8.


def published(dataset: str, method: str, backbone: str, shots: ShotCount, variant: str) -> Published | None:
    """The paper's figure for a system, if it has one. Of the α sweep it has only α = 3."""
    if variant.startswith("alpha-") and variant != "alpha-3":
        return None
    return _FIGURES.get((dataset, method, backbone.partition("@")[0].rpartition("/")[2], shots))
