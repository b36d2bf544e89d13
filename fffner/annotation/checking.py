"""`fffner.check`: counts the annotations, and finds what would hurt training."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from os import PathLike
from typing import Any

import regex

from fffner.annotation.findings import (
    LONGEST_QUOTE,
    READING,
    CheckResult,
    Finding,
    Findings,
    Location,
    TypeCount,
    find_repeats,
    first_mentions,
    quote,
    two_types,
    unlabelled,
)
from fffner.config.languages import ENCODERS, known_language, language_of
from fffner.errors import ModelError
from fffner.formats import Notes, ReadOptions
from fffner.model.inputs import Annotations, annotated_records
from fffner.records import Entity, Range, Record
from fffner.text.learning import learn_splitting
from fffner.text.sentences import Obstacle, Reach, out_of_reach, prediction_sentences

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

# Most methods read this many pieces at once. With no model at hand, each word counts as one.
_WINDOW = 256
_PROBLEMS: dict[Obstacle, str] = {
    "sentence": "crosses what is taken for a sentence's end",
    "line": "crosses a line break or a tab",
    "window": "is too long for the overlap of two windows",
}

_FEWEST_ENTITIES = 5


def tokenizer_to_check(backbone: str | None, language: str | None, records: Sequence[Record], notes: Notes) -> Any:
    """The backbone's tokenizer. If none is named and the language's cannot be downloaded, None with a warning."""
    from fffner.encoders.loading import load_tokenizer  # transformers is slow to import
    from fffner.encoders.pieces import Pieces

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


def unreachable(records: Sequence[Record]) -> tuple[Reach, list[Finding]]:
    """Their number, and a finding for each: those that cut a word first."""
    splitting = learn_splitting(records)
    obstacles: Counter[Obstacle] = Counter()
    findings = []
    for number, record in enumerate(records, 1):
        sentences = list(prediction_sentences(record, lambda _: 1, _WINDOW, splitting)) if record.entities else []
        lost = list(out_of_reach(record, sentences))
        words = sorted({word for sentence in sentences for word in sentence.ranges}) if lost else []
        for entity, obstacle in lost:
            obstacles[obstacle] += 1
            here = Location.of(number, record, entity)
            if obstacle == "word":
                kind, message = "cut_word", _cut_word(record, entity, words, here.where)
            else:
                kind = "out_of_reach"
                message = (
                    f"The entity {quote(entity.text)} in {here.where} {_PROBLEMS[obstacle]}, so it cannot be "
                    "predicted. Label it in parts, or label more like it."
                )
            findings.append(Finding(kind, message, here))
    entities = sum(len(record.entities) for record in records)
    return Reach(entities, obstacles), sorted(findings, key=lambda finding: finding.kind)


def _cut_word(record: Record, entity: Entity, words: Sequence[Range], where: str) -> str:
    problem = "starts or ends outside any word"
    if word := _word_around(words, entity.start) or _word_around(words, entity.end):
        start, end = word
        problem = f"cuts the word {quote(record.text[start : min(end, start + LONGEST_QUOTE + 1)])}"
    return (
        f"The entity {quote(entity.text)} {problem} in {where}. "
        "Predictions start and end at the edges of words, so check its offsets."
    )


def _word_around(words: Sequence[Range], offset: int) -> Range | None:
    """The word that starts before the character offset and ends after it."""
    index = bisect_left(words, (offset,)) - 1
    return words[index] if index >= 0 and offset < words[index][1] else None


def check_annotations(
    records: Sequence[Record], *, tokenizer: Any | None = None, notes: Iterable[str] = ()
) -> Findings:
    """Count the types and look for problems. With a `tokenizers.Tokenizer`, also check that it covers the text.

    `notes` are what the reader said about the input. They become the first findings.
    """
    entities = [Location.of(number, record, e) for number, record in enumerate(records, 1) for e in record.entities]
    totals = Counter(entity.label for record in records for entity in record.entities)
    holders = Counter(label for record in records for label in {entity.label for entity in record.entities})
    counts = {label: TypeCount(total, holders[label]) for label, total in totals.most_common()}
    first: dict[str, Location] = {}
    for entity in entities:
        first.setdefault(str(entity.label), entity)
    coverage = () if tokenizer is None else coverage_warnings(records, tokenizer)
    reach, lost = unreachable(records)
    findings = chain(
        (Finding(READING, note) for note in notes),
        () if entities else [_no_entities(records)],
        (Finding("vocabulary", warning) for warning in coverage),
        first_mentions(records),
        _rare_types(totals, first),
        _letter_case(first),
        two_types(entities),
        unlabelled(records),
        _overlaps(records),
        _duplicates(records),
        lost,
    )
    return Findings(len(records), counts, list(dict.fromkeys(findings)), reach)


def _no_entities(records: Sequence[Record]) -> Finding:
    where = records[0].where if records else "the input"
    message = f"There is no entity from {where} to the end, so there is nothing to learn. Label some first."
    return Finding("no_entities", message)


def _rare_types(totals: Counter[str], first: Mapping[str, Location]) -> Iterator[Finding]:
    for label, count in sorted(totals.items(), key=lambda item: item[1]):
        if count < _FEWEST_ENTITIES:
            message = (
                f"The type {quote(label)} is rare, with {count} {'entity' if count == 1 else 'entities'} "
                f"(first in {first[label].where}). Label at least {_FEWEST_ENTITIES}, or merge it into another type."
            )
            yield Finding("rare_type", message, first[label])


def _letter_case(first: Mapping[str, Location]) -> Iterator[Finding]:
    spellings: dict[str, Location] = {}
    for label, entity in first.items():
        if (other := spellings.setdefault(label.casefold(), entity)) is not entity:
            message = (
                f"The types {quote(other.label)} ({other.where}) and {quote(label)} ({entity.where}) differ only in "
                "letter case, and would be learned as two. Use one spelling."
            )
            yield Finding("letter_case", message, entity, other)


def _overlaps(records: Sequence[Record]) -> Iterator[Finding]:
    """Each entity that starts inside an earlier one, with the earlier one that reaches furthest."""
    for number, record in enumerate(records, 1):
        furthest = None
        for entity in record.entities:
            if furthest is not None and entity.start < furthest.end:
                here, other = (Location.of(number, record, span) for span in (entity, furthest))
                message = (
                    f"{quote(furthest.text)} ({quote(furthest.label)}) and {quote(entity.text)} "
                    f"({quote(entity.label)}) overlap in {here.where}. By default, predictions do not overlap."
                )
                yield Finding("overlap", message, here, other)
            if furthest is None or entity.end > furthest.end:
                furthest = entity


def _duplicates(records: Sequence[Record]) -> Iterator[Finding]:
    for index, first in find_repeats(record.text for record in records).items():
        record, original = records[index], records[first]
        advice = ". Remove one." if {*original.entities} == {*record.entities} else ", with other entities. Keep one."
        message = f"The text in {record.where} repeats that in {original.where}{advice}"
        yield Finding("duplicate", message, Location.of(index + 1, record), Location.of(first + 1, original))


def check(
    data: Annotations,
    *,
    language: str | None = None,
    backbone: str | PathLike[str] | None = None,
    tag_names: Sequence[str] | None = None,
    input_format: str | None = None,
    encoding: str | None = None,
    text_column: str | None = None,
    skip_bad: bool = False,
) -> CheckResult:
    """Count the annotations, and find what will hurt training.

    Args:
        data: Annotations, as for `train`.
        language: "english" or "multilingual". It picks the vocabulary to check. By default the text decides.
        backbone: A Hugging Face name or a local folder, whose vocabulary is checked against the text.
        tag_names: The tags that integer tags stand for, in order.
        input_format: The format of `data`, as for `--from`. By default its content decides.
        encoding: Its encoding, such as "cp1252". By default it is detected.
        text_column: The column or key that holds its text.
        skip_bad: Go on without the records and files that cannot be read. A finding lists them.

    Returns:
        What `fffner check --json` prints: the counts, and every finding with its record and offsets.

    Raises:
        InputError: The data cannot be read.
        ModelError: The backbone that was named cannot be loaded.

    Example:
        ```python
        for warning in fffner.check("annotations.jsonl")["warnings"]:
            print(warning)
        ```
    """
    notes = Notes()
    reading = ReadOptions(format=input_format, encoding=encoding, text_column=text_column, skip_bad=skip_bad)
    records = annotated_records(data, "check", tag_names, reading, notes)
    tokenizer = tokenizer_to_check(None if backbone is None else str(backbone), language, records, notes)
    return check_annotations(records, tokenizer=tokenizer, notes=notes.messages()).to_dict()
