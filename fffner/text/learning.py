"""Learns from annotations how their kind of text is split, so that a model can reach entities like theirs.

The result is stored in the model, so it holds shapes and grammatical affixes, and no word that could be a name.
"""

import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple, get_args

import regex

from fffner.errors import InputError
from fffner.records import Range, Record
from fffner.text.breaks import Break, cell_breaks, line_breaks, sentence_breaks, word_shape, wrapping_line_feeds
from fffner.text.compounds import USUAL_JOINS, JoinKind, possible_joins
from fffner.text.normalising import NormalisedText
from fffner.text.sentences import UNTRAINED, Splitting, training_sentences
from fffner.text.words import (
    USUAL_CUTS,
    Affix,
    CutKind,
    cut_offsets,
    finer_words,
    is_usual_cut,
    possible_affixes,
    split_words,
)

# A usual kind of cut is turned off if it splits this many entities or tokens and is never at an entity's edge.
_USELESS_CUTS = 30
# The characters that are looked at on each side of an entity's edge.
_CONTEXT = 20
# An affix is learned if entities leave it out of at least this share of the words that have it.
_AFFIX_SHARE = 0.25
_MOST_AFFIXES = 100
# Letters that might be a name count as an affix only beside so many different stems.
_STEMS_IN_DOUBT = 5
# Common case endings of Bengali, Kannada, Malayalam, Marathi, Tamil and Telugu, which have no capitals to tell them by.
_CASE_ENDINGS = "দের থেকে ದಲ್ಲಿ ನಲ್ಲಿ ಯಲ್ಲಿ യിൽ യുടെ मध्ये च्या हून कडे साठी யில் வில் யின் வின் க்கு లోని"
# A shape of break is false if it lies inside an entity after so many different words, and in this share of its cases.
_FALSE_BREAK_WORDS, _FALSE_BREAK_SHARE = 3, 0.05
# If no entity crosses a line break and this many touch one, entities are taken to stop at line breaks. Wrapped lines
# need more evidence, since wrapping often falls beside an entity by chance.
_ENTITIES_AT_LINE_ENDS, _ENTITIES_AT_WRAPS = 3, 15
# A kind of hyphen or apostrophe parts words if entities end at it in this share of the different cases that they touch.
_PARTING_SHARE = 0.1
# A language has elision if so many of its words are like the "l'" of "l'homme".
_ELISION_SHARE = 0.003
_ELIDED_ARTICLE = regex.compile(r"(?i)\b(?:l|qu|dell|all|nell|d(?=' ?une?\b))['’]")
# Tokens that raw text may have without spaces: "Paris - London" and "Ankara 'da".
_SPACED_JOIN = regex.compile(r"\b\w{1,40}+( - | '(?=\p{Ll}))\w{1,40}")
# Entities may cross tabs, or the ends of rows, if this share of those that touch one do.
_CROSSING_SHARE = 0.05
# This share of the sentences, or of a type's entities, are no longer than their usual length.
_USUAL_SHARE = 0.9
# An entity is an outlier if it is longer than this many times the usual length of every type.
_OUTLIER_RATIO = 2
_SHORTEST_WINDOW = 18


class _Annotated(NamedTuple):
    """A record's normalised text with the words of `split_words`, even if it came as tokens."""

    plain: NormalisedText
    record: Record
    words: list[Range]
    starts: set[int]
    ends: set[int]
    # Whether a character offset lies inside an entity, and not at its edge.
    is_inside: Callable[[int], bool]

    @classmethod
    def of(cls, record: Record, footnote_marks: bool) -> "_Annotated":
        plain = NormalisedText(record.text, footnote_marks=footnote_marks)
        record = plain.record(record)
        spans = sorted((entity.start, entity.end) for entity in record.entities)
        furthest = [0, *accumulate((end for _, end in spans), max)]
        starts, ends = {start for start, _ in spans}, {end for _, end in spans}
        words = split_words(record.text)
        return cls(plain, record, words, starts, ends, lambda at: furthest[bisect_left(spans, (at,))] > at)


