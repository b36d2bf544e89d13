"""The annotated entities that a model could not predict, even with the splitting that it learns from them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence

from fffner.records import Entity, Range, Record
from fffner.text.learning import learn_splitting
from fffner.text.reach import Obstacle, Reach, out_of_reach
from fffner.text.sentences import prediction_sentences
from fffner.validation.findings import LONGEST_QUOTE, Finding, Location, quote

# Most methods read this many pieces at once. With no model at hand, each word counts as one.
_WINDOW = 256
_PROBLEMS: dict[Obstacle, str] = {
    "sentence": "crosses what is taken for a sentence's end",
    "line": "crosses a line break",
    "window": "is too long for the overlap of two windows",
}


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
            if obstacle == "word":
                kind, message = "cut_word", _cut_word(record, entity, words)
            else:
                kind = "out_of_reach"
                message = (
                    f"The entity {quote(entity.text)} in {record.where} {_PROBLEMS[obstacle]}, so it cannot be "
                    "predicted. Label it in parts, or label more like it."
                )
            findings.append(Finding(kind, message, Location.of(number, record, entity)))
    entities = sum(len(record.entities) for record in records)
    return Reach(entities, obstacles), sorted(findings, key=lambda finding: finding.kind)


def _cut_word(record: Record, entity: Entity, words: Sequence[Range]) -> str:
    problem = "starts or ends outside any word"
    if word := _word_around(words, entity.start) or _word_around(words, entity.end):
        start, end = word
        problem = f"cuts the word {quote(record.text[start : min(end, start + LONGEST_QUOTE + 1)])}"
    return (
        f"The entity {quote(entity.text)} {problem} in {record.where}. "
        "Predictions start and end at the edges of words, so check its offsets."
    )


def _word_around(words: Sequence[Range], offset: int) -> Range | None:
    """The word that starts before the character offset and ends after it."""
    index = bisect_left(words, (offset,)) - 1
    return words[index] if index >= 0 and offset < words[index][1] else None
