"""Finds what will hurt in annotated records, before training."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

import regex

from fffner.records import Record
from fffner.text.words import split_words, words_of

_FEWEST_ENTITIES = 5
_WARNINGS_OF_A_KIND = 5
_LONGEST_QUOTE = 60

_SAMPLED_RECORDS = 1000
_SAMPLED_CHARACTERS = 2000
_UNKNOWN_PIECES = frozenset({"[UNK]", "<unk>", "<|unk|>"})
_MOST_UNKNOWN = 0.05
_SMALLEST_SCRIPT = 0.1
# The most pieces for each letter that is normal. Backbones that know an alphabet take 0.25 to 0.7, and those that spell
# it out 0.95 or more. Where a character is a syllable, one piece each is normal, and bytes take 1.25 or more.
_MOST_PIECES = {"latin": 0.8, "syllabic": 1.15, "other": 0.8}
_LETTER = regex.compile(
    r"(?P<latin>\p{Latin})|(?P<syllabic>[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Ethiopic}ー])|(?P<other>[\p{L}\p{M}])"
)
_MULTILINGUAL = (
    "Use a multilingual backbone, such as google-bert/bert-base-multilingual-cased or FacebookAI/xlm-roberta-base."
)

_Phrase = tuple[str, ...]


@dataclass(frozen=True)
class TypeCount:
    entities: int
    records: int


@dataclass(frozen=True)
class Findings:
    """`counts` has the commonest type first. Each warning names the first place where its problem occurs."""

    records: int
    counts: dict[str, TypeCount]
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def check(records: Sequence[Record], *, tokenizer: Any | None = None) -> Findings:
    """Count the types and look for problems. With a `tokenizers.Tokenizer`, also check that it covers the text."""
    entities = Counter(entity.label for record in records for entity in record.entities)
    holders: dict[str, list[Record]] = {label: [] for label in entities}
    for record in records:
        for label in {entity.label for entity in record.entities}:
            holders[label].append(record)
    counts = {label: TypeCount(count, len(holders[label])) for label, count in entities.most_common()}
    first = {label: own[0].where for label, own in holders.items()}

    warnings = []
    if not entities:
        where = records[0].where if records else "the input"
        warnings.append(f"There is no entity from {where} to the end, so there is nothing to learn. Label some first.")
    if tokenizer is not None:
        warnings += _coverage(records, tokenizer)
    two_types, unlabelled = _inconsistencies(records)
    for kind in (
        _rare_types(entities, first),
        _letter_case(first),
        two_types,
        unlabelled,
        _overlaps(records),
        _duplicates(records),
        _cut_words(records),
    ):
        warnings += _capped(kind)
    return Findings(len(records), counts, warnings)


def _capped(warnings: Iterable[str]) -> list[str]:
    found = list(warnings)
    shown = found[:_WARNINGS_OF_A_KIND]
    if hidden := len(found) - len(shown):
        shown[-1] += f" ({hidden:,} more of this kind.)"
    return shown


def _quote(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…")


def _rare_types(entities: Counter[str], first: dict[str, str]) -> Iterator[str]:
    for label, count in sorted(entities.items(), key=lambda item: item[1]):
        if count < _FEWEST_ENTITIES:
            yield (
                f"The type {_quote(label)} is rare, with {count} {'entity' if count == 1 else 'entities'} "
                f"(first in {first[label]}). Label at least {_FEWEST_ENTITIES}, or merge it into another type."
            )


def _letter_case(first: dict[str, str]) -> Iterator[str]:
    spellings: dict[str, str] = {}
    for label, where in first.items():
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            yield (
                f"The types {_quote(other)} ({first[other]}) and {_quote(label)} ({where}) differ only in letter case, "
                "and would be learned as two. Use one spelling."
            )


def _overlaps(records: Sequence[Record]) -> Iterator[str]:
    for record in records:
        furthest = None
        for entity in record.entities:
            if furthest is not None and entity.start < furthest.end:
                yield (
                    f"{_quote(furthest.text)} ({_quote(furthest.label)}) and {_quote(entity.text)} "
                    f"({_quote(entity.label)}) overlap in {record.where}. By default, predictions do not overlap."
                )
            if furthest is None or entity.end > furthest.end:
                furthest = entity


def _duplicates(records: Sequence[Record]) -> Iterator[str]:
    originals: dict[str, Record] = {}
    for record in records:
        if (original := originals.get(record.text)) is not None:
            advice = ". Remove one." if original.entities == record.entities else ", with other entities. Keep one."
            yield f"The text in {record.where} repeats that in {original.where}{advice}"
        elif record.text.strip():
            originals[record.text] = record


def _cut_words(records: Sequence[Record]) -> Iterator[str]:
    for record in (record for record in records if record.entities):
        words = split_words(record.text) if record.words is None else record.words
        inside = {offset: (start, end) for start, end in words for offset in range(start + 1, end)}
        for entity in record.entities:
            if word := inside.get(entity.start) or inside.get(entity.end):
                yield (
                    f"The entity {_quote(entity.text)} cuts the word {_quote(record.text[slice(*word)])} in "
                    f"{record.where}. Predictions start and end at the edges of words, so check its offsets."
                )


def _inconsistencies(records: Sequence[Record]) -> tuple[list[str], list[str]]:
    """Warnings for phrases with two types, and for phrases that also occur outside every entity. Case counts."""
    types: dict[str, dict[str, str]] = {}
    labelled: dict[_Phrase, tuple[str, str, str]] = {}
    stretches: list[tuple[_Phrase, Record]] = []
    for record in records:
        words = words_of(record)
        texts = [record.text[start:end] for start, end in words]
        word_at = {offset: index for index, word in enumerate(words) for offset in range(*word)}
        taken: set[int] = set()
        for entity in record.entities:
            own = sorted({word_at[offset] for offset in range(entity.start, entity.end) if offset in word_at})
            taken.update(own)
            types.setdefault(entity.text, {}).setdefault(entity.label, record.where)
            if own and len(entity.text) > 1:  # a single character recurs by chance
                labelled.setdefault(tuple(texts[index] for index in own), (entity.text, entity.label, record.where))
        for is_taken, indexes in groupby(range(len(words)), taken.__contains__):
            if not is_taken:
                stretches.append((tuple(texts[index] for index in indexes), record))

    root = _automaton(labelled)
    bare: dict[_Node, str] = {}
    for stretch, record in stretches:
        node = root
        for word in stretch:
            node = node.step(word) or root
            if node.match:
                bare.setdefault(node.match, record.where)

    two_types = [
        f"{_quote(text)} is labelled "
        + " and ".join(f"{_quote(label)} in {where}" for label, where in list(places.items())[:3])
        + ". Unless the context decides, use one type."
        for text, places in types.items()
        if len(places) > 1
    ]
    unlabelled = [
        f"{_quote(text)} is labelled {_quote(label)} in {where} and unlabelled in {elsewhere}. "
        "An entity left unlabelled teaches the model to miss it."
        for node, elsewhere in bare.items()
        for text, label, where in [labelled[node.phrase]]
    ]
    return two_types, unlabelled


@dataclass(eq=False)
class _Node:
    """A state of an Aho-Corasick automaton over words. `match` is the node of the longest phrase that ends here."""

    children: dict[str, "_Node"] = field(default_factory=dict)
    phrase: _Phrase = ()
    fallback: "_Node | None" = None
    match: "_Node | None" = None

    def step(self, word: str) -> "_Node | None":
        node: _Node | None = self
        while node and word not in node.children:
            node = node.fallback
        return node and node.children[word]


def _automaton(phrases: Iterable[_Phrase]) -> _Node:
    root = _Node()
    for phrase in phrases:
        node = root
        for word in phrase:
            node = node.children.setdefault(word, _Node())
        node.phrase = phrase
    queue = deque([root])
    while queue:
        node = queue.popleft()
        for word, child in node.children.items():
            child.fallback = (node.fallback and node.fallback.step(word)) or root
            child.match = child if child.phrase else child.fallback.match
            queue.append(child)
    return root


def _coverage(records: Sequence[Record], tokenizer: Any) -> Iterator[str]:
    """Judge an even sample by its letters, since digits and punctuation split finely in any backbone."""
    letters: Counter[str] = Counter()
    pieces: Counter[str] = Counter()
    first: dict[str, str] = {}
    for record in records[:: len(records) // _SAMPLED_RECORDS + 1]:
        own_letters, own_pieces = _count_pieces(record.text[:_SAMPLED_CHARACTERS], tokenizer)
        letters += own_letters
        pieces += own_pieces
        for script, count in own_letters.items():
            if script == "unknown" or own_pieces[script] > _MOST_PIECES[script] * count:
                first.setdefault(script, record.where)

    if letters["unknown"] > _MOST_UNKNOWN * letters.total():
        yield (
            f"The backbone's vocabulary does not cover the text: {letters['unknown'] / letters.total():.0%} of its "
            f"letters become the unknown piece (first in {first['unknown']}). {_MULTILINGUAL}"
        )
        return
    for script, most in _MOST_PIECES.items():
        if letters[script] >= _SMALLEST_SCRIPT * letters.total() and pieces[script] > most * letters[script]:
            yield (
                "The backbone's vocabulary does not cover the text: it breaks words into single characters or bytes, "
                f"{pieces[script] / letters[script]:.1f} pieces a letter (first in {first[script]}). {_MULTILINGUAL}"
            )
            return


def _count_pieces(text: str, tokenizer: Any) -> tuple[Counter[str], Counter[str]]:
    """The letters and the pieces of each kind of script, and of "unknown"."""
    scripts = {match.start(): str(match.lastgroup) for match in _LETTER.finditer(text)}
    encoding = tokenizer.encode(text, add_special_tokens=False)
    # A unigram tokenizer shows an unknown piece as its own text, which is then not in the vocabulary.
    find_id = getattr(tokenizer, "token_to_id", lambda piece: 0)
    covered: dict[int, str] = {}
    pieces: Counter[str] = Counter()
    for piece, (start, end) in zip(encoding.tokens, encoding.offsets, strict=True):
        if offsets := [offset for offset in range(start, end) if offset in scripts]:
            script = "unknown" if piece in _UNKNOWN_PIECES or find_id(piece) is None else scripts[offsets[0]]
            pieces[script] += 1
            covered.update(dict.fromkeys(offsets, script))
    return Counter(covered.values()), pieces
