"""The probe as a method: its settings, and how it chooses its encoders."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, PositiveInt

from fffner.config.base import Settings
from fffner.config.languages import ENCODERS
from fffner.config.method import LanguageSettings, MethodSettings
from fffner.methods.base import Method, MethodContext, Workload
from fffner.methods.probe.scoring import ProbeScorer
from fffner.storage.manifest import SECOND_FOLDERS

NO_SECOND = "none"

_Name = Annotated[str, Field(min_length=1)]
_Names = Annotated[tuple[_Name, ...], Field(min_length=1, max_length=len(SECOND_FOLDERS))]
Layers = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]


class EncoderSettings(LanguageSettings):
    """Layers are counted out of 12, and scaled to the encoder's depth. None stands for those that suit the encoder."""

    layers: Layers | None = None
    # One or more encoders beside the backbone, or "none". The defaults are the language's, or none if one is named.
    second: _Name | _Names | None = None
    second_layers: Layers | None = None
    # Whether the defaults include an encoder that has learned the entities of another corpus.
    outside_labels: bool = True

    @property
    def second_names(self) -> list[str]:
        names = [self.second] if isinstance(self.second, str) else self.second or ()
        return [name for name in names if name != NO_SECOND]


class ScoreSettings(Settings):
    # None derives it from the training data.
    threshold: float | None = Field(default=None, ge=0, le=1)


class WithEncoders(MethodSettings):
    """The settings of a method that has the probe in it."""

    propose: EncoderSettings = EncoderSettings()

    def with_values(self, section: str, **values: Any) -> Self:
        return self.model_copy(update={section: getattr(self, section).model_copy(update=values)})

    def with_second(self, names: Sequence[str]) -> Self:
        return self.with_values("propose", second=tuple(names) if len(names) > 1 else [*names, NO_SECOND][0])


class ProbeSettings(WithEncoders):
    model: ScoreSettings = ScoreSettings()


E = TypeVar("E", bound=WithEncoders)


class WithProbe(Method[E]):
    """The base of the methods that have the probe in them."""

    @abstractmethod
    def default_encoders(self, propose: EncoderSettings) -> list[str]:
        """The backbone, and then the encoders beside it."""

    def own_backbone(self, settings: E) -> str:
        return self.default_encoders(settings.propose)[0]

    def own_encoders(self, settings: E) -> list[str]:
        backbone, *others = self.default_encoders(settings.propose)
        others = settings.propose.second_names if settings.propose.second else others
        return [backbone, *others] if self.reads_unlabelled(settings) else [backbone]

    def for_named_backbone(self, settings: E) -> E:
        return settings.with_second(settings.propose.second_names)

    def why_unused(self, key: str, settings: E, context: MethodContext[E] | None) -> str | None:
        propose = (context.settings if context else settings).propose
        if key == "propose.second_layers" and propose.second == NO_SECOND:
            return "there is no second encoder; propose.second names one"
        if key == "propose.outside_labels" and propose.outside_labels and propose.second:
            return "it picks the default encoders, and others are named"
        return super().why_unused(key, settings, context)

    def reads_unlabelled(self, settings: E) -> bool:
        return True


class Probe(WithProbe[ProbeSettings]):
    settings_class = ProbeSettings
    scorer_class = ProbeScorer

    def default_encoders(self, propose: EncoderSettings) -> list[str]:
        return ENCODERS[propose.language].of_probe(propose.outside_labels)

    def network(self, context: MethodContext[ProbeSettings]) -> Any:
        from fffner.methods.probe.network import ProbeNetwork  # needs torch

        return ProbeNetwork(context)

    def why_unused(self, key: str, settings: ProbeSettings, context: MethodContext[ProbeSettings] | None) -> str | None:
        if key.startswith(("sample.", "train.")) and key != "train.min_f1":
            return "the probe is fitted in one step, and fine-tunes nothing"
        return super().why_unused(key, settings, context)

    def epoch_count(self, settings: ProbeSettings) -> int:
        return 0

    def workload(
        self, settings: ProbeSettings, train: Sequence[tuple[int, int]], test: Sequence[int], types: int
    ) -> Workload:
        passes = len(self.own_encoders(settings))
        return Workload(0, passes * (sum(words for words, _ in train) + sum(test)))
