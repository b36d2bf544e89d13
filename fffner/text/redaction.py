"""Replaces the names that were found in a document, everywhere in it and with their shorter forms."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Literal, NamedTuple, get_args

import regex

from fffner.decoding import resolve
from fffner.errors import ConfigError
from fffner.records import Entity, Record
from fffner.text.common_words import COMMON_WORDS, FUNCTION_WORDS
from fffner.text.names import abbreviations, is_person_type, name_key
from fffner.text.repeats import SHORTEST_NUMBER, Case, ExactRepeats, Form, Repeats, folded_words
from fffner.text.words import normalised

Style = Literal["type", "number", "mask"]
STYLES: tuple[Style, ...] = get_args(Style)

# A type that is neither a person's nor one of these may be people under a name such as CLAIMANT.
_THING_TYPES = regex.compile(
    r"(?i)org|loc|gpe|misc|norp|fac|corp|company|group|place|city|country|address|product|event|work|title|date|time"
    r"|law|language|disease|drug|gene|chem|skill|knowledge|food|dish|cuisine|restaurant"
)
# The words of a person's name that identify nobody.
_TITLES = frozenset("mr mrs ms miss mx dr prof professor sir dame rev herr frau mme jr sr ii iii iv phd md esq".split())  # noqa: SIM905
_LINKS = frozenset("of the and for in on at de del della der den di da du dos la le van von bin ibn al el y".split())  # noqa: SIM905
_LEGAL_FORM = regex.compile(r"(?i),? (?:inc|ltd|llc|llp|plc|corp|co|gmbh|ag|asa?|ab|oy|s\.?a|[bn]\.?v|limited)\.?$")
_POSSESSIVE_OR_ARTICLE = regex.compile(r"(?<=\w\w)'[sS]$|^[Tt]he (?=\S)")
_TRANSCRIBED = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})
_MOST_WORDS_OF_A_PERSON = 4

_INITIALS_BEFORE = regex.compile(r"(?r)(?<![\w.])(?:(?:\p{Lu}\.[ -]?){1,3}|\p{Lu}-\p{Lu}\.? )")
# Initials after a comma may be those of the next name in a list.
_INITIALS_AFTER = regex.compile(
    r" \p{Lu}(?:\.[ -]?\p{Lu}){0,2}(?=\.\W|\.$)|, \p{Lu}(?:\.[ -]?\p{Lu}){0,2}+(?=\.(?! ?\p{Lu}))"
)
_LAST_DOT = regex.compile(r"(?<=[. ]\p{Lu})\.(?= \p{Ll}|[,;:)'’])")
_WORDS = regex.compile(r"(?s)\w(?:.*\w)?")
_LAYOUT = regex.compile(r"[\t\n\v\f\r\x85\u2028\u2029]")


class Name(NamedTuple):
    """What one numbered placeholder stands for."""

    label: str
    key: str


class Removal(NamedTuple):
    start: int
    end: int
    name: Name


class Redactor:
    """Redacts the texts of one document.

    Args:
        records: All of the document's texts, each with the entities that were found in it. Those may overlap.
        style: "type" writes `<PER>`, "number" writes `<PER_1>`, and "mask" writes `*` for each character.

    Attributes:
        counts: How many mentions of each type `redact` has replaced.
        forms: What it searches for, and the name that each stands for.

    Example:
        ```python
        record = Record("Ida Berg left. Berg is back.", (Entity(0, 8, "PER", "Ida Berg"),))
        assert Redactor([record], "number").redact(record) == "<PER_1> left. <PER_1> is back."
        ```
    """

    def __init__(self, records: Sequence[Record], style: Style = "type") -> None:
        if style not in STYLES:
            raise ConfigError(f"Unknown style {style!r}. Expected one of: {', '.join(STYLES)}.")
        self.counts: Counter[str] = Counter()
        self._style = style
        self._numbers: defaultdict[str, dict[Name, int]] = defaultdict(dict)
        finds = list(map(_finds, records))
        names = _found_names([replace(r, entities=tuple(f.names)) for r, f in zip(records, finds, strict=True)])
        wider = {entity.text: names[name.text] for found in finds for entity, name in found.wider}
        self._found = wider | names
        self.forms = _wider_forms(wider) | _name_forms(names)
        self._repeats = Repeats(self.forms)
        self._exact = ExactRepeats(text for text in self._found if len(text) > 1 and not _is_searchable(text))

    def removals(self, record: Record) -> list[Removal]:
        """What to remove from a text: its own entities, and every repeat of a name. They are in order, and apart."""
        text, finds = record.text, _finds(record)
        entities = [*finds.names, *(entity for entity, _ in finds.wider)]
        matches = [Removal(entity.start, entity.end, self._found[entity.text]) for entity in entities]
        matches += (Removal(start, end, self.forms[form]) for start, end, form in self._repeats.find(text))
        matches += (Removal(start, end, self._found[text[start:end]]) for start, end in self._exact.find(text))
        return _apart(text, [_with_initials(text, match) for match in matches])

    def redact(self, record: Record) -> str:
        """The text with a placeholder for each removal. Tabs and line breaks stay."""
        parts: list[str] = []
        done = 0
        for start, end, name in self.removals(record):
            parts += record.text[done:start], self._placeholder(name, record.text[start:end])
            self.counts[name.label] += 1
            done = end
        return "".join(parts) + record.text[done:]

    def _placeholder(self, name: Name, removed: str) -> str:
        if self._style == "mask":
            return "".join(character if _LAYOUT.match(character) else "*" for character in removed)
        numbers = self._numbers[name.label]
        number = f"_{numbers.setdefault(name, len(numbers) + 1)}" if self._style == "number" else ""
        return f"<{name.label}{number}>" + "".join(_LAYOUT.findall(removed))


def _apart(text: str, matches: list[Removal]) -> list[Removal]:
    """From left to right, the longest match goes first. Of one that crosses it, the rest goes too."""
    matches = sorted(matches, key=lambda match: (match.start, -match.end))
    chosen: list[Removal] = []
    crossing = []
    for match in matches:
        if not chosen or match.start >= chosen[-1].end:
            chosen.append(match)
        elif match.end > chosen[-1].end:
            crossing.append((len(chosen) - 1, match))
    # For each chosen match, the one that reaches furthest from it into the text before the next.
    rests: dict[int, Removal] = {}
    for first, match in crossing:
        for index in takewhile(lambda index: chosen[index].end < match.end, range(first, len(chosen))):  # noqa: B023
            rests[index] = max(rests.get(index, match), match, key=lambda rest: rest.end)
    removals = []
    for index, match in enumerate(chosen):
        removals.append(match)
        if rest := rests.get(index):
            end = min(rest.end, chosen[index + 1].start) if index + 1 < len(chosen) else rest.end
            if words := _WORDS.search(text, match.end, end):
                start = removals.pop().start if rest.name == match.name else words.start()
                removals.append(Removal(start, words.end(), rest.name))
    return removals


def _with_initials(text: str, removal: Removal) -> Removal:
    """Take in the initials beside a person's name, and the last dot of "I.B." inside a sentence."""
    start, end, name = removal
    if is_person_type(name.label):
        before, after = _INITIALS_BEFORE.match(text, 0, start), _INITIALS_AFTER.match(text, end)
        start = before.start() if before else start
        end = after.end() if after else end
    return Removal(start, end + bool(_LAST_DOT.match(text, end)), name)


