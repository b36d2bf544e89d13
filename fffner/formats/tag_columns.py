"""Which columns of a file with a token a row hold its entity tags."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fffner.formats.spelling import OUTSIDE, evident_tags, share_of_tags, spelling_of, standard_tag
from fffner.formats.tags import WordSpan, spans_from_tags

CHUNK_TYPES = frozenset(("NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP", "QP", "WHNP"))
Column = Sequence[str]


class TagColumns(NamedTuple):
    """The column of entities, later ones of entities inside those, and whether yet another one has entity tags."""

    outer: int
    nested: tuple[int, ...] = ()
    has_rival: bool = False


def find_tag_columns(columns: Sequence[Column], usual: int) -> TagColumns | None:
    """The tag columns of a sample, or None if none shows tags. Among rivals, `usual` is preferred, then the last."""
    shares = [share_of_tags(column) for column in columns]
    showing = [index for index, share in enumerate(shares) if share >= 0.1]
    entities = [index for index in showing if not holds_chunks(columns[index])]
    positioned = [index for index in entities if shares[index] >= 0.5 and evident_tags(columns[index]) - OUTSIDE]
    if positioned:
        first, *later = positioned
        following = [first + 1] if first + 1 in entities and set(columns[first + 1]) == {"O"} else []
        if list(nested_columns(columns, first, later)) == later:
            return TagColumns(first, (*following, *later))
        return TagColumns(usual if usual in positioned else positioned[-1], has_rival=True)
    # A token such as O or I-95 can make the first column look like tags, and tags can stand first.
    if entities[:1] == [0]:
        entities = [0] if all(shares[0] > shares[index] for index in entities[1:]) else entities[1:]
    candidates = [index for index in entities if set(columns[index]) != {"O"}] or entities or showing
    return TagColumns(usual if usual in candidates else candidates[-1]) if candidates else None


def holds_chunks(column: Column) -> bool:
    """Whether these are tags of syntactic chunks, such as noun phrases, which are no entities."""
    spelling = spelling_of(column)
    counts = Counter(column)
    types = {tag: standard_tag(tag, spelling)[2:].upper() for tag in counts if tag not in OUTSIDE}
    chunks = sum(counts[tag] for tag, name in types.items() if name in CHUNK_TYPES)
    return chunks * 3 > sum(counts[tag] for tag in types) * 2


def nested_columns(columns: Sequence[Column], outer: int, candidates: Iterable[int]) -> tuple[int, ...]:
    """The candidates whose spans lie inside those of `outer`. One with the very same spans only types them anew."""
    edges = {span[:2] for span in _spans(columns[outer])}
    span_at = {row: (start, end) for start, end in edges for row in range(start, end)}

    def is_nested(column: Column) -> bool:
        inner = {span[:2] for span in _spans(column)}
        outside = sum(start not in span_at or end > span_at[start][1] for start, end in inner)
        return inner != edges and outside * 20 <= len(inner)

    return tuple(index for index in candidates if is_nested(columns[index]))


def _spans(column: Column) -> list[WordSpan]:
    spelling = spelling_of(column)
    return spans_from_tags([standard_tag(tag, spelling) for tag in column])