def learn_splitting(records: Sequence[Record]) -> Splitting:
    """The splitting for a model that is trained on the records. Their order does not matter."""
    records = _without_outliers(records)
    footnote_marks = _hold_footnote_marks(records)
    texts = [_Annotated.of(record, footnote_marks) for record in records]
    raw = [text for text in texts if text.record.words is None]
    cuts = tuple(kind for kind in get_args(CutKind) if _is_useful(kind, texts))
    learned = {"cuts": cuts, "affixes": _affixes(raw, cuts), **_false_breaks(texts), **_line_breaks(raw)}
    learned |= {"footnote_marks": footnote_marks, "joins": _joins(texts), "tables": _tables(raw)}
    splitting = UNTRAINED.model_copy(update=learned)
    return splitting.model_copy(update={"window_words": _window_words(records, splitting)})


def _hold_footnote_marks(records: Sequence[Record]) -> bool:
    """Whether an entity of raw text is nothing but what would be taken for a footnote mark."""
    for record in records:
        if record.words is None and not all(entity.text.isascii() for entity in record.entities):
            without, kept = (NormalisedText(record.text, footnote_marks=keep).record(record) for keep in (False, True))
            if any(b.text.strip() and not a.text.strip() for a, b in zip(without.entities, kept.entities, strict=True)):
                return True
    return False


def _joins(texts: Sequence[_Annotated]) -> tuple[JoinKind, ...]:
    """The kinds of hyphen and apostrophe that tokens hold, and the usual ones, unless entities often end at them."""
    cases = {case for text in texts for case in _join_cases(text)}
    usual = set(USUAL_JOINS)
    if any(place == "token" and kind == "word" for kind, _, place in cases):  # The tokeniser cuts at no hyphen.
        usual.add("other")
        cases = {case for case in cases if " - " not in case[1]}
    elisions = sum(len(_ELIDED_ARTICLE.findall(text.record.text)) for text in texts)
    if elisions > _ELISION_SHARE * sum(len(text.words) for text in texts):
        usual.remove("elision")
    usual.update(kind for kind, _, place in cases if place == "token")
    total = Counter(kind for kind, _, _ in cases)
    parting = Counter(kind for kind, _, place in cases if place == "edge")
    return tuple(kind for kind in get_args(JoinKind) if kind in usual and parting[kind] <= _PARTING_SHARE * total[kind])


def _join_cases(text: _Annotated) -> Iterator[tuple[JoinKind, str, str]]:
    """The kind and spelling of each join at an "edge" of an entity or a token, or inside a "token" or an "entity"."""
    tokens, entity_edges = text.record.words, text.starts | text.ends
    edges = entity_edges | {start for start, _ in tokens or ()}
    for offset, kind, compound in possible_joins(text.record.text):
        if offset in edges or offset + 1 in edges:
            yield kind, compound, "edge"
        elif tokens or text.is_inside(offset):
            yield kind, compound, "token" if tokens else "entity"
    for match in _SPACED_JOIN.finditer(text.record.text, overlapped=True) if tokens else ():
        is_edge = not entity_edges.isdisjoint(match.span(1))
        if is_edge or text.is_inside(match.start(1)):
            for join in possible_joins(match[0].replace(" ", "")):
                yield join.kind, match[0], "edge" if is_edge else "entity"


def _tables(texts: Sequence[_Annotated]) -> str:
    """The value of `Splitting.tables`."""
    # Both count by the character: a tab, or the line feed at the end of a row.
    crossed: Counter[str] = Counter()
    beside: Counter[str] = Counter()
    for text in texts:
        for offset in cell_breaks(text.record.text):
            crossed[text.record.text[offset]] += text.is_inside(offset)
            beside[text.record.text[offset]] += offset in text.ends or offset + 1 in text.starts
    tabs, rows = (crossed[mark] > _CROSSING_SHARE * (crossed[mark] + beside[mark]) for mark in "\t\n")
    return "none" if tabs else "cells" if rows else "rows"


