"""The shapes of the results of `evaluate`, `assess` and the score stage. Scores run from 0 to 100."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Literal, TypedDict, cast

from pydantic import BaseModel

from fffner.evaluation.curves import Calibration, Curve, Picked
from fffner.evaluation.leaks import RedactionShares
from fffner.evaluation.metrics import Confusion, MatchScores, Metrics
from fffner.records import Entity, Record
from fffner.storage.documents import Document
from fffner.text.sentences import OutOfReach, Reach

ASSESSMENT_FILE = "assessment.json"

SCORES_FILE = "scores.json"
ScoredSplit = Literal["test", "dev"]
ScoredSample = Literal["whole", "rotating"]


class Scores(TypedDict):
    """Exact-match scores from 0 to 100, and the numbers of gold, predicted and correct entities behind them."""

    precision: float
    recall: float
    f1: float
    gold: int
    predicted: int
    correct: int


class EvaluationResult(Scores):
    """What `Model.evaluate` returns, and `fffner evaluate --json` prints. It also has the keys of `Scores`.

    Attributes:
        f1_interval: The ends of F1's 95% bootstrap interval.
        untyped: The `precision`, `recall` and `f1` when labels are ignored.
        per_type: The scores of each type.
        candidate_recall: The share of gold entities that the model considered, for methods that propose spans.
        records: The number of gold records.
        confusions: How often (`count`) an `actual` type was given a `predicted` one. None stands for no entity.
        thresholds: The threshold of each type, at which all of the above was measured.
        trained_on: How many of the records the model was trained on, or None if that is not known.
        out_of_reach: The gold `entities` that the model cannot predict, their `share`, and their number by `causes`.
        redaction: The percentage of the gold entities' characters that `redact` would leave (`left`), the percentage of
            all other characters that it would remove (`removed`), and its `thresholds`.
        warnings: Reasons not to trust the scores.
        picked: With `pick_thresholds`, the new `thresholds` and the scores that they give.
        calibration: How well the model's scores agree with the share of entities that is correct.
        curves: Precision and recall at each threshold, for `all` types and `per_type`.
    """

    f1_interval: list[float]
    untyped: dict[str, float]
    per_type: dict[str, Scores]
    candidate_recall: float | None
    records: int
    confusions: list[dict[str, Any]]
    thresholds: dict[str, float]
    trained_on: int | None
    out_of_reach: OutOfReach
    redaction: dict[str, Any]
    warnings: list[str]
    picked: dict[str, Any] | None
    calibration: dict[str, Any]
    curves: dict[str, Any]


@dataclass(frozen=True)
class Evaluation:
    """`predicted`, `metrics` and `calibration` are at `thresholds`, whatever was picked."""

    gold: Sequence[Record]
    predicted: Sequence[Sequence[Entity]]
    metrics: Metrics
    thresholds: dict[str, float]
    curve: Curve
    type_curves: dict[str, Curve]
    calibration: Calibration
    picked: Picked | None
    # How many of the records the model was trained on. None if neither its annotations nor their hashes are at hand.
    trained_on: int | None
    warnings: list[str]
    redaction: RedactionShares
    # The gold entities that the model's splitting keeps it from predicting.
    reach: Reach = field(default_factory=Reach)

    def to_dict(self) -> EvaluationResult:
        per_type = {label: list(map(asdict, curve.points())) for label, curve in self.type_curves.items()}
        result = {
            **self.metrics.to_dict(),
            "thresholds": self.thresholds,
            "trained_on": self.trained_on,
            "out_of_reach": self.reach.to_dict(),
            "redaction": asdict(self.redaction),
            "warnings": self.warnings,
            "picked": self.picked and asdict(self.picked),
            "calibration": asdict(self.calibration),
            "curves": {"all": list(map(asdict, self.curve.points())), "per_type": per_type},
        }
        return cast(EvaluationResult, result)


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
