"""Dataturks' records, whose spans are `points` that include their end."""

from typing import Any

from fffner.errors import InputError
from fffner.formats.documents import Document
from fffner.formats.faults import show
from fffner.formats.fields import Fields, offset
from fffner.formats.meta import other_keys


def document(fields: Fields, where: str) -> Document | None:
    """None for a record of another tool."""
    text, annotations = fields.get("content"), fields.get("annotation")
    if not (isinstance(text, str) and isinstance(annotations, list) and any(map(_has_points, annotations))):
        return None
    spans = []
    for annotation in annotations:
        points = annotation["points"] if _has_points(annotation) else None
        if not points or not isinstance(points, list) or not all(isinstance(point, dict) for point in points):
            raise InputError(f"{where}: expected 'points' with a start and an end, found {show(annotation)}.")
        for point in points:
            spans.append({**point, "end": offset(point.get("end"), point, where) + 1, "label": annotation.get("label")})
    return Document(text, spans, other_keys(fields, ("content", "annotation")))


def _has_points(annotation: Any) -> bool:
    return isinstance(annotation, dict) and "points" in annotation
