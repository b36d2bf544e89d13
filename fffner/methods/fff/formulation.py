"""How a span and its sentence become the backbone's input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fffner.backbones.pieces import Encoded, Pieces
from fffner.backbones.rows import Row
from fffner.errors import ModelError
from fffner.records import Range

# The text's square brackets would look like the markers, so the backbone reads them as round ones.
_ROUND = str.maketrans("[]", "()")
# How many pieces a copy of the context keeps beyond the last one that a span sees.
_MARGIN = 2


class Markers(NamedTuple):
    """The words written before and after a span. `<...>` marks where a head reads; `<>` is the mask piece."""

    left: str
    right: str


# By the name of the method.
MARKERS = {
    "fff": Markers("[ <> ] [", "] [ <> ]"),
    "fff-not-mask": Markers("[ <span> ] [", "] [ <type> ]"),
    "fff-no-brackets": Markers("<>", "<>"),
    "fff-together": Markers("[", "] [ <> ]"),
}


class Formulation:
    """Builds the backbone's rows. A row reads two vectors for each span: for the is-entity head, then the type head.

    If the markers have one place to read, both vectors come from it.
    """

    def __init__(self, pieces: Pieces, markers: Markers) -> None:
        self.pieces = pieces
        self.left, left_reads = self._compile(markers.left)
        self.right, right_reads = self._compile(markers.right)
        self.extra = len(self.left) + len(self.right)
        self._left_read = left_reads[0] if left_reads else None
        self._right_read = right_reads[0]

    def encode(self, words: Sequence[str]) -> Encoded:
        """The sentence's pieces between the backbone's start and end pieces, and each word's bounds among them."""
        ids, bounds = self.pieces.encode(word.translate(_ROUND) for word in words)
        return Encoded(self.pieces.frame(ids), [bound + len(self.pieces.prefix) for bound in bounds])

    def separate(self, sentence: Encoded, span: Range) -> Row:
        """The paper's input: the whole sentence, with the markers around one span."""
        ids, start, end = sentence.ids, sentence.bounds[span[0]], sentence.bounds[span[1]]
        return Row(
            [*ids[:start], *self.left, *ids[start:end], *self.right, *ids[end:]], self._reads(start, end - start)
        )

    def shared(self, sentence: Encoded, spans: Sequence[Range]) -> Row:
        """Several spans in one row, which computes their context once.

        The row holds the sentence twice, the second copy with its positions moved on by the markers' length, and then
        each span with its markers. A span sees itself, what is left of it in the first copy, and what is right of it in
        the second. So it sees the pieces and positions of `separate`; only the context does not see the markers.
        Each copy leaves out the far end that no span looks at.
        """
        length = len(sentence.ids)
        ranges = [(sentence.bounds[start], sentence.bounds[end]) for start, end in spans]
        first_copy = sorted({*range(min(length, max(start for start, _ in ranges) + _MARGIN)), length - 1})
        second_copy = sorted({0, *range(max(0, min(end for _, end in ranges) - _MARGIN), length)})
        ids = [sentence.ids[index] for index in first_copy + second_copy]
        positions = [*first_copy, *(index + self.extra for index in second_copy)]
        middle, context = len(first_copy), len(ids)
        total = context + sum(self.extra + end - start for start, end in ranges)
        mask = np.zeros((total, total), dtype=bool)
        mask[:middle, :middle] = mask[middle:context, middle:context] = True
        reads: list[int] = []
        for start, end in ranges:
            first = len(ids)
            ids += [*self.left, *sentence.ids[start:end], *self.right]
            positions += range(start, end + self.extra)
            reads += self._reads(first, end - start)
            sees = mask[first : len(ids)]  # [the span's pieces, the row's pieces]
            sees[:, first : len(ids)] = sees[:, :start] = sees[:, context - length + end : context] = True
        return Row(ids, reads, positions, mask)

    def _reads(self, first: int, span_pieces: int) -> tuple[int, int]:
        which_type = first + len(self.left) + span_pieces + self._right_read
        return which_type if self._left_read is None else first + self._left_read, which_type

    def _compile(self, markers: str) -> tuple[list[int], list[int]]:
        """The markers' pieces, and the indices of those that a head reads."""
        ids: list[int] = []
        reads: list[int] = []
        for word in markers.split():
            if word.startswith("<"):
                reads.append(len(ids))
            if word != "<>":
                ids += self.pieces.of_word(word.strip("<>"))
            elif (mask := self.pieces.tokenizer.mask_token_id) is not None:
                ids.append(mask)
            else:
                raise ModelError("FFF-NER needs a backbone with a mask piece, such as BERT or RoBERTa.")
        return ids, reads
