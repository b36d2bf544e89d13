"""FFF-NER's settings. The defaults are the fast recipe."""

from typing import Literal

from pydantic import Field, PositiveInt

from fffner.config.base import Settings
from fffner.config.method import MethodSettings, SampleSettings
from fffner.methods.base import TABLE_5


class ProposeSettings(Settings):
    # The frozen layers that the probe reads, counted out of 12 and scaled to the backbone's depth.
    layers: tuple[PositiveInt, ...] = Field(default=(3, 6), min_length=1)


class SpanSampleSettings(SampleSettings):
    batch_size: int = Field(default=24, ge=1)
    negatives: int = Field(default=4, ge=1)  # fast recipe: for each entity
    alpha: float = Field(default=3, gt=0)  # paper recipe: alpha * (words + 10 * entities) negatives for each sentence


class SpanModelSettings(Settings):
    context: Literal["separate", "shared"] = "shared"
    max_span_words: PositiveInt | None = None
    # Fast recipe: the probe's probability that makes a span a candidate. None derives it from the training data.
    cutoff: float | None = Field(default=None, gt=0, lt=1)
    # Fast recipe: the probe's share in a candidate's logits. The scorer has the rest. None derives it likewise.
    probe_weight: float | None = Field(default=None, ge=0, le=1)
    threshold: float = Field(default=0.25, ge=0, le=1)


class FffSettings(MethodSettings):
    propose: ProposeSettings = ProposeSettings()
    sample: SpanSampleSettings = SpanSampleSettings()
    model: SpanModelSettings = SpanModelSettings()


FAST_RECIPE = {"train": {"freeze_layers": 6, "attention_dropout": False}}
PAPER_RECIPE = {
    "sample": {"epochs": 30, "batch_size": 32},
    "train": TABLE_5,
    "model": {"context": "separate", "threshold": 0.5},
}
