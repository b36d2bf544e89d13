"""The scores that the ledger keeps for a version."""

from pydantic import BaseModel


class VersionScores(BaseModel):
    precision: float
    recall: float
    f1: float
    per_type: dict[str, float]  # F1


class Comparison(BaseModel):
    """A new model and its rival, the version that was current, on the same held-out records."""

    records: int
    entities: int
    new: VersionScores | None = None
    rival: str | None = None
    current: VersionScores | None = None