class _Finds(NamedTuple):
    """`names` won their overlaps, or matched a rule. `wider` have more than the names that they lost to.

    A small word at an edge is no more, and nor is the "and" between two names. The "of" between two is.
    """

    names: list[Entity]
    wider: list[tuple[Entity, Entity]]


def _finds(record: Record) -> _Finds:
    names = resolve(record.entities, 0)
    name_at = {offset: name for name in names for offset in range(name.start, name.end)}
    wider = []
    for entity in record.entities:
        offsets = range(entity.start, entity.end)
        rest = folded_words("".join(" " if offset in name_at else record.text[offset] for offset in offsets))
        if entity.score in (None, 1):
            names.append(entity)
        elif not FUNCTION_WORDS.issuperset(rest) or ("of" in rest and {offsets[0], offsets[-1]} <= name_at.keys()):
            wider.append((entity, next(name_at[offset] for offset in offsets if offset in name_at)))
    return _Finds(list(dict.fromkeys(names)), wider)


def _found_names(records: Sequence[Record]) -> dict[str, Name]:
    """The name of each entity's text, and of both forms of an abbreviation if one of them is an entity."""
    entities = [entity for record in records for entity in record.entities]
    keys = {text: name_key(text) for text in dict.fromkeys(entity.text for entity in entities)}
    labels = _likeliest_labels(entities, keys)
    names = {text: Name(labels[key], name_key(text, labels[key])) for text, key in keys.items()}
    known = frozenset(labels)
    full_names: dict[str, Name] = {}
    for record in records if names else ():
        for short, long in abbreviations(record, known):
            if label := labels.get(name_key(long)) or labels.get(name_key(short)):
                names[long] = Name(label, name_key(long, label))
                names[short] = full_names.setdefault(name_key(short), names[long])
    names |= {text: full_names[key] for text, key in keys.items() if key in full_names}
    return _with_short_forms_joined(names)


