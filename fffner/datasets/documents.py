"""Groups records into documents, so that no split of a user's data cuts a document in two."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from fffner.records import Record
from fffner.text.identity import document_id, plain_text
from fffner.text.phrases import automaton_of

# A shorter text, such as a lone name, occurs inside unrelated ones by chance.
_SHORTEST_PASSAGE = 20
# A text that occurs in this many documents is boilerplate, such as a footer, and does not join them.
_MOST_HOLDERS = 8


def group_documents(records: Sequence[Record]) -> list[list[int]]:
    """The indices of each document's records.

    Records with the same document id are one document, and a record without an id is its own. A document then joins
    the larger one that holds half of its text or more, so a copy joins its original, and a sentence the long record
    that it was taken from. A greeting that many documents share does not join them.
    """
    texts = [plain_text(record.text.casefold()) for record in records]
    by_name: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for index, record in enumerate(records):
        name = document_id(record)
        by_name[name, "" if name else texts[index]].append(index)
    contents = [(sorted({texts[index] for index in members}), members) for members in by_name.values()]
    contents.sort(key=lambda content: (-sum(map(len, content[0])), content[0]))

    holders: dict[str, list[int]] = {text: [] for text in texts}
    for number, held in enumerate(_passages_held([own for own, _ in contents], holders)):
        for text in held:
            if len(holders[text]) < _MOST_HOLDERS:
                holders[text].append(number)

    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    joined = DisjointSet(range(len(records)))
    for number, (own, members) in enumerate(contents):
        own = [text for text in own if len(holders[text]) < _MOST_HOLDERS] or own
        shared: Counter[int] = Counter()
        for text in own:
            shared.update({holder: len(text) for holder in holders[text] if holder < number})
        hosts = [contents[host][1][0] for host, size in shared.most_common(1) if 2 * size >= sum(map(len, own))]
        for index in (*members, *hosts):
            joined.merge(members[0], index)
    return sorted(map(sorted, joined.subsets()))


def in_documents_of(records: Sequence[Record], others: Sequence[Record]) -> set[int]:
    """The indices of the `records` that share their text or their document with one of `others`."""
    texts = {plain_text(record.text.casefold()) for record in others}
    groups = (group for group in group_documents([*records, *others]) if group[-1] >= len(records))
    copies = {index for index, record in enumerate(records) if plain_text(record.text.casefold()) in texts}
    return copies | {index for group in groups for index in group if index < len(records)}


def _passages_held(documents: Sequence[Sequence[str]], texts: Collection[str]) -> Iterator[set[str]]:
    """For each document, its own texts, and those of `texts` that lie inside one of them."""
    passages = automaton_of((text, text) for text in texts if len(text) >= _SHORTEST_PASSAGE)
    for own in documents:
        yield {*own, *(passage for text in own if len(passages) for _, passage in passages.iter(text))}
