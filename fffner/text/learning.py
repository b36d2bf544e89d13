"""Learns from annotations how their kind of text is split, so that a model can reach entities like theirs."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple, get_args

from fffner.errors import InputError
from fffner.records import Range, Record
from fffner.text.affixes import USUAL_CUTS, Affix, CutKind, cut_offsets, finer_words, is_usual_cut, possible_affixes
from fffner.text.breaks import Break, sentence_breaks, word_shape
from fffner.text.lines import line_breaks
from fffner.text.sentences import training_sentences
from fffner.text.splitting import UNTRAINED, Splitting
from fffner.text.words import split_words

# A usual kind of cut is given up once it has split so many entities or tokens, and never lain at an entity's edge.
_USELESS_CUTS = 30
# The characters that are looked at on each side of an entity's edge.
_CONTEXT = 20
# An affix is learned if at least this share of the entities' words that have it are parted from it.
_AFFIX_SHARE = 0.25
_MOST_AFFIXES, _MOST_ABBREVIATIONS = 100, 500
# No longer word of the annotations is ever stored.
_LONGEST_ABBREVIATION = 8
# A shape of break is false if it lies inside an entity after so many different words, and in this share of its cases.
_FALSE_BREAK_WORDS, _FALSE_BREAK_SHARE = 3, 0.05
# Where no entity crosses a line break, so many entities beside one show that none will. Lines that seem to be wrapped
# need more proof, since wrapping often falls beside an entity by chance.
_ENTITIES_AT_LINE_ENDS, _ENTITIES_AT_WRAPS = 3, 15
# A window is as long as this share of the training sentences are at most.
_WINDOW_SHARE, _SHORTEST_WINDOW = 0.9, 18


class _Annotated(NamedTuple):
    """A record's text with the words of `split_words`, even if it came as tokens."""

    record: Record
    words: list[Range]
    starts: set[int]
    ends: set[int]
    # Whether a character offset lies inside an entity, and not at its edge.
    is_inside: Callable[[int], bool]

    @classmethod
    def of(cls, record: Record) -> "_Annotated":
        spans = sorted((entity.start, entity.end) for entity in record.entities)
        furthest = [0, *accumulate((end for _, end in spans), max)]
        starts, ends = {start for start, _ in spans}, {end for _, end in spans}
        return cls(record, split_words(record.text), starts, ends, lambda at: furthest[bisect_left(spans, (at,))] > at)


def learn_splitting(records: Sequence[Record]) -> Splitting:
    """The splitting for a model that is trained on the records. Their order plays no part."""
    texts = list(map(_Annotated.of, records))
    raw = [text for text in texts if text.record.words is None]
    cuts = tuple(kind for kind in get_args(CutKind) if _is_useful(kind, texts))
    learned = {"cuts": cuts, "affixes": _affixes(raw, cuts), **_false_breaks(texts), **_line_breaks(raw)}
    splitting = UNTRAINED.model_copy(update=learned)
    return splitting.model_copy(update={"window_words": _window_words(records, splitting)})


def _is_useful(kind: CutKind, texts: Sequence[_Annotated]) -> bool:
    at_edges = useless = 0
    for text in texts:
        record, edges = text.record, text.starts | text.ends
        cuts = cut_offsets(record.text, kind)
        if kind not in USUAL_CUTS:
            cuts = [cut for cut in cuts if cut in edges and not is_usual_cut(record.text, cut)]
        if record.words is None:
            at_edges += len(edges.intersection(cuts))
            useless += sum(map(text.is_inside, cuts))
        else:  # Tokens stay whole in training, so only a cut that their tokeniser has made too is of use.
            useless += len(cuts)
            at_edges += _parted_by_tokens(record.text, edges, kind)
    return at_edges > 0 or (kind in USUAL_CUTS and useless < _USELESS_CUTS)


