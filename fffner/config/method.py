"""The settings that every method has, in one section for each stage that reads them.

A method subclasses the sections that it extends. A field's default is the fast recipe's value.
"""

from typing import Literal

from pydantic import Field

from fffner.config.base import Settings

Recipe = Literal["fast", "paper"]


class LanguageSettings(Settings):
    # Selects the default backbone. If the user gives no language, training detects it from the text.
    language: Literal["english", "multilingual"] = "english"
    # Whether training labels a name's later mentions, in documents where only the first one is annotated.
    label_repeats: bool = True


class SampleSettings(Settings):
    epochs: int = Field(default=10, ge=1)
    batch_size: int = Field(default=16, ge=1)


class TrainSettings(Settings):
    learning_rate: float = Field(default=5e-5, gt=0)
    weight_decay: float = Field(default=0.01, ge=0)
    warmup: float = Field(default=0.1, ge=0, lt=1)
    schedule: Literal["linear", "cosine"] = "linear"
    clip_norm: float = Field(default=1.0, ge=0)
    freeze_embeddings: bool = True
    # How many of the lowest layers are frozen, counted out of 12 and scaled to the backbone's depth.
    freeze_layers: int = Field(default=0, ge=0, lt=12)
    attention_dropout: bool = True
    min_f1: float = Field(default=5.0, ge=0, le=100)


class MethodSettings(Settings):
    # The named set of defaults that the other settings started from. Only `Method.parse_settings` reads it.
    recipe: Recipe = "fast"
    propose: LanguageSettings = LanguageSettings()
    sample: SampleSettings = SampleSettings()
    train: TrainSettings = TrainSettings()
    model: Settings = Settings()
