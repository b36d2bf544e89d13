"""The shape of an assessment: what `fffner assess --json` prints. Scores run from 0 to 100."""

from typing import Literal

from pydantic import BaseModel

from fffner.evaluation.metrics import Confusion, MatchScores
from fffner.records import Entity
from fffner.storage.documents import Document

ASSESSMENT_FILE = "assessment.json"


class Estimate(BaseModel):
    """Cross-validated scores. With `too_few`, the 95% interval is so wide that they say next to nothing."""

    precision: float
    recall: float
    f1: float
    f1_interval: tuple[float, float]
    gold: int
    predicted: int
    correct: int
    too_few: bool
    # An extrapolation of the learning curve. None where there are too few to tell.
    f1_with_twice_the_annotations: float | None


class CurvePoint(BaseModel):
    """The cross-validated F1 of models that each learned from `records` records, on average."""

    records: float
    f1: float


class Suspect(BaseModel):
    """An annotation that a model which never saw it disputes. `record` counts from 1, and `score` runs from 0 to 1.

    `start`, `end` and `label` are the annotation's. A missed entity has no label, and the range that is suggested.
    """

    kind: Literal["missed entity", "wrong type", "wrong edges"]
    record: int
    start: int
    end: int
    text: str
    label: str | None
    suggested: str
    suggested_start: int
    suggested_end: int
    score: float

    def suggestion(self, text: str) -> Entity:
        """What the model would put in its place. `text` is the record's."""
        start, end = self.suggested_start, self.suggested_end
        return Entity(start, end, self.suggested, text[start:end], self.score)

    def describe(self, text: str) -> str:
        """The doubt as one sentence. `text` is the record's."""
        annotated, suggested = (" ".join(words.split()) for words in (self.text, self.suggestion(text).text))
        if self.kind == "wrong edges":
            return f'"{annotated}" ({self.label}) may be "{suggested}" ({self.suggested}).'
        return f'"{annotated}" may be {self.suggested}, and is {self.label or "not annotated"}.'


class Assessment(Estimate, Document):
    """`documents` counts the groups of records that stayed together, and `summary` holds the findings as sentences."""

    method: str
    records: int
    documents: int
    folds: int
    untyped: MatchScores
    per_type: dict[str, Estimate]
    confusions: list[Confusion]
    learning_curve: list[CurvePoint]
    summary: list[str]
    suspects: list[Suspect]
