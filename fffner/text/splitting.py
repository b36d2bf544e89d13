"""How a model splits text into words and sentences."""

from typing import Literal

from pydantic import BaseModel, Field

from fffner.text.affixes import USUAL_CUTS, Affix, CutKind


class Splitting(BaseModel, frozen=True, extra="forbid"):
    """A model's manifest records it. The defaults are what a model of format 1 does.

    It applies to raw text alone: a record of tokens is one sentence of those tokens.
    """

    # The version of the rules that say where a sentence ends.
    sentence_rules: Literal[1, 2] = 1
    # Shapes of short words that end no sentence: "Xxxx." for "Bldg.". See `Break.abbreviation_shape`.
    abbreviation_shapes: tuple[str, ...] = ()
    # A model of format 2 lists the words themselves, in lower case: "bldg.". They can be names, so training lists none.
    abbreviations: tuple[str, ...] = ()
    # Shapes of a sentence's end that end none in these texts. See `Break.shape`.
    false_breaks: tuple[str, ...] = ()
    # Where words are cut finer.
    cuts: tuple[CutKind, ...] = ()
    affixes: tuple[Affix, ...] = ()
    # The line breaks that the model reads as a word. "unwrapped" leaves out those that only wrap prose.
    line_breaks: Literal["none", "unwrapped", "all"] = "none"
    # Whether an entity may hold such a line break.
    entities_cross_lines: bool = True
    # A sentence that is far longer than this many words is read in windows of this length.
    window_words: int | None = Field(default=None, ge=3)


# For text that no model has a say in, and the start from which a model's splitting is learned.
UNTRAINED = Splitting(sentence_rules=2, cuts=USUAL_CUTS, line_breaks="unwrapped")
