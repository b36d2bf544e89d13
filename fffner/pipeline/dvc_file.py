"""Writes dvc.yaml from the task graph. `python -m fffner.pipeline.dvc_file` renews the checkout's."""

from collections.abc import Iterable
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from fffner.pipeline.code import source_files
from fffner.pipeline.dvc_commands import SOURCES, command_name
from fffner.pipeline.graph import REPORT, STAGES
from fffner.pipeline.plan import DVC_WORK
from fffner.pipeline.stage import Stage
from fffner.storage.files import write_text

_LISTS = {
    "dataset": "run.datasets",
    "method": "run.methods",
    "backbone": "run.backbones",
    "shots": "run.shots",
    "fold": "run.folds",
    "student": "distill.students",
}
_ITEMS = {axis: f"${{item.{axis}}}" for axis in _LISTS}
# These modules choose a stage's arguments. A fingerprint covers the arguments themselves, but DVC never sees them.
_WIRING = [f"fffner/pipeline/{name}.py" for name in ("graph", "params", "plan", "runs", "stage")]
_BENCHMARK = "fffner.pipeline.benchmark:run_all"


def dvc_file(*, with_code: bool) -> str:
    """`with_code` makes the stages depend on fffner's source too, which only the checkout holds."""

    def code(function: str, *files: str) -> list[str]:
        return _by_package([*source_files(function), *_WIRING, *files]) if with_code else []

    work, sources = DVC_WORK.as_posix(), SOURCES.as_posix()
    # No command holds a user's text but through ${item}, which DVC quotes for the system's shell.
    stages = {
        # A matrix cannot look up a path by name, so custom data sets reach the first stage through their hashes.
        "watch": {
            "foreach": "${data.custom}",
            "do": {"cmd": "fffner stage watch", "deps": ["${item}"], "outs": [sources + "/${key}.sha256"]},
        },
        **{stage.name: _entry(stage, code(stage.function)) for stage in STAGES},
        "report": {
            "cmd": "fffner stage report",
            "deps": [f"{work}/runs", f"{work}/validation", *code(REPORT, "fffner/pipeline/benchmark.py")],
            "params": ["run", "distill.students"],
            "outs": ["reports/report.html", *map(_in_git, ("summary.md", "metrics.json", "plots"))],
        },
        # A preset's runs are no matrix, so it runs them as `fffner benchmark` does.
        "preset": {
            "matrix": {"preset": "${presets.names}"},
            "cmd": "fffner benchmark ${item}",
            "deps": [sources, *code(_BENCHMARK)],
            "params": ["presets", *dict.fromkeys(key.partition(".")[0] for stage in STAGES for key in stage.params)],
            "outs": ["reports/${item.preset}/report.html"],
            "metrics": [_in_git("${item.preset}/metrics.json")],
        },
    }
    plots = [
        {"Loss": {"x": "epoch", "y": {"reports/plots/loss.csv": "loss"}, "template": "scatter"}},
        {"F1": {"x": "f1", "y": {"reports/plots/f1.csv": "system"}, "template": "scatter"}},
        {"Confusions": {"x": "predicted", "y": {"reports/plots/confusions.csv": "actual"}, "template": "confusion"}},
    ]
    yaml, text = YAML(), StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 200
    yaml.dump({"stages": stages, "metrics": ["reports/metrics.json"], "plots": plots}, text)
    origin = "# `make dvc.yaml` writes this file from fffner/pipeline/graph.py.\n" if with_code else ""
    return f"{origin}# params.yaml chooses the runs. docs/pipeline.md describes the stages.\n{text.getvalue()}"


def _entry(stage: Stage, code: list[str]) -> dict[str, Any]:
    def output(of: Stage) -> str:
        return f"{DVC_WORK.as_posix()}/{of.output.format_map(_ITEMS)}"

    entry = {
        "matrix": {axis: f"${{{_LISTS[axis]}}}" for axis in stage.axes},
        "cmd": f"fffner stage {command_name(stage)} ${{item}}",
        "deps": [*(list(map(output, stage.upstream)) or [SOURCES.as_posix()]), *code],
        "params": [key.format_map(_ITEMS) for key in stage.params],
        "outs": [output(stage)],
    }
    return {key: value for key, value in entry.items() if value}


def _in_git(name: str) -> dict[str, Any]:
    return {f"reports/{name}": {"cache": False}}


def _by_package(files: Iterable[str]) -> list[str]:
    """Whole packages, which keeps the lists short. This one is the exception, as it holds every stage."""
    return sorted({file if file.startswith("fffner/pipeline/") else "/".join(file.split("/")[:2]) for file in files})


if __name__ == "__main__":
    write_text(Path("dvc.yaml"), dvc_file(with_code=True))
