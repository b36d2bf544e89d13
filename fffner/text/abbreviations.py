"""Whether the word before a full stop is an abbreviation, and whether the word after it opens a sentence.

A saved model depends on these lists. To change one, add a version of `Splitting.sentence_rules`.
"""

import unicodedata

import regex


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Titles, and parts of addresses, citations and firms' names. Those that `may_be_abbreviation` would guess are here too
# if a name can follow them that starts as a sentence does: "vs. The Crown".
_KNOWN = _words("""
    mr mrs ms dr prof st mt ft sr jr vs feat cf fr rev gen col lt sgt capt gov sen rep pres hon messrs supt adm maj
    approx assn assoc asst atty ave blvd bldg bros co coll comm corp dept dist ext fig figs govt hosp inc inst intl
    natl ltd para pp sec sect ser sept univ vol vols art amer acad admin chem biol phys proc trans
    abs bzw ca dipl evtl gebr ggf hrsg inkl nr str tel vgl zzgl
    av bd mme mlle ste cie avda dra dña gral lic pág sra srta sta sto núm dott avv ing sig geom profa exmo exma
    dhr mevr drs ul al pl im mgr inż św tzw doc cad mah sok
    ул пр пер пл наб просп бул обл пос дер оз им св ст стр корп кв проф акад доц тов ген гр см рис табл вул
    οδ λεωφ αγ καθ
    डॉ प्रो श्री स्व पं कु मो ডা ডঃ মো
""")
# Short words that often end a sentence, and are no abbreviation.
_SHORT_WORDS = _words("""
    am an as at be by do go he in is it me of on so to up us we ab da er es um zu ja là où va eu yo él sí mí
    он она оно они мы вы его её их нас вас нам вам ему ей да нет там тут год дом раз час так всё все уже ещё
    है हैं था थी थे थीं हो गए गई की दी ली
""")
# Words that start many sentences and few names.
_OPENERS = _words("""
    the a an he she it we they i you this that these those there his her its our their my your but and or so yet if
    when while after before then now in on at for as with by from to what who why how however please no not
    der die das ein eine er sie es wir ich im am dann aber und le la les un une il elle ils nous je ce mais
    el los las una en pero het de een он она они мы я это в на но
""")
_ROMAN_NUMERAL = regex.compile(r"(?=[IVX])X{0,3}(?:IX|IV|V?I{0,3})")
_VOWELS = frozenset("aeiouyæøœıаеиоуыэюяіїєъαεηιουω")
_LONGEST_GUESS = 5


def is_abbreviation(word: str) -> bool:
    """Whether the word is an initial or a known abbreviation, in any letter case."""
    plain = word.lower()
    return plain in _KNOWN or (_letters(word) == 1 and word[0].isalpha() and plain not in _SHORT_WORDS)


def may_be_abbreviation(previous: str, word: str, following: str) -> bool:
    """Whether the word looks like an abbreviation or an ordinal, given the words on both sides of it and its stop."""
    if word[0].isdigit():  # "14. Oktober" and "3.10. Berlin", but not a year
        return all(part.isdigit() and len(part) <= 3 for part in word.split("."))
    if _ROMAN_NUMERAL.fullmatch(word):
        return True
    letters = _letters(word)
    if not word[0].isalpha() or letters > _LONGEST_GUESS or word.lower() in _SHORT_WORDS:
        return False
    if previous == "." or following[0].isdigit() or following == "(":  # "B.Tech. Civil", "chap. 4"
        return True
    if word.lower() == word.upper():  # A script without capitals. Korean has whole words of two letters.
        return letters <= 2 and not "가" <= word[0] <= "힣"
    is_vowel = [unicodedata.normalize("NFD", letter)[0] in _VOWELS for letter in word.lower()]
    if word.islower():
        return letters <= (2 if word.isascii() else 3) or not any(is_vowel)
    if word.isupper() and not following.isupper():  # an acronym, as in "the EU. Prices"
        return False
    return letters <= 3 or (not is_vowel[-1] and (letters == 4 or not is_vowel[-2] or previous[:1].isupper()))


def opens_sentence(word: str, following: str) -> bool:
    """Whether the two words are like "The door" or "He ran", and unlike the name "The Lanterns"."""
    return word.lower() in _OPENERS and not following[:1].isupper() and following != "."


def _letters(word: str) -> int:
    """The length without accents and vowel signs."""
    return sum(map(str.isalnum, word))
