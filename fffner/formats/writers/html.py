"""One self-contained page with the entities highlighted."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from fffner.records import Entity, Record

_PAGE = """\
<!DOCTYPE html>
<html>
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Entities</title>
<style>
body { font: 16px/2 system-ui, sans-serif; color: #1b1b1b; background: #fff; max-width: 56rem; margin: 2rem auto; }
article { border-top: 1px solid #ddd; padding: .5rem 1rem; }
header { color: #595959; font-size: .75rem; }
p { margin: 0; white-space: pre-wrap; overflow-wrap: anywhere; }
mark { background: hsl(var(--hue) 80% 86%); color: inherit; padding: .15em 0; }
mark.overlap { border-bottom: 2px solid hsl(var(--hue) 60% 35%); }
b { background: hsl(var(--hue) 80% 76%); font-size: .7rem; padding: .3em .4em; border-radius: .3em; user-select: none; }
</style>
</head>
<body>
{% for record in records %}
<article><header>{{ record.where if record.source else "Record %d" % loop.index }}</header><p dir="auto">
{%- for part in parts(record) -%}
{%- if part.inside -%}
<mark{{ ' class=overlap' if part.inside | length > 1 }} style="--hue:{{ hue(part.inside[-1].label) }}">
{{- part.text }}</mark>
{%- else -%}{{ part.text }}{%- endif -%}
{%- for entity in part.ending -%}
<b style="--hue:{{ hue(entity.label) }}" title="{{ entity.text | truncate(200) }}">{{ entity.label }}
{%- if entity.score is not none %} {{ "%.2f" % entity.score }}{% endif %}</b>
{%- endfor -%}
{%- endfor -%}
</p></article>
{% endfor %}
</body>
</html>
"""


class _Part(NamedTuple):
    """A stretch between two entity edges: the entities that it is in, outermost first, and those that end with it."""

    text: str
    inside: list[Entity]
    ending: list[Entity]


def html_page(records: Iterable[Record]) -> Iterator[str]:
    from jinja2 import Environment  # slow to import, and only this format needs it

    template = Environment(autoescape=True, trim_blocks=True, keep_trailing_newline=True).from_string(_PAGE)
    yield from template.generate(records=records, parts=_parts, hue=_hue)


def _hue(label: str) -> int:
    return zlib.crc32(label.encode()) % 360


def _parts(record: Record) -> Iterator[_Part]:
    starting: defaultdict[int, list[Entity]] = defaultdict(list)
    for entity in sorted(record.entities, key=lambda entity: -entity.end):
        starting[entity.start].append(entity)
    edges = sorted({0, len(record.text), *starting, *(entity.end for entity in record.entities)})
    inside: list[Entity] = []
    for start, end in pairwise(edges):
        inside = [entity for entity in inside if entity.end > start] + starting[start]
        yield _Part(record.text[start:end], inside, [entity for entity in reversed(inside) if entity.end == end])
