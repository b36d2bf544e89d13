"""FFF-NER's settings. The defaults are the fast recipe."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from fffner.config.base import Settings
from fffner.config.method import SampleSettings
from fffner.methods.base import TABLE_5
from fffner.methods.probe.settings import EncoderSettings, WithEncoders


class ProposeSettings(EncoderSettings):
    # Which spans the heads train on and score: those that the probe ranks highest, or all, as in the paper.
    candidates: Literal["probe", "all"] = "probe"
    # The recipe freezes these, so the probe needs no copy of them.
    layers: tuple[PositiveInt, ...] = Field(default=(6, 8), min_length=1)


class SpanSampleSettings(SampleSettings):
    epochs: int = Field(default=5, ge=1)
    batch_size: int = Field(default=24, ge=1)
    # With the probe: the negative spans drawn for each entity.
    negatives: int = Field(default=4, ge=1)
    # Without the probe: alpha * (words + 10 * entities) negative spans are drawn for each sentence.
    alpha: float = Field(default=3, gt=0)


class SpanModelSettings(Settings):
    context: Literal["separate", "shared"] = "shared"
    max_span_words: PositiveInt | None = None
    # The probe's probability that makes a span a candidate. None derives it from the training data.
    cutoff: float | None = Field(default=None, gt=0, lt=1)
    # The probe's share in a candidate's logits; the heads have the rest. None derives it from the training data.
    probe_weight: float | None = Field(default=None, ge=0, le=1)
    threshold: float = Field(default=0.25, ge=0, le=1)


class FffSettings(WithEncoders):
    propose: ProposeSettings = ProposeSettings()
    sample: SpanSampleSettings = SpanSampleSettings()
    model: SpanModelSettings = SpanModelSettings()

    @property
    def uses_probe(self) -> bool:
        return self.propose.candidates == "probe"

    @property
    def has_old_probe(self) -> bool:
        """Of a saved model. One with today's probe names its second encoder, if only as "none"."""
        return self.uses_probe and self.propose.second is None


PROBE_SETTINGS = frozenset(
    [
        "propose.layers",
        "propose.second",
        "propose.second_layers",
        "sample.negatives",
        "model.cutoff",
        "model.probe_weight",
    ]
)


FAST_RECIPE = {"train": {"learning_rate": 1e-4, "freeze_layers": 8, "attention_dropout": False}}
PAPER_RECIPE = {
    "propose": {"candidates": "all"},
    "sample": {"epochs": 30, "batch_size": 32},
    "train": TABLE_5,
    "model": {"context": "separate", "threshold": 0.5},
}
RECIPES: dict[str, dict[str, Any]] = {"fast": FAST_RECIPE, "paper": PAPER_RECIPE}
