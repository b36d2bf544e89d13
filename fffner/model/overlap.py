"""Recognises a model's training text and documents by salted hashes, which a Bloom filter holds.

Whoever has the hashes can test a guess. So only whole records, sentences and lines are hashed, and no short ones:
overlapping runs of words would let a text be guessed word by word.
"""

import hashlib
import heapq
import math
import re
import struct
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fffner.records import Record
from fffner.storage.hashes import hash_value
from fffner.storage.manifest import TrainingHashes
from fffner.text.identity import document_id, text_key
from fffner.text.sentences import Splitting, prediction_sentences
from fffner.text.words import is_unspaced, split_words

MOST_HASHES = 20_000
_FEWEST_WORDS = 3
# The bits that each kind of key sets. Half of all bits are set, so a wrong guess passes once in 2 ** bits times.
# Names and ids can be listed and tried, so they get few bits: of wrong names, one in 16 passes.
_BITS = {"record": 32, "part": 32, "document": 16, "name": 4}
# An id such as "7" or "doc_0042", which unrelated files have too.
_COUNTER = re.compile(r"\D*\d{1,5}\D*|.{,2}")
_FALSE_ALARM = 0.001

_Key = tuple[str, ...]


def hash_training(records: Iterable[Record], splitting: Splitting, *, stored: bool = True) -> TrainingHashes:
    """Hashes that are not `stored` leave nothing out, however short or many the texts are."""
    keys: set[_Key] = set()
    names: set[tuple[str, str]] = set()
    complete = True
    for record in records:
        texts = [("record", record.text)]
        texts += (("part", part) for cut in _cuts(record.text, splitting) if len(cut) > 1 for part in cut)
        safe = [(kind, text) for kind, text in texts if not _is_short(text) or (kind == "record" and not stored)]
        keys.update((kind, _key(text)) for kind, text in safe if text.strip())
        complete &= texts[0] in safe or not record.text.strip()
        if (document := document_id(record)) and not _COUNTER.fullmatch(document):
            keys.add(("document", document))
        names.update(_names(record))
    documents_with = Counter(name for _, name in names)
    keys.update(("name", document, name) for document, name in names if documents_with[name] == 1)
    salt = hash_value(sorted(keys))[:32]
    if stored and len(keys) > MOST_HASHES:
        keys, complete = set(heapq.nsmallest(MOST_HASHES, keys, hash_value)), False
    bits = bytearray(max(8, math.ceil(sum(_BITS[key[0]] for key in keys) / math.log(2) / 8)))
    for key in keys:
        for byte, mask in _positions(key, salt, len(bits)):
            bits[byte] |= mask
    return TrainingHashes(salt=salt, bits=b64encode(bits).decode(), complete=complete)


class TrainingText:
    """`text in it` tells whether the text is a training record, or a sentence or a line of one, spacing aside."""

    def __init__(self, hashes: Sequence[TrainingHashes], splitting: Splitting, records: Sequence[Record] = ()) -> None:
        """The training `records`, if they are at hand, make up for what the stored hashes lack."""
        self.complete = bool(records) or all(entry.complete for entry in hashes)
        hashes = [*hashes, hash_training(records, splitting, stored=False)] if records else hashes
        self._filters = [(entry.salt, b64decode(entry.bits)) for entry in hashes]
        self._splitting = splitting

    def __contains__(self, text: str) -> bool:
        return bool(self._filters) and (self._has("record", key := _key(text)) or self._has("part", key))

    def overlaps(self, text: str) -> bool:
        """Whether the text holds a training record, or most of it lies in training records.

        One shared sentence of two longer texts does not count, since it may be a stock phrase.
        """
        return text in self or any(
            any(self._has("record", _key(part)) and not _is_short(part) for part in cut)
            or 2 * sum(len(part) for part in cut if part in self) > sum(map(len, cut))
            for cut in _cuts(text, self._splitting)
        )

    def shared_document(self, records: Sequence[Record]) -> Record | None:
        """A record that names a training document, if more do than chance explains.

        An id that is a mere counter counts only if the document's entities are those of the training document too.
        """
        first = {document: record for record in reversed(records) if (document := document_id(record))}
        named = [("document", document) for document in first if not _COUNTER.fullmatch(document)]
        names = sorted({("name", *pair) for record in records for pair in _names(record)})
        found = self._beyond_chance(named) or self._beyond_chance(names, 1 / max(1, len({key[1] for key in names})))
        return first[Counter(key[1] for key in found).most_common(1)[0][0]] if found else None

    def _beyond_chance(self, keys: Sequence[_Key], coincidence: float = 0) -> list[_Key]:
        """The keys that are known, or none if they could all be false matches."""
        from scipy.special import bdtrc  # fffner-runtime has no scipy

        if not (found := [key for key in keys if self._has(*key)]):
            return []
        shares = (int.from_bytes(bits).bit_count() / len(bits) / 8 for _, bits in self._filters)
        chance = min(1, coincidence + sum(share ** _BITS[found[0][0]] for share in shares))
        return found if bdtrc(len(found) - 1, len(keys), chance) < _FALSE_ALARM else []

    def _has(self, *key: str) -> bool:
        return any(
            all(bits[byte] & mask for byte, mask in _positions(key, salt, len(bits))) for salt, bits in self._filters
        )


def _positions(key: _Key, salt: str, size: int) -> Iterator[tuple[int, int]]:
    """The byte and the mask of each of a key's bits, in a filter of `size` bytes."""
    digest = hashlib.shake_128("\n".join([salt, *key]).encode(errors="replace")).digest(4 * _BITS[key[0]])
    return ((number // 8 % size, 1 << number % 8) for (number,) in struct.iter_unpack("<I", digest))


def _key(text: str) -> str:
    """A sentence often gains or loses its stop when it is cut from a document."""
    return text_key(text.rstrip().rstrip(".!?。") or text)


def _cuts(text: str, splitting: Splitting) -> tuple[list[str], list[str]]:
    """The text's sentences, and the lines of those."""
    unwindowed = splitting.model_copy(update={"line_breaks": "none", "window_words": None})
    found = prediction_sentences(Record(text), lambda _: 0, 1, unwindowed)
    sentences = [text[sentence.ranges[0][0] : sentence.ranges[-1][1]] for sentence in found]
    return sentences, [line for sentence in sentences for line in sentence.splitlines()]


def _is_short(text: str) -> bool:
    """In a script without spaces, two characters count as a word."""
    words = [text[start:end] for start, end in split_words(text) if text[start].isalnum()]
    return sum(0.5 if is_unspaced(word) else 1 for word in words) < _FEWEST_WORDS


def _names(record: Record) -> set[tuple[str, str]]:
    """The record's entities, each with its document, if the document's id is a counter."""
    document = document_id(record)
    if document is None or not _COUNTER.fullmatch(document):
        return set()
    return {(document, text_key(entity.text)) for entity in record.entities}
