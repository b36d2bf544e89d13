"""How a model splits text into words and sentences."""

from pydantic import BaseModel


class Splitting(BaseModel, frozen=True):
    """A model's manifest records it. The defaults are what a model of format 1 does."""
