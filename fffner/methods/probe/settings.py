"""The probe's settings."""

from typing import Self

from pydantic import Field, PositiveInt

from fffner.config.base import Settings
from fffner.config.languages import ENCODERS
from fffner.config.method import LanguageSettings, MethodSettings

NO_SECOND = "none"


class EncoderSettings(LanguageSettings):
    """Layers are counted out of 12, and scaled to the encoder's depth."""

    layers: tuple[PositiveInt, ...] = Field(default=(6, 10), min_length=1)
    # A second encoder, or "none". The default is the language's, or none beside a backbone that is named.
    second: str | None = Field(default=None, min_length=1)
    second_layers: tuple[PositiveInt, ...] = Field(default=(8, 11), min_length=1)

    @property
    def default_second(self) -> str:
        return ENCODERS[self.language].second

    @property
    def lacks_second(self) -> str:
        """What the card says if the default could not be had."""
        return f"No second encoder: the default, {self.default_second}, could not be loaded."


class ScoreSettings(Settings):
    threshold: float = Field(default=0.3, ge=0, le=1)


class WithEncoders(MethodSettings):
    """The settings of a method that has the probe in it."""

    propose: EncoderSettings = EncoderSettings()

    def with_second(self, second: str) -> Self:
        return self.model_copy(update={"propose": self.propose.model_copy(update={"second": second})})


class ProbeSettings(WithEncoders):
    model: ScoreSettings = ScoreSettings()
