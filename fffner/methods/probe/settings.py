"""The probe's settings."""

from pydantic import Field, PositiveInt

from fffner.config.base import Settings
from fffner.config.method import MethodSettings

NO_SECOND = "none"


class EncoderSettings(Settings):
    """Layers are counted out of 12, and scaled to the encoder's depth."""

    layers: tuple[PositiveInt, ...] = Field(default=(6, 10), min_length=1)
    # A second encoder, or "none". By default it is RoBERTa beside the default backbone, and none beside a named one.
    second: str | None = Field(default=None, min_length=1)
    second_layers: tuple[PositiveInt, ...] = Field(default=(8, 11), min_length=1)


class ScoreSettings(Settings):
    threshold: float = Field(default=0.3, ge=0, le=1)


class ProbeSettings(MethodSettings):
    propose: EncoderSettings = EncoderSettings()
    model: ScoreSettings = ScoreSettings()

    def with_second(self, second: str) -> "ProbeSettings":
        return self.model_copy(update={"propose": self.propose.model_copy(update={"second": second})})
