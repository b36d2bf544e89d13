"""Words to pieces (sub-words)."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from fffner.text.words import is_unspaced

# The model reads this much of one word, such as a URL or a hash. The word's offsets stay whole.
MAX_WORD_PIECES = 24
_MAX_WORD_CHARACTERS = 400


class Encoded(NamedTuple):
    """A run of words as pieces. Word `i` is `ids[bounds[i]:bounds[i + 1]]`, and is never empty."""

    ids: list[int]
    bounds: list[int]


class StoredTokenizer(NamedTuple):
    """All that `Pieces` reads of a transformers tokenizer, under the same names. `definition` is its JSON."""

    definition: str
    unk_token_id: int | None
    pad_token_id: int | None
    mask_token_id: int | None
    all_special_ids: list[int]


class Pieces:
    """Splits each word by itself, as if after a space, so that tokens and raw text give the same pieces."""

    def __init__(self, tokenizer: Any) -> None:
        """`tokenizer` is one of transformers, or a `StoredTokenizer`."""
        self.tokenizer = tokenizer
        stored = isinstance(tokenizer, StoredTokenizer)
        self.backend = Tokenizer.from_str(tokenizer.definition if stored else tokenizer.backend_tokenizer.to_str())
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = True
        self.unknown: int = next(id_ for id_ in (tokenizer.unk_token_id, tokenizer.pad_token_id, 0) if id_ is not None)
        self._special = set(tokenizer.all_special_ids) - {self.unknown}
        framed = self.backend.encode("a")
        first = framed.special_tokens_mask.index(0)
        last = len(framed.ids) - framed.special_tokens_mask[::-1].index(0)
        self.prefix: list[int] = framed.ids[:first]
        self.suffix: list[int] = framed.ids[last:]
        self.of_word = lru_cache(maxsize=20_000)(self._split)

    def __reduce__(self) -> tuple[type["Pieces"], tuple[Any]]:
        """The cache of words cannot be pickled, and all else follows from the tokenizer."""
        return Pieces, (self.tokenizer,)

    def size(self, word: str) -> int:
        return len(self.of_word(word))

    def encode(self, words: Iterable[str]) -> Encoded:
        split = [self.of_word(word) for word in words]
        return Encoded(list(chain.from_iterable(split)), [0, *accumulate(map(len, split))])

    def of_phrase(self, phrase: str) -> list[int]:
        return self.encode(phrase.split()).ids

    def frame(self, ids: Iterable[int]) -> list[int]:
        """Put the backbone's start and end pieces around `ids`."""
        return [*self.prefix, *ids, *self.suffix]

    def _split(self, word: str) -> tuple[int, ...]:
        word = word[:_MAX_WORD_CHARACTERS].encode("utf-8", "replace").decode()
        ids = self._ids(" " + word)
        if self._special.intersection(ids):  # a literal "<mask>" in the text stays text
            ids = [id_ for character in word for id_ in self._ids(character) if id_ not in self._special]
        if len(ids) > 1 and is_unspaced(word) and self.backend.id_to_token(ids[0]) in ("▁", "Ġ"):
            ids = ids[1:]
        return tuple(ids[:MAX_WORD_PIECES]) or (self.unknown,)

    def _ids(self, text: str) -> list[int]:
        return list(self.backend.encode(text, add_special_tokens=False).ids)