def _is_useful(kind: CutKind, texts: Sequence[_Annotated]) -> bool:
    at_edges = useless = 0
    for text in texts:
        record, edges = text.record, text.starts | text.ends
        cuts = cut_offsets(record.text, kind)
        if kind == "codes":
            cuts = [cut for cut in cuts if cut in edges and not is_usual_cut(record.text, cut)]
        if record.words is None:
            at_edges += len(edges.intersection(cuts))
            useless += sum(map(text.is_inside, cuts))
        else:  # Tokens stay whole in training, so only a cut that their tokeniser has made too is of use.
            useless += len(cuts)
            at_edges += _has_affix_token(record.text, edges, kind)
    if kind == "capitals":  # A missing space makes such an edge too.
        return at_edges >= max(2, _AFFIX_SHARE * (at_edges + useless))
    return at_edges > 0 or (kind in USUAL_CUTS and useless < _USELESS_CUTS)


def _has_affix_token(text: str, edges: set[int], kind: CutKind) -> bool:
    """Whether an entity has a particle or a prefix beside it as a token of its own: "서울 에서"."""
    if kind not in ("korean", "arabic", "hebrew") or text.isascii():
        return False
    for edge in edges:
        before, after = text[max(0, edge - _CONTEXT) : edge].split(), text[edge : edge + _CONTEXT].split()
        joined = "".join(before[-1:] + after[:1])
        # Where a number or a Latin word meets these scripts, a space would stand anyway.
        if before and after and not any(map(str.isascii, joined)) and len(before[-1]) in cut_offsets(joined, kind):
            return True
    return False


def _affixes(texts: Sequence[_Annotated], cuts: tuple[CutKind, ...]) -> tuple[Affix, ...]:
    """The affixes that entities leave out of their first and last words. Most must recur, to rule out mistakes."""
    left_out: defaultdict[Affix, set[str]] = defaultdict(set)
    whole: defaultdict[Affix, set[str]] = defaultdict(set)
    in_doubt: set[Affix] = set()
    entities = {entity.text.lower() for text in texts for entity in text.record.entities}
    names = {entity[start:end] for entity in entities for start, end in split_words(entity)}
    for text in texts:
        known = {edge for word in finer_words(text.record.text, text.words, cuts) for edge in word}
        for index in {bisect_left(text.words, (edge,)) - 1 for edge in text.ends | {s + 1 for s in text.starts}} - {-1}:
            start, end = text.words[index]
            word = text.record.text[start:end]
            for offset, affix in possible_affixes(word):
                edges, outer = (text.starts, start) if affix.side == "start" else (text.ends, end)
                if outer in edges:
                    whole[affix].add(word.lower())
                elif start + offset in edges and start + offset not in known:
                    left_out[affix].add(word.lower())
                    # Only small letters beside a capitalised stem show by their case that they are no name.
                    as_written = word[:offset] if affix.side == "start" else word[offset:]
                    if not affix.capital or affix.letters != as_written:
                        in_doubt.add(affix)

    def is_learned(affix: Affix) -> bool:
        has_capitals = affix.letters != affix.letters.upper()
        if any(map(str.isdigit, affix.letters)):
            return False
        if _is_no_name(affix.letters):
            fewest = 3 if has_capitals else 1
        elif affix.letters in names:
            return False
        else:
            fewest = _STEMS_IN_DOUBT if affix in in_doubt else 2
        return len(left_out[affix]) >= max(fewest, _AFFIX_SHARE * (len(left_out[affix]) + len(whole[affix])))

    commonest = sorted(filter(is_learned, left_out), key=lambda affix: (-len(left_out[affix]), affix))
    return tuple(sorted(commonest[:_MOST_AFFIXES]))


def _is_no_name(letters: str) -> bool:
    """Whether they are one letter, start with a vowel sign or are a known ending. A Korean syllable has several."""
    count = sum(map(str.isalpha, unicodedata.normalize("NFD", letters)))
    return count <= 1 or not letters[0].isalpha() or letters in _CASE_ENDINGS.split()


