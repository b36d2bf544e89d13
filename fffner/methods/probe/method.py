"""The probe as a method: its settings, and how it chooses its encoders."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar

from pydantic import Field, PositiveInt

from fffner.config.base import Settings
from fffner.config.languages import ENCODERS
from fffner.config.method import LanguageSettings, MethodSettings
from fffner.methods.base import Method, MethodContext, Workload
from fffner.methods.probe.scoring import ProbeScorer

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


class ScoreSettings(Settings):
    threshold: float = Field(default=0.3, ge=0, le=1)


class WithEncoders(MethodSettings):
    """The settings of a method that has the probe in it."""

    propose: EncoderSettings = EncoderSettings()

    def with_second(self, second: str) -> Self:
        return self.model_copy(update={"propose": self.propose.model_copy(update={"second": second})})


class ProbeSettings(WithEncoders):
    model: ScoreSettings = ScoreSettings()


E = TypeVar("E", bound=WithEncoders)


class WithProbe(Method[E]):
    """The base of the methods that have the probe in them."""

    def own_backbone(self, settings: E) -> str:
        return ENCODERS[settings.propose.language].backbone

    def own_encoders(self, settings: E) -> list[str]:
        second = settings.propose.second or settings.propose.default_second
        has_second = second != NO_SECOND and self.reads_unlabelled(settings)
        return [self.own_backbone(settings), *([second] if has_second else [])]

    def for_named_backbone(self, settings: E) -> E:
        return settings.with_second(settings.propose.second or NO_SECOND)

    def why_unused(self, key: str, settings: E, context: MethodContext[E] | None) -> str | None:
        if key == "propose.second_layers" and (context.settings if context else settings).propose.second == NO_SECOND:
            return "there is no second encoder; propose.second names one"
        return super().why_unused(key, settings, context)

    def reads_unlabelled(self, settings: E) -> bool:
        return True


class Probe(WithProbe[ProbeSettings]):
    settings_class = ProbeSettings
    scorer_class = ProbeScorer

    def network(self, context: MethodContext[ProbeSettings]) -> Any:
        from fffner.methods.probe.network import ProbeNetwork  # needs torch

        return ProbeNetwork(context)

    def why_unused(self, key: str, settings: ProbeSettings, context: MethodContext[ProbeSettings] | None) -> str | None:
        if key.startswith(("sample.", "train.")) and key != "train.min_f1":
            return "the probe is fitted in one step, and fine-tunes nothing"
        return super().why_unused(key, settings, context)

    def epoch_count(self, settings: ProbeSettings) -> int:
        return 0

    def workload(self, settings: ProbeSettings, train: Sequence[tuple[int, int]], test: Sequence[int]) -> Workload:
        passes = 1 if settings.propose.second == NO_SECOND else 2
        return Workload(0, passes * (sum(words for words, _ in train) + sum(test)))
