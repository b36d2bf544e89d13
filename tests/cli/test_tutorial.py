"""The tutorial's own commands, on a tiny backbone."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

from ruamel.yaml import YAML
from tiny import ROOT, SAMPLE


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL)


def test_the_tutorial_ends_in_a_joined_table(run, backbone):
    shutil.copytree(SAMPLE, "data/sample")
    shutil.copytree(ROOT / "docs" / "tutorial", "docs/tutorial")
    for line in "".join(blocks("sh")).splitlines():
        program, *arguments = shlex.split(line)
        assert program == "fffner"
        run(*arguments, *["--backbone", backbone()] * (arguments[0] == "assess" or "probe" in arguments))

    first, following = (json.loads(Path("work", name).read_text()) for name in ("first.json", "next.json"))
    assert len({task["data"]["text"] for task in first + following}) == 10
    assert all(re.fullmatch(r"T-1\d\d", task["data"]["meta"]["document"]) for task in first + following)
    assert "Learning curve" in Path("work/assessment.html").read_text("utf-8")
    rows = list(csv.DictReader(Path("work/entities.csv").read_text("utf-8-sig").splitlines()))
    orders = {"T-101": "FR-204817", "T-104": "ES-559120", "T-107": "DE-310044", "T-109": "UK-872265"}
    assert {row["id"]: row["text"] for row in rows if row["label"] == "ORDER"} == orders | {"T-112": "TR-140973"}
    assert {row["label"] for row in rows} <= {"ORDER", "PERSON", "COMPANY", "PLACE", "GOODS"}
    assert YAML().load(Path("work/tickets/params.yaml"))["run"]["shots"] == ["full"]

    exec("".join(blocks("python")), names := {})
    joined = names["joined"]
    assert joined["id"].nunique() == 12
    assert sorted(joined.dropna(subset="text")[["id", "text"]].values.tolist()) == sorted(
        [row["id"], row["text"]] for row in rows
    )
