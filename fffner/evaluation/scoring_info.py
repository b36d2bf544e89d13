"""The JSON file that describes a folder of scored spans."""

from typing import ClassVar, Literal

from fffner.storage.documents import Document

SCORES_FILE = "scores.json"
ScoredSplit = Literal["test", "dev"]
ScoredSample = Literal["whole", "rotating"]


class ScoringInfo(Document):
    """`scores.json`: what was scored, on which hardware, and how long it took."""

    remedy: ClassVar[str] = "Score again."

    # The model's default threshold.
    threshold: float
    # Whether the spans are candidates, whose recall can be measured, rather than final predictions.
    proposes: bool
    split: ScoredSplit
    sample: ScoredSample
    seconds: float
    words: int
    # The method's tallies, such as its malformed outputs.
    counts: dict[str, int]
    hardware: str

    @property
    def part(self) -> str:
        """The sentences that were scored, in words: "whole test split" or "rotating dev sample"."""
        return f"whole {self.split} split" if self.sample == "whole" else f"{self.sample} {self.split} sample"
