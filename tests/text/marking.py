"""Texts whose entities stand in braces, and how they are split."""

import re

from fffner import Entity, Record
from fffner.text.sentences import UNTRAINED, out_of_reach, prediction_sentences


def marked(text):
    """A record whose entities are the parts in braces."""
    plain, entities = "", []
    for index, part in enumerate(re.split("[{}]", text)):
        entities += [Entity(len(plain), len(plain) + len(part), "X", part)] * (index % 2)
        plain += part
    return Record(plain, tuple(entities))


def sentences(text, splitting=UNTRAINED):
    return list(prediction_sentences(Record(text), lambda _: 1, 256, splitting))


def obstacles(text, splitting=UNTRAINED):
    record = marked(text)
    return [obstacle for _, obstacle in out_of_reach(record, sentences(record.text, splitting))]
