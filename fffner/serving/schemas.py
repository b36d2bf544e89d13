"""The bodies of the prediction routes. OpenAPI's description is made from them."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_core import PydanticCustomError

from fffner.serving import limits

Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS, strict=True)]
Texts = Annotated[list[Text], Field(max_length=limits.TEXTS)]
Score = Annotated[float, Field(ge=0, le=1, strict=True)]

_TEXT, _TEXTS = TypeAdapter[str](Text), TypeAdapter[list[str]](Texts)


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    texts: Texts
    threshold: Score | dict[str, Score] | None = Field(
        None, description="The lowest score kept: one for all types, or one for each type named. Default: the model's."
    )
    nested: bool = Field(False, strict=True, description="Also keep entities that lie inside another.")

    @field_validator("threshold", mode="wrap")
    @classmethod
    def _one_message(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """A union's own errors name each of its branches, as if they were fields."""
        try:
            return validate(value)
        except ValidationError:
            message = "Input should be a number from 0 to 1, or an object with such a number for some types"
            raise PydanticCustomError("threshold", message) from None


class Entity(BaseModel):
    """Offsets count code points, and the end is exclusive."""

    start: int
    end: int
    label: str
    text: str
    score: float


class Record(BaseModel):
    text: str
    entities: list[Entity]


class PredictReply(BaseModel):
    records: list[Record]


class TokenClassificationParameters(BaseModel):
    """Other parameters, such as `aggregation_strategy`, have no effect: entities always come whole."""

    ignore_labels: list[str] | None = None


class TokenClassificationRequest(BaseModel):
    inputs: Text | Texts
    parameters: TokenClassificationParameters | None = None

    @field_validator("inputs", mode="wrap")
    @classmethod
    def _one_branch(cls, value: Any, _: ValidatorFunctionWrapHandler) -> str | list[str]:
        """The value's type picks the branch, so that an error speaks of that branch alone."""
        return _TEXTS.validate_python(value) if isinstance(value, list) else _TEXT.validate_python(value)


class EntityGroup(BaseModel):
    """An entity, under the names that Hugging Face's token classification gives its parts."""

    entity_group: str
    score: float
    word: str
    start: int
    end: int


class DoccanoRequest(BaseModel):
    text: Text


class DoccanoSpan(BaseModel):
    """Offsets count UTF-16 units, as doccano's editor does."""

    label: str
    start_offset: int
    end_offset: int


class ModelFacts(BaseModel):
    version: str = Field(description="A short hash, which changes with the model.")
    method: str
    thresholds: dict[str, float] = Field(description="Each type that the model finds, with the lowest score it keeps.")
