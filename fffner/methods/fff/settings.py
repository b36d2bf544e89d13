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
    cutoff: float = Field(
        default=0.02, gt=0, lt=1
    )  # fast recipe: the probe's probability that makes a span a candidate
    threshold: float = Field(default=0.25, ge=0, le=1)


class FffSettings(MethodSettings):
    propose: ProposeSettings = ProposeSettings()
    sample: SpanSampleSettings = SpanSampleSettings()
    model: SpanModelSettings = SpanModelSettings()


PAPER_RECIPE = {
    "sample": {"epochs": 30, "batch_size": 32},
    "train": TABLE_5,
    "model": {"context": "separate", "threshold": 0.5},
}
