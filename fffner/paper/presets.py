"""A named preset for each table and figure of the FFF-NER paper: the runs it needs, and where each is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

ShotCount = int | Literal["full"]


@dataclass(frozen=True)
class Cell:
    """One system on one data set, to be run on every fold. `variant` names its `settings` in paths.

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
_BERT_CASED = "google-bert/bert-base-cased"
_BERT_LARGE = "google-bert/bert-large-uncased"
_BERT_LARGE_CASED = "google-bert/bert-large-cased"
_ROBERTA = "FacebookAI/roberta-base"
_BART = "facebook/bart-base"
_BART_LARGE = "facebook/bart-large"
_T5 = "google-t5/t5-base"


def _cell(dataset: str, method: str, backbone: str, shots: ShotCount = 5, *, row: str, column: str) -> Cell:
    """A cell of the paper's recipe, with any special settings from its Appendix C. Equal cells share their runs."""
    large = backbone in (_BERT_LARGE, _BERT_LARGE_CASED)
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


def _systems_by_datasets(systems: Sequence[tuple[str, str]], datasets: Sequence[str]) -> tuple[Cell, ...]:
    return tuple(
        _cell(dataset, *system, row=_name(*system), column=_DATASETS[dataset])
        for system in systems
        for dataset in datasets
    )


_TABLE1 = [("tagger", _ROBERTA), ("prototype", _ROBERTA), ("fff", BERT)]
_TABLE2 = [
    *(("tagger", backbone) for backbone in (_ROBERTA, BERT, _BERT_CASED, _BERT_LARGE, _BERT_LARGE_CASED)),
    ("prototype", _ROBERTA),
    ("template", _BART_LARGE),
    ("structshot", _BERT_LARGE_CASED),
    *(("entlm", backbone) for backbone in (_BERT_CASED, _BERT_LARGE_CASED)),
    *((method, backbone) for method in ("spanner", "fff") for backbone in (BERT, _BERT_LARGE)),
]
_TABLE3 = [(method, BERT) for method in ("tagger", "fff", "fff-not-mask", "fff-no-brackets", "fff-together")]
_TABLE8 = [
    *_TABLE1,
    ("fff", _BERT_LARGE),
    ("template", _BART_LARGE),
    *(("genre", backbone) for backbone in (_BART, _BART_LARGE)),
    *(("tanl", backbone) for backbone in (_BART, _BART_LARGE, _T5)),
]
_FIGURE3_SHOTS: tuple[ShotCount, ...] = (5, 10, 20, 50, 100, "full")
_BORROWED = "The paper takes its RoBERTa figures from Huang et al. (2021), who give no deviation."

PRESETS: Mapping[str, Preset] = {
    "table1": Preset(
        "Table 1: five shots on all ten data sets",
        tuple(
            _cell(dataset, *system, row=title, column=_name(*system))
            for dataset, title in _DATASETS.items()
            for system in _TABLE1
        ),
        compare_within="row",
        note=_BORROWED,
    ),
    "table2": Preset("Table 2: FFF-NER and the compared systems", _systems_by_datasets(_TABLE2, _FIVE), note=_BORROWED),
    "table3": Preset("Table 3: ablations", _systems_by_datasets(_TABLE3, _TWO)),
    "table4": Preset(
        "Table 4: the masked formulation on a denoising backbone",
        tuple(
            _cell("conll2003", method, backbone, row=_METHODS[method], column=column)
            for method in ("tagger", "fff")
            for backbone, column in ((BERT, "BERT"), (_BART, "BART"))
        ),
        note="The paper names neither the data set nor BART's size. Its BERT column is CoNLL's; we use bart-base.",
    ),
    "table8": Preset("Table 8: generative systems", _systems_by_datasets(_TABLE8, _FIVE), note=_BORROWED),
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
