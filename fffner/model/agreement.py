"""Makes the mentions of one name agree: an abbreviation that a document defines, and its long form."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fffner.decoding import resolve
from fffner.records import Entity, Range, Record
from fffner.text.abbreviations import defined_abbreviations
from fffner.text.phrases import automaton_of

# A weaker candidate is no evidence. Scoring must keep all others, so that no result depends on the caller's floor.
LOWEST_EVIDENCE = 0.05
# From this score a name passes its score on to its mentions, and a longer span keeps it from those that it overlaps.
_LIKELY = 0.2

_Candidates = Mapping[Range, Entity]


def with_agreement(scored: Record, floor: float) -> Record:
    """The record with its candidates of `floor` or more. Every mention of a defined name gets the name's score.

    A record of tokens is one sentence and no document, so its scores stay.
    """
    candidates = scored.entities
    if scored.words is None and (raised := {(e.start, e.end): e for e in _raised(scored)}):
        candidates = (*(e for e in candidates if (e.start, e.end) not in raised), *raised.values())
    return replace(scored, entities=tuple(entity for entity in candidates if _score(entity) >= floor))


def _raised(scored: Record) -> Iterator[Entity]:
    text = scored.text
    long_forms: defaultdict[str, list[Range]] = defaultdict(list)
    for long, (start, end) in defined_abbreviations(text):
        long_forms[text[start:end]].append(long)
    if not long_forms:
        return
    evidence = sorted((entity for entity in scored.entities if _score(entity) >= LOWEST_EVIDENCE), key=_score)
    candidates = {(entity.start, entity.end): entity for entity in evidence}
    # A span that runs across one of these offsets is another name, such as "WHO Europe".
    inside = {at for entity in resolve(evidence, _LIKELY) for at in range(entity.start + 1, entity.end)}
    for short, mentions in _mentions(text, list(long_forms)).items():
        label, score = _name(long_forms[short], mentions, candidates)
        for start, end in (*long_forms[short], *mentions) if score >= _LIKELY else ():
            if start not in inside and end not in inside and score > _score(candidates.get((start, end))):
                yield Entity(start, end, label, text[start:end], score)


def _mentions(text: str, short_forms: Sequence[str]) -> dict[str, list[Range]]:
    """Where each stands as a whole word."""
    automaton, mentions = automaton_of((short, short) for short in short_forms), defaultdict(list)
    for last, short in automaton.iter(text):
        start, end = last + 1 - len(short), last + 1
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum():
            mentions[short].append((start, end))
    return mentions


def _name(long_forms: Sequence[Range], mentions: Sequence[Range], candidates: _Candidates) -> tuple[str, float]:
    """The name's type, and the probability that its long form or its average mention is an entity."""
    long = max((candidates.get(place) for place in long_forms), key=_score)
    votes: defaultdict[str, float] = defaultdict(float)
    for found in filter(None, map(candidates.get, mentions)):
        votes[found.label] += _score(found) / len(mentions)
    score = 1 - (1 - _score(long)) * (1 - sum(votes.values()))
    if long:
        votes[long.label] += _score(long)
    return max(votes, key=votes.__getitem__, default=""), round(score, 4)


def _score(candidate: Entity | None) -> float:
    return candidate.score or 0 if candidate else 0
