"""SageMaker Ground Truth manifests: the text under `source`, and the spans under a key named after the job."""

import re
from collections.abc import Iterator
from typing import Any

from fffner.errors import InputError
from fffner.formats.options import show
from fffner.formats.parsing.fields import json_value
from fffner.formats.parsing.json_stream import json_values
from fffner.formats.parsing.offsets import Document, DocumentReader
from fffner.formats.parsing.source import Match, Source, clear_if
from fffner.records import Record

_SOURCE_KEY = re.compile(r'"source(?:-ref)?"\s*:\s*"')
_JOB = re.compile(r'groundtruth\\?/text-span|"annotations"\s*:\s*\{\s*"(?:labels|entities)"\s*:')
_ONLY_SOURCE = re.compile(r'\{\s*"source"\s*:\s*"(?:[^"\\\n]|\\.)*+"\s*\}\s*\{')


def recognise(source: Source) -> Match:
    head = source.text.head.lstrip()
    if not (head.startswith(("{", "[")) and _SOURCE_KEY.search(head)) or source.options.text_column is not None:
        return Match.NO
    has_job = _JOB.search(head) and ('"startOffset"' in head or '-metadata"' in head) and '"text":' not in head
    return clear_if(has_job or source.suffix == ".manifest" or _ONLY_SOURCE.match(head))


def read(source: Source) -> Iterator[Record]:
    documents = ((place, _document(value, place, source)) for place, value in json_values(source.text))
    return DocumentReader(source.name, source.options, source.notes).records(documents)


def _document(line: Any, place: str, source: Source) -> Document:
    where = f"{source.name}, {place}"
    if isinstance(line, dict) and "source-ref" in line:
        raise InputError(
            f"{where}: the line holds only a reference to a file, {show(line['source-ref'])}, and not its text. "
            "Put the file's text under 'source'."
        )
    if not isinstance(line, dict) or not isinstance(line.get("source"), str):
        raise InputError(f"{where}: expected an object with a text under 'source', found {show(line)}.")
    jobs = {key: entities for key, value in line.items() if (entities := _entities(value)) is not None}
    own = {"source", *jobs, *(f"{job}-metadata" for job in jobs)}
    meta = json_value({key: value for key, value in line.items() if key not in own})
    if not jobs:
        return Document(line["source"], [], meta, "SageMaker lines that no job has labelled")
    # A job that adjusts another's labels adds its key after that one's.
    *earlier, latest = jobs
    if any(jobs[job] != jobs[latest] for job in earlier):
        source.notes.warn(f"{where}: its {len(jobs)} jobs disagree. The last, {show(latest)}, counts.")
    return Document(line["source"], jobs[latest], meta)


def _entities(job: Any) -> list[Any] | None:
    annotations = job.get("annotations") if isinstance(job, dict) else None
    entities = annotations.get("entities") if isinstance(annotations, dict) else None
    return entities if isinstance(entities, list) else None
