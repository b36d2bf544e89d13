"""Whether a backbone's vocabulary covers the text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import regex

from fffner.config.languages import ENCODERS, known_language, language_of
from fffner.errors import ModelError
from fffner.formats import Notes
from fffner.records import Record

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
_MULTILINGUAL = "Name a backbone that was made for the text's language, or use --language multilingual."


def tokenizer_to_check(backbone: str | None, language: str | None, records: Sequence[Record], notes: Notes) -> Any:
    """The backbone's tokenizer. If none is named and the language's cannot be downloaded, None with a warning."""
    from fffner.backbones.loading import load_tokenizer  # transformers is slow to import
    from fffner.backbones.pieces import Pieces

    default = ENCODERS[known_language(language) if language else language_of(records)].backbone
    try:
        return Pieces(load_tokenizer(backbone or default)).backend
    except ModelError:
        if backbone:
            raise
        notes.warn(f"The vocabulary was not checked: {default} could not be downloaded.")
        return None


def coverage_warnings(records: Sequence[Record], tokenizer: Any) -> Iterator[str]:
    """Check an evenly spaced sample of records. Only letters count: any backbone splits digits and signs finely."""
    letters: Counter[str] = Counter()
    pieces: Counter[str] = Counter()
    first: dict[str, str] = {}
    for record in records[:: len(records) // _SAMPLED_RECORDS + 1]:
        record_letters, record_pieces = _count_pieces(record.text[:_SAMPLED_CHARACTERS], tokenizer)
        letters += record_letters
        pieces += record_pieces
        for script, count in record_letters.items():
            if script == "unknown" or record_pieces[script] > _MOST_PIECES[script] * count:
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