def _likeliest_labels(entities: Iterable[Entity], keys: dict[str, str]) -> dict[str, str]:
    """One type for each name, so that it has one placeholder."""
    votes: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for entity in entities:
        votes[keys[entity.text]][entity.label] += 1 if entity.score is None else entity.score
    return {key: max(scores, key=scores.__getitem__) for key, scores in votes.items()}


def _with_short_forms_joined(names: dict[str, Name]) -> dict[str, Name]:
    """A "Berg" that was found alone gets the name of "Ida Berg", unless there is a "Tom Berg" too."""
    owners: defaultdict[tuple[str, str], set[Name]] = defaultdict(set)
    joined: dict[Name, Name] = {}
    for text in sorted(names, key=lambda text: -len(_core_words(text, names[text].label))):
        name = names[text]
        longer = owners[name.label, "".join(_core_words(text, name.label))]
        owner = joined.setdefault(name, next(iter(longer)) if len(longer) == 1 else name)
        for form in (*_full_forms(text), *_short_forms(text, name.label)):
            owners[name.label, form.letters].add(owner)
    return {text: joined[name] for text, name in names.items()}


def _core_words(text: str, label: str) -> list[str]:
    words = folded_words(_bare(text))
    return [word for word in words if word not in _TITLES] if is_person_type(label) else list(words)


def _name_forms(names: dict[str, Name]) -> dict[Form, Name]:
    """Every form to search for. A short form that several names share is a name of its own."""
    full = {form: name for text, name in names.items() for form in _full_forms(text)}
    by_letters = {form.letters: name for form, name in full.items()}
    short: dict[Form, Name] = {}
    for text, name in names.items():
        for form in _short_forms(text, name.label):
            is_shared = short.get(form, name) != name
            short[form] = by_letters.get(form.letters, Name(name.label, form.letters) if is_shared else name)
    return full | {form: name for form, name in short.items() if form not in full}


def _wider_forms(wider: dict[str, Name]) -> dict[Form, Name]:
    """These may hold a word too many, so of their short forms only a surname is searched for."""
    forms = {form: name for text, name in wider.items() for form in _full_forms(text)}
    for text, name in wider.items():
        surname = _bare(text).rpartition(" ")[2]
        if is_person_type(name.label) and surname.istitle() and surname.lower().strip(".") not in _TITLES:
            forms.update(dict.fromkeys(_forms(surname), name))
    return forms


def _bare(text: str) -> str:
    return _POSSESSIVE_OR_ARTICLE.sub("", normalised(text))


