"""A route through the pipeline: its parameters, and the folders that it works in."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fffner.config.base import merge
from fffner.pipeline.outputs import DvcOutput, Output
from fffner.pipeline.params import DEFAULT_BACKBONE, Params
from fffner.pipeline.runs import Run

DVC_WORK, BENCHMARK_WORK = Path("work/pipeline"), Path("work/benchmark")
_TWINS = {DVC_WORK: BENCHMARK_WORK, BENCHMARK_WORK: DVC_WORK}
_RECEIPTS = Path("work/receipts")


@dataclass(frozen=True)
class Plan:
    """`work` holds the stages' outputs. It is relative to `workspace`, as the paths in `params` are."""

    params: Params
    workspace: Path
    work: Path
    reports: Path

    @property
    def twin(self) -> "Plan | None":
        """The route that shares finished work with this one."""
        return replace(self, work=_TWINS[self.work]) if self.work in _TWINS else None

    def output(self, name: str) -> Output:
        path = self.workspace / self.work / name
        if self.work == DVC_WORK:
            return DvcOutput(path, self.workspace / _RECEIPTS / f"{name}.receipts")
        return Output.stamped_beside(path)

    def settings(self, run: Run) -> dict[str, Any]:
        return merge(self.params.methods.get(run.method) or {}, run.settings)

    def backbone(self, name: str) -> str | Path | None:
        """A hub name, a folder, or None for the method's own."""
        name = self.params.backbones.get(name, name)
        if name == DEFAULT_BACKBONE:
            return None
        return self.workspace / name if (self.workspace / name).is_dir() else name


def dvc_plan(workspace: Path) -> Plan:
    """The files that DVC owns."""
    return Plan(Params.load(workspace), workspace, DVC_WORK, workspace / "reports")


def benchmark_plan(workspace: Path, preset: str | None, changes: Mapping[str, Any]) -> Plan:
    """The files of the benchmark flow, of `fffner benchmark` and of the presets."""
    reports = workspace / "reports" / (preset or "benchmark")
    return Plan(Params.load(workspace, changes), workspace, BENCHMARK_WORK, reports)
