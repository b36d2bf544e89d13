import json
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from fffner.errors import InputError
from fffner.formats import Notes, ReadOptions, read


@dataclass
class Inbox:
    """Writes files into a folder and reads them back. Text is written as UTF-8, and a list as JSON Lines."""

    folder: Path
    notes: Notes = field(default_factory=Notes)

    def put(self, name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(item) + "\n" for item in content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def records(self, name, content=None, **options):
        path = self.folder / name if content is None else self.put(name, content)
        self.notes = Notes()
        records = list(read(path, ReadOptions(**options), self.notes))
        for record in records:
            assert record.source and record.place
            assert all(entity.text == record.text[entity.start : entity.end] for entity in record.entities)
            positions = [entity.start for entity in record.entities]
            assert positions == sorted(positions)
        return records

    def entities(self, name, content=None, **options):
        """Each record's entities, as "text/label"."""
        records = self.records(name, content, **options)
        return [[f"{entity.text}/{entity.label}" for entity in record.entities] for record in records]

    def error(self, name, content=None, **options):
        with pytest.raises(InputError) as caught:
            self.records(name, content, **options)
        return str(caught.value)

    @property
    def said(self):
        return " ".join(self.notes.messages())


@pytest.fixture
def inbox(tmp_path):
    return Inbox(tmp_path)
