"""The annotation files in ../shared, each with its right reading."""

import json
from pathlib import Path

import pytest

from fffner.errors import InputError
from fffner.formats import read

SHARED = Path(__file__).parents[3] / "shared"


def cases(folder):
    found = sorted(path.parent for path in (SHARED / folder).glob("*/expected.json"))
    absent = pytest.mark.skip(reason=f"the annotation cases in ../shared/{folder} are absent")
    return [pytest.param(case, id=case.name) for case in found] or [pytest.param(None, id=folder, marks=absent)]


@pytest.mark.parametrize("case", [*cases("inputs"), *cases("more-inputs"), *cases("field-inputs")])
def test_case(case):
    expected = json.loads((case / "expected.json").read_text("utf-8"))
    records = read(case / expected["input"])
    if "error" in expected:
        with pytest.raises(InputError) as caught:
            list(records)
        assert all(part in str(caught.value) for part in expected["error"])
    else:
        found = [[[entity.text, entity.label] for entity in record.entities] for record in records]
        assert len(found) == expected["records"]
        assert [entity for entities in found for entity in entities] == expected["entities"]
