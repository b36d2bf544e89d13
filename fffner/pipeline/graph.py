"""The task graph. `dvc.yaml`, the Prefect flows, `fffner benchmark` and retraining all follow from it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fffner.pipeline.params import OWN_TEXT
from fffner.pipeline.plan import Plan
from fffner.pipeline.runs import Run
from fffner.pipeline.stage import Stage
from fffner.storage.manifest import MANIFEST

_RUN = "runs/{dataset}/{method}/{backbone}/{shots}-{fold}"
_STUDENT = _RUN + "/students/{student}"


def _ingest_arguments(plan: Plan, run: Run) -> dict[str, Any]:
    data = plan.params.data
    custom, text = data.custom.get(run.dataset), data.unlabelled.get(run.dataset)
    unlabelled = {"unlabelled": text if text == OWN_TEXT else plan.workspace / data.custom[text]} if text else {}
    return {
        "name": run.dataset,
        "path": custom and plan.workspace / custom,
        "benchmark_folder": data.benchmark_folder and plan.workspace / data.benchmark_folder,
        "tag_names": data.tag_names.get(run.dataset),
        "holds_out": data.hold_out,
        "seed": data.seed,
        **unlabelled,
    }


def _data_files(arguments: Mapping[str, Any]) -> list[Path]:
    folder = arguments["benchmark_folder"]
    files = arguments["path"] or (folder and folder / arguments["name"]), arguments.get("unlabelled")
    return [file for file in files if isinstance(file, Path)]


def _method_params(*sections: str) -> list[str]:
    return ["seed", "backbones", *(f"methods.{{method}}.{section}" for section in ("recipe", *sections))]


def _method_arguments(plan: Plan, run: Run) -> dict[str, Any]:
    settings = plan.params.methods.get(run.method) or {}
    backbone = plan.backbone(run.backbone)
    return {"method": run.method, "backbone": backbone, "settings": settings, "seed": plan.params.seed}


def _method_files(arguments: Mapping[str, Any]) -> list[Path]:
    """A backbone's folder, and any corpus that a setting names, such as StructShot's source."""
    section = arguments["settings"].get("propose")
    corpora = [Path(value) for value in section.values() if isinstance(value, str)] if isinstance(section, dict) else []
    return [*([arguments["backbone"]] if isinstance(arguments["backbone"], Path) else []), *corpora]


def _beside(stage: Stage, plan: Plan, run: Run, name: str) -> Path:
    """For what a stage writes outside its output, which DVC deletes before each run."""
    return stage.path(plan, run).with_name(name)


INGEST = Stage(
    "ingest",
    "fffner.pipeline.stages.ingest:ingest",
    output="data/{dataset}",
    params=["data"],
    arguments=_ingest_arguments,
    reads=_data_files,
)
VALIDATE = Stage(
    "validate",
    "fffner.pipeline.stages.validate:validate",
    output="validation/{dataset}.json",
    inputs={"data": INGEST},
    arguments=lambda plan, run: {"docs": plan.workspace / "reports" / "data-docs" / run.dataset},
)
SPLIT = Stage(
    "split",
    "fffner.pipeline.stages.split:split",
    output="folds/{dataset}/{shots}-{fold}",
    inputs={"data": INGEST},
    after=[VALIDATE],
    params=["data.seed"],
    arguments=lambda plan, run: {"shots": run.shots, "fold": run.fold, "seed": plan.params.data.seed},
)
PROPOSE = Stage(
    "propose",
    "fffner.pipeline.stages.propose:propose",
    output=f"{_RUN}/proposal",
    inputs={"fold": SPLIT},
    params=_method_params("propose"),
    arguments=_method_arguments,
    reads=_method_files,
    runs_model=True,
)
SAMPLE: Stage = Stage(
    "sample",
    "fffner.pipeline.stages.sample:sample",
    output=f"{_RUN}/samples",
    inputs={"fold": SPLIT, "proposal": PROPOSE},
    params=_method_params("propose", "sample", "model"),
    arguments=lambda plan, run: _method_arguments(plan, run) | {"docs": _beside(SAMPLE, plan, run, "data-docs")},
    reads=_method_files,
)
TRAIN: Stage = Stage(
    "train",
    "fffner.pipeline.stages.train:train",
    output=f"{_RUN}/model",
    inputs={"fold": SPLIT, "proposal": PROPOSE, "samples": SAMPLE},
    params=_method_params("propose", "sample", "train", "model"),
    arguments=lambda plan, run: _method_arguments(plan, run) | {"checkpoints": _beside(TRAIN, plan, run, "checkpoint")},
    reads=_method_files,
    digest=MANIFEST,
    runs_model=True,
)
SCORE = Stage(
    "score",
    "fffner.pipeline.stages.score:score",
    output=f"{_RUN}/scores",
    inputs={"model": TRAIN, "data": INGEST, "training": SPLIT},
    params=["score", *TRAIN.params],
    arguments=lambda plan, run: {"fold": run.fold, **plan.params.score.model_dump(), **_method_arguments(plan, run)},
    runs_model=True,
)
EVALUATE = Stage(
    "evaluate",
    "fffner.pipeline.stages.evaluate:evaluate",
    output=f"{_RUN}/evaluation",
    inputs={"scores": SCORE},
    params=["evaluate"],
    arguments=lambda plan, run: plan.params.evaluate.model_dump(),
)
DISTILL: Stage = Stage(
    "distill",
    "fffner.pipeline.stages.distill:distill",
    output=f"{_STUDENT}/model",
    inputs={"teacher": TRAIN, "data": INGEST, "fold": SPLIT},
    params=["seed", "backbones", "distill.sentences", "distill.sample", "distill.train"],
    arguments=lambda plan, run: {
        "backbone": plan.backbone(run.student),
        "settings": plan.params.distill.settings,
        "sentences": plan.params.distill.sentences,
        "seed": plan.params.seed,
        "checkpoints": _beside(DISTILL, plan, run, "checkpoint"),
    },
    reads=_method_files,
    digest=MANIFEST,
    runs_model=True,
)
SCORE_STUDENT = replace(
    SCORE, name="score_student", output=f"{_STUDENT}/scores", inputs={"model": DISTILL, "data": INGEST}
)
EVALUATE_STUDENT = replace(
    EVALUATE, name="evaluate_student", output=f"{_STUDENT}/evaluation", inputs={"scores": SCORE_STUDENT}
)

STAGES = list(dict.fromkeys([*EVALUATE.lineage, *EVALUATE_STUDENT.lineage]))
# The report follows the last stage of every run. It also shows the runs that failed, so it is made anew each time.
REPORT = "fffner.pipeline.stages.report:report"


def last_stage(run: Run) -> Stage:
    return EVALUATE_STUDENT if run.student else EVALUATE


def is_finished(plan: Plan, run: Run) -> bool:
    return all(stage.job(plan, run).is_finished() for stage in last_stage(run).lineage)
