"""The parts of Label Studio's requests and replies that the backend reads. All other keys are passed over."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

Id = Annotated[int, Field(ge=0, lt=2**63)]
# A project's id, a full stop, and the Unix time at which it was made.
ProjectName = Annotated[str, Field(pattern=r"^[0-9]{1,18}(\.[0-9]{1,18})?$", coerce_numbers_to_str=True)]
_MOST_TASKS = 100_000


def _as_list(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, dict) else value


class Numbered(BaseModel):
    id: Id


class Annotation(Numbered):
    task: Id | None = None
    result: Annotated[list[dict[str, Any]], BeforeValidator(_as_list)] = []
    # A skip.
    was_cancelled: bool = False
    updated_at: str | None = None


class Task(Numbered):
    data: dict[str, Any]


class ExportedTask(Task):
    annotations: list[Annotation]


class TaskToPredict(BaseModel):
    id: Id | None = None
    data: dict[str, Any]


class Dated(Numbered):
    created_at: datetime | None = None

    @property
    def created(self) -> int | None:
        return max(0, int(self.created_at.timestamp())) if self.created_at else None


class ProjectFacts(Dated):
    label_config: str | None = None
    # Skips are not among them.
    total_annotations_number: int | None = None


class Setup(BaseModel):
    """Its `hostname` and `access_token` are never read: any caller could choose them."""

    project: ProjectName
    label_config: str = Field(alias="schema")


class PredictionRequest(BaseModel):
    project: ProjectName
    label_config: str | None = None
    tasks: list[TaskToPredict] = Field(max_length=_MOST_TASKS)


class Event(BaseModel):
    """`annotation` and `task` are what was saved; `annotations` and `tasks` what was deleted or imported."""

    action: str
    project: ProjectFacts | None = None
    annotation: Annotated[list[Annotation], BeforeValidator(_as_list)] = []
    task: Annotated[list[Task], BeforeValidator(_as_list)] = []
    annotations: Annotated[list[Numbered], BeforeValidator(_as_list)] = []
    tasks: Annotated[list[Numbered], BeforeValidator(_as_list)] = []