def _parted_by_tokens(text: str, edges: set[int], kind: CutKind) -> bool:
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
    """What entities leave of their first and last words. A slip of the mouse does so too, but seldom twice alike."""
    parted: defaultdict[Affix, set[str]] = defaultdict(set)
    whole: defaultdict[Affix, set[str]] = defaultdict(set)
    for text in texts:
        known = {edge for word in finer_words(text.record.text, text.words, cuts) for edge in word}
        for index in {bisect_left(text.words, (edge,)) - 1 for edge in text.ends | {s + 1 for s in text.starts}} - {-1}:
            start, end = text.words[index]
            word = text.record.text[start:end]
            for offset, affix in possible_affixes(word):
                edges, outer = (text.starts, start) if affix.side == "start" else (text.ends, end)
                if outer in edges:
                    whole[affix].add(word)
                elif start + offset in edges and start + offset not in known and not affix.letters.isdigit():
                    parted[affix].add(word)

    def is_learned(affix: Affix) -> bool:
        has_capitals = affix.letters != affix.letters.upper()
        fewest = 1 if not has_capitals else 2 if len(affix.letters) > 1 else 3
        return len(parted[affix]) >= max(fewest, _AFFIX_SHARE * (len(parted[affix]) + len(whole[affix])))

    commonest = sorted(filter(is_learned, parted), key=lambda affix: (-len(parted[affix]), affix))
    return tuple(sorted(commonest[:_MOST_AFFIXES]))


def _false_breaks(texts: Sequence[_Annotated]) -> dict[str, Any]:
    """The short words after which a break lies inside an entity, and the shapes of break that often do."""
    cases: Counter[str] = Counter()
    last_stops: Counter[str] = Counter()
    false: defaultdict[str, list[Break]] = defaultdict(list)
    for text in texts:
        for found in sentence_breaks(text.record.text, text.words, UNTRAINED):
            cases[found.shape] += 1
            if text.is_inside(found.offset):
                false[found.shape].append(found)
        # The end of a record is a true break too, and where each record is a sentence there is no other.
        last_stops["".join(word_shape(text.record.text[start:end]) for start, end in text.words[-2:])] += 1

    def is_false(shape: str) -> bool:
        share = len(false[shape]) / (cases[shape] + (last_stops[shape[:2]] if false[shape][0].stop else 0))
        if len({found.word.lower() for found in false[shape]}) >= _FALSE_BREAK_WORDS:
            return share >= _FALSE_BREAK_SHARE
        return share >= 0.5 and not all(map(_can_be_listed, false[shape]))

    words = Counter(found.abbreviation for breaks in false.values() for found in breaks if _can_be_listed(found))
    commonest = sorted(words, key=lambda word: (-words[word], word))[:_MOST_ABBREVIATIONS]
    return {"abbreviations": tuple(sorted(commonest)), "false_breaks": tuple(sorted(filter(is_false, false)))}


def _can_be_listed(found: Break) -> bool:
    """Whether the break follows a short word of letters. A number could be private, and would not recur."""
    has_digit = any(map(str.isdigit, found.word))
    return bool(found.stop) and found.word[:1].isalpha() and len(found.word) <= _LONGEST_ABBREVIATION and not has_digit


def _line_breaks(texts: Sequence[_Annotated]) -> dict[str, Any]:
    """Which line breaks the model sees, and whether an entity may cross one."""
    # Both count by whether the line break seems to wrap prose.
    crossed: Counter[bool] = Counter()
    beside: Counter[bool] = Counter()
    for text in texts:
        for found in line_breaks(text.record.text, text.words):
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
    """Windows overlap by a third, so one of three times the longest entity sees every such entity whole."""
    lengths, longest_entity = [0], 0
    for record in records:
        with suppress(InputError):  # An entity with no word is for training to refuse.
            for sentence in training_sentences(record, lambda _: 0, 1, splitting):
                lengths.append(len(sentence.words))
                longest_entity = max([longest_entity, *(end - start for start, end, _ in sentence.entities)])
    return max(_SHORTEST_WINDOW, sorted(lengths)[int(_WINDOW_SHARE * len(lengths))], 3 * longest_entity)