def _is_searchable(text: str) -> bool:
    letters = "".join(folded_words(text))
    return len(letters) >= (SHORTEST_NUMBER if letters.isdigit() else 2)


def _full_forms(text: str) -> Iterator[Form]:
    """The name as it was found, and without an article or a possessive."""
    for spelling in dict.fromkeys([normalised(text), _bare(text)]):
        yield from _forms(spelling)


def _forms(spelling: str, least: Case = Case.ANY) -> Iterator[Form]:
    """The spelling, with the letter case that keeps an ordinary word from being taken for it."""
    if not _is_searchable(spelling):
        return
    for words in dict.fromkeys(map(folded_words, (spelling, spelling.lower().translate(_TRANSCRIBED)))):
        letters, telling = "".join(words), [word for word in words if word not in FUNCTION_WORDS and len(word) > 1]
        is_common = (len(telling) == 1 and telling[0] in COMMON_WORDS) or FUNCTION_WORDS.issuperset(words)
        if not letters.isascii() or not letters.isalpha():
            case = Case.ANY
        elif spelling.isupper() and (len(letters) == 2 or letters in FUNCTION_WORDS):
            case = Case.UPPER
        else:
            case = (
                Case.CAPITAL if (is_common or len(letters) == 2) and not (spelling.islower() and telling) else Case.ANY
            )
        yield Form(words, max(case, least))


def _short_forms(text: str, label: str) -> Iterator[Form]:
    """A name's initials, its singular or a company's bare name, and the parts of a person's name."""
    name = _bare(text)
    is_person = is_person_type(label)
    if is_person and name.count(",") == 1:
        name = " ".join(reversed(name.split(",")))
    ignored = _LINKS | _TITLES if is_person else _LINKS
    words = [word for word in name.replace(",", " ").split() if "".join(folded_words(word)) not in ignored]
    yield from _initials(name.split(), words)
    if is_person:
        yield from _person_forms(words or name.split())
        return
    least = Case.ANY if name.islower() else Case.CAPITAL
    if (company := _LEGAL_FORM.sub("", name)) != name:
        yield from _forms(company)
        yield from _short_forms(_LEGAL_FORM.sub("", company), label)
    elif name.endswith("s") and len(name) > 4 - name[:-1].isupper() * 2:
        for singular in (name[:-1], regex.sub(r"ies$", "y", name), regex.sub(r"(?<=[sxo]|[cs]h)es$", "", name)):
            yield from _forms(singular, least)
    elif name.endswith("y"):
        yield from _forms(f"{name[:-1]}ies", least)
    if 1 < len(words) <= _MOST_WORDS_OF_A_PERSON and name.istitle() and not _THING_TYPES.search(label):
        yield from _forms(words[-1], Case.CAPITAL)


def _initials(all_words: list[str], words: list[str]) -> Iterator[Form]:
    """With and without the small words, the parts of a hyphenated word, and the middle names."""
    parts = [part for word in words for part in regex.split(r"[-.]", word)]
    for chosen in (words, all_words, parts):
        letters = "".join(folded[0][0] for word in chosen if (folded := folded_words(word)))
        if len(words) > 1 and len(letters) > 1 and letters.isalpha():
            yield Form((letters,), Case.INITIALS)


def _person_forms(words: list[str]) -> Iterator[Form]:
    """Each word alone, and the first and the last in their usual arrangements."""
    for word in words:
        for part in dict.fromkeys([word, *word.split("-")]):
            if len(folded := "".join(folded_words(part))) > 1 and (part.count(".") < 2) and folded not in _LINKS:
                is_ordinary = folded in COMMON_WORDS or (part.islower() and not "".join(words).islower())
                yield from _forms(part, Case.CAPITAL if is_ordinary else Case.ANY)
    if len(words) > 1:
        first, last = words[0], words[-1]
        for spelling in (" ".join(words), f"{first} {last}", f"{first[0]} {last}", " ".join([last, *words[:-1]])):
            yield from (form._replace(is_tight=True) for form in _forms(spelling))
        yield from _initials([first, last], [first, last])
