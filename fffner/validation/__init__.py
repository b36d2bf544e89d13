"""Great Expectations suites for ingested data sets and for sampled training examples."""

from fffner.validation.examples import SentenceLike, validate_examples
from fffner.validation.ingested import validate_dataset

__all__ = ["SentenceLike", "validate_dataset", "validate_examples"]
