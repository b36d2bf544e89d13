"""Binds each stage to its paths and parameters. `dvc.yaml` and the Prefect tasks both call stages through here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from fffner.config.base import merge
from fffner.errors import InputError
from fffner.pipeline.job import Stage
from fffner.pipeline.params import DEFAULT_BACKBONE, Params
from fffner.pipeline.runs import Run
from fffner.storage.files import write_text
from fffner.storage.hashes import hash_path


@dataclass(frozen=True)
class Plan:
    """`work` holds the stages' outputs. Paths in `params` are relative to `workspace`."""

    params: Params
    workspace: Path
    work: Path
    reports: Path

    def stage(self, name: str, run: Run) -> Stage:
        return getattr(self, f"_{name}")(run)

    def data(self, run: Run) -> Path:
        return self.work / "data" / run.dataset

    def validation(self, run: Run) -> Path:
        return self.work / "validation" / f"{run.dataset}.json"

    def fold(self, run: Run) -> Path:
        return self.work / "folds" / run.dataset / f"{run.shots}-{run.fold}"

    def folder(self, run: Run) -> Path:
        system = "+".join(filter(None, (run.method, run.variant)))
        folder = self.work / "runs" / run.dataset / system / run.backbone.lstrip("/") / f"{run.shots}-{run.fold}"
        return folder / "students" / run.student.lstrip("/") if run.student else folder

    def settings(self, run: Run) -> dict[str, Any]:
        return merge(self.params.methods.get(run.method) or {}, run.settings)

    def backbone(self, name: str) -> str | None:
        """The hub name or folder to load, or None for the method's own."""
        name = self.params.backbones.get(name, name)
        if name == DEFAULT_BACKBONE:
            return None
        return str(self.workspace / name) if (self.workspace / name).is_dir() else name

    def watch(self, dataset: str) -> None:
        """Write a custom data set's hash. A DVC matrix stage cannot look a path up by name, but can depend on this."""
        path = self.workspace / self.params.data.custom[dataset]
        if not path.exists():
            raise InputError(f"{path} does not exist. It is data.custom.{dataset} in params.yaml.")
        write_text(self.work / "sources" / f"{dataset}.sha256", hash_path(path) + "\n")

    def report(self, runs: Sequence[Run], preset: str | None = None, errors: Mapping[Run, str] | None = None) -> None:
        from fffner.pipeline.stages.report import report
        from fffner.reporting import RunFiles

        files = [
            RunFiles(
                dataset=run.dataset,
                method=run.method,
                backbone=run.backbone,
                shots=run.shots,
                fold=run.fold,
                variant=f"student-{Path(run.student).name}" if run.student else run.variant,
                data=self.data(run),
                validation=self.validation(run),
                fold_folder=self.fold(run),
                model=self.folder(run) / "model",
                scores=self.folder(run) / "scores",
                evaluation=self.folder(run) / "evaluation",
                error=(errors or {}).get(run),
            )
            for run in runs
        ]
        report(files, self.reports, preset=preset)

    def _ingest(self, run: Run) -> Stage:
        data = self.params.data
        path, shared = (own and self.workspace / own for own in (data.custom.get(run.dataset), data.benchmark_folder))
        options = {"path": path, "benchmark_folder": shared, "tag_names": data.tag_names.get(run.dataset)}
        sources = [source for source in (path or (shared and shared / run.dataset),) if source]
        call = _call("ingest.ingest", run.dataset, self.data(run), **options, seed=data.seed)
        return Stage("ingest", self.data(run), sources, [options["tag_names"], data.seed], call)

    def _validate(self, run: Run) -> Stage:
        docs = self.workspace / "reports" / "data-docs" / run.dataset
        call = _call("validate.validate", self.data(run), self.validation(run), docs)
        return Stage("validate", self.validation(run), [self.data(run)], None, call)

    def _split(self, run: Run) -> Stage:
        options = {"shots": run.shots, "fold": run.fold, "seed": self.params.data.seed}
        call = _call("split.split", self.data(run), self.fold(run), **options)
        return Stage("split", self.fold(run), [self.data(run), self.validation(run)], options, call)

    def _propose(self, run: Run) -> Stage:
        return self._fit("propose", run, ["propose"], [], "proposal")

    def _sample(self, run: Run) -> Stage:
        return self._fit("sample", run, ["sample", "model"], ["proposal"], "samples", "data-docs")

    def _train(self, run: Run) -> Stage:
        sections = ["propose", "sample", "train", "model"]
        return self._fit("train", run, sections, ["proposal", "samples"], "model", "checkpoint")

    def _fit(self, name: str, run: Run, sections: list[str], reads: list[str], *writes: str) -> Stage:
        """A stage that reads the fold, those sections of the method's settings, and those folders of the run."""
        folder, settings, backbone = self.folder(run), self.settings(run), self.backbone(run.backbone)

        def call() -> None:
            fit = import_module("fffner.pipeline.stages.fit")
            job = fit.Job(self.fold(run), run.method, backbone, settings, self.params.seed)
            getattr(fit, name)(job, *(folder / part for part in (*reads, *writes)))

        local = _local(backbone)
        # A setting such as StructShot's source corpus names a file, whose content counts too.
        named = (value for value in dict(settings.get("propose") or {}).values() if isinstance(value, str))
        corpora = [Path(value) for value in named]
        values = [None if local else backbone, self.params.seed, *map(settings.get, ["recipe", *sections])]
        return Stage(
            name, folder / writes[0], [self.fold(run), *local, *corpora, *(folder / r for r in reads)], values, call
        )

    def _distill(self, run: Run) -> Stage:
        teacher, folder, backbone = self.folder(run.teacher) / "model", self.folder(run), self.backbone(run.student)
        options = {"backbone": backbone, "params": self.params.distill, "seed": self.params.seed}
        call = _call("distill.distill", teacher, self.data(run), folder / "model", folder / "checkpoint", **options)
        values = [backbone, self.params.distill.model_dump(exclude={"students"}), self.params.seed]
        inputs = [teacher / "manifest.json", self.data(run), *_local(backbone)]
        return Stage("distill", folder / "model", inputs, values, call)

    def _score(self, run: Run) -> Stage:
        model, out, params = self.folder(run) / "model", self.folder(run) / "scores", self.params.score
        call = _call("score.score", model, self.data(run), out, fold=run.fold, params=params)
        return Stage("score", out, [model / "manifest.json", self.data(run)], params.model_dump(), call)

    def _evaluate(self, run: Run) -> Stage:
        scores, out = self.folder(run) / "scores", self.folder(run) / "evaluation"
        options = self.params.evaluate.model_dump()
        return Stage("evaluate", out, [scores], options, _call("evaluate.evaluate", scores, out, **options))


def pipeline_plan(workspace: Path) -> Plan:
    """The files that DVC owns."""
    return Plan(Params.load(workspace), workspace, workspace / "work" / "pipeline", workspace / "reports")


def benchmark_plan(workspace: Path, preset: str | None, changes: Mapping[str, Any]) -> Plan:
    """The files of the benchmark flow and of the presets, which share finished runs."""
    reports = workspace / "reports" / (preset or "benchmark")
    return Plan(Params.load(workspace, changes), workspace, workspace / "work" / "benchmark", reports)


def _local(backbone: str | None) -> list[Path]:
    return [Path(backbone)] if backbone and Path(backbone).is_dir() else []


def _call(function: str, *arguments: Any, **options: Any) -> Callable[[], None]:
    """Import a stage only when it runs: torch and Great Expectations each take seconds."""
    module, _, name = function.partition(".")
    return lambda: getattr(import_module(f"fffner.pipeline.stages.{module}"), name)(*arguments, **options)