def _false_breaks(texts: Sequence[_Annotated]) -> dict[str, Any]:
    """The shapes of short words after which a break lies inside an entity, and the shapes of break that often do."""
    cases: Counter[str] = Counter()
    last_stops: Counter[str] = Counter()
    false: defaultdict[str, list[Break]] = defaultdict(list)
    for text in texts:
        for found in sentence_breaks(text.record.text, text.words, UNTRAINED.sentence_rules):
            cases[found.shape] += 1
            if text.is_inside(found.offset):
                false[found.shape].append(found)
        # The end of a record is a true break too, and where each record is a sentence there is no other.
        last_stops["".join(word_shape(text.record.text[start:end]) for start, end in text.words[-2:])] += 1

    def is_false(shape: str) -> bool:
        share = len(false[shape]) / (cases[shape] + (last_stops[shape[:2]] if false[shape][0].stop else 0))
        if len({found.word.lower() for found in false[shape]}) >= _FALSE_BREAK_WORDS:
            return share >= _FALSE_BREAK_SHARE
        return share >= 0.5 and not all(found.abbreviation_shape for found in false[shape])

    words = {shape for breaks in false.values() for found in breaks if (shape := found.abbreviation_shape)}
    return {"abbreviation_shapes": tuple(sorted(words)), "false_breaks": tuple(sorted(filter(is_false, false)))}


def _line_breaks(texts: Sequence[_Annotated]) -> dict[str, Any]:
    """Which line breaks the model sees, and whether an entity may cross one."""
    # Both count by whether the line break seems to wrap prose.
    crossed: Counter[bool] = Counter()
    beside: Counter[bool] = Counter()
    for text in texts:
        for found in line_breaks(text.record.text, text.words, wrapping_line_feeds(text.plain)):
            if text.is_inside(found.offset):
                crossed[found.wraps] += 1
            else:
                beside[found.wraps] += text.words[found.word - 1][1] in text.ends
                beside[found.wraps] += text.words[found.word][0] in text.starts
    sees_all = not crossed[True] and beside[True] >= _ENTITIES_AT_WRAPS
    return {
        "line_breaks": "all" if sees_all else "unwrapped",
        "entities_cross_lines": crossed[False] > 0 or beside[False] + sees_all * beside[True] < _ENTITIES_AT_LINE_ENDS,
    }


def _window_words(records: Sequence[Record], splitting: Splitting) -> int:
    """Windows overlap by a third, so one of three times an entity's length sees that entity whole."""
    lengths: list[int] = []
    entities: dict[tuple[str, str], int] = {}
    for record in records:
        with suppress(InputError):  # An entity with no word is for training to refuse.
            for sentence in training_sentences(record, lambda _: 0, 1, splitting):
                lengths.append(len(sentence.words))
                for start, end, label in sentence.entities:
                    entities[label, record.text[sentence.ranges[start][0] : sentence.ranges[end - 1][1]]] = end - start
    return max(_SHORTEST_WINDOW, _usual_length(lengths), 3 * _longest_entity(entities))


def _without_outliers(records: Sequence[Record]) -> list[Record]:
    """Leave out each entity that is far longer than all others, such as a paragraph marked by mistake."""
    entities = {(e.label, e.text): len(split_words(e.text)) for record in records for e in record.entities}
    longest = max(_SHORTEST_WINDOW, _longest_entity(entities))
    return [replace(r, entities=tuple(e for e in r.entities if entities[e.label, e.text] <= longest)) for r in records]


def _longest_entity(entities: Mapping[tuple[str, str], int]) -> int:
    """The longest length that is no outlier for every type. `entities` has the lengths in words, by label and text."""
    by_label: defaultdict[str, list[int]] = defaultdict(list)
    for (label, _), length in entities.items():
        by_label[label].append(length)
    groups = [list(entities.values()), *(lengths for lengths in by_label.values() if len(lengths) > 1)]
    limit = _OUTLIER_RATIO * max(map(_usual_length, groups))
    return max((length for length in entities.values() if length <= limit), default=0)


def _usual_length(lengths: Sequence[int]) -> int:
    """The `_USUAL_SHARE` quantile. Its position is rounded down, so that one long outlier cannot set it."""
    return sorted(lengths)[int(_USUAL_SHARE * (len(lengths) - 1))] if lengths else 0
