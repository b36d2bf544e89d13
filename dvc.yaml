# `make dvc.yaml` writes this file from fffner/pipeline/graph.py.
# params.yaml chooses the runs. docs/pipeline.md describes the stages.
stages:
  watch:
    foreach: ${data.custom}
    do:
      cmd: fffner stage watch
      deps:
        - ${item}
      outs:
        - work/pipeline/sources/${key}.sha256
  ingest:
    matrix:
      dataset: ${run.datasets}
    cmd: fffner stage ingest ${item}
    deps:
      - work/pipeline/sources
      - fffner/__init__.py
      - fffner/config
      - fffner/datasets
      - fffner/errors.py
      - fffner/formats
      - fffner/installation.py
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/ingest.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
    params:
      - data
    outs:
      - work/pipeline/data/${item.dataset}
  validate:
    matrix:
      dataset: ${run.datasets}
    cmd: fffner stage validate ${item}
    deps:
      - work/pipeline/data/${item.dataset}
      - fffner/__init__.py
      - fffner/annotation
      - fffner/datasets
      - fffner/errors.py
      - fffner/installation.py
      - fffner/pipeline/__init__.py
      - fffner/pipeline/data_suites.py
      - fffner/pipeline/expectations.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/validate.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
    outs:
      - work/pipeline/validation/${item.dataset}.json
  split:
    matrix:
      dataset: ${run.datasets}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage split ${item}
    deps:
      - work/pipeline/data/${item.dataset}
      - work/pipeline/validation/${item.dataset}.json
      - fffner/__init__.py
      - fffner/annotation
      - fffner/datasets
      - fffner/errors.py
      - fffner/installation.py
      - fffner/pipeline/__init__.py
      - fffner/pipeline/data_suites.py
      - fffner/pipeline/expectations.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/split.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
    params:
      - data.seed
    outs:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
  propose:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage propose ${item}
    deps:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - fffner/__init__.py
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/fitting.py
      - fffner/pipeline/stages/propose.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal
  sample:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage sample ${item}
    deps:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal
      - fffner/__init__.py
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/example_suites.py
      - fffner/pipeline/expectations.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/fitting.py
      - fffner/pipeline/stages/sample.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
      - methods.${item.method}.sample
      - methods.${item.method}.model
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/samples
  train:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage train ${item}
    deps:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/samples
      - fffner/__init__.py
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/fitting.py
      - fffner/pipeline/stages/train.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
      - methods.${item.method}.sample
      - methods.${item.method}.train
      - methods.${item.method}.model
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/model
  score:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage score ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/model
      - work/pipeline/data/${item.dataset}
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - fffner/__init__.py
      - fffner/annotation
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/fitting.py
      - fffner/pipeline/stages/score.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - score
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
      - methods.${item.method}.sample
      - methods.${item.method}.train
      - methods.${item.method}.model
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/scores
  evaluate:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage evaluate ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/scores
      - fffner/__init__.py
      - fffner/config
      - fffner/decoding.py
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/evaluate.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
    params:
      - evaluate
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/evaluation
  distill:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
      student: ${distill.students}
    cmd: fffner stage distill ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/model
      - work/pipeline/data/${item.dataset}
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - fffner/__init__.py
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/distill.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - seed
      - backbones
      - distill.sentences
      - distill.sample
      - distill.train
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/model
  score_student:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
      student: ${distill.students}
    cmd: fffner stage score ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/model
      - work/pipeline/data/${item.dataset}
      - fffner/__init__.py
      - fffner/annotation
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/fitting.py
      - fffner/pipeline/stages/score.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - score
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
      - methods.${item.method}.sample
      - methods.${item.method}.train
      - methods.${item.method}.model
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/scores
  evaluate_student:
    matrix:
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
      student: ${distill.students}
    cmd: fffner stage evaluate ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/scores
      - fffner/__init__.py
      - fffner/config
      - fffner/decoding.py
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/pipeline/__init__.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/evaluate.py
      - fffner/records.py
      - fffner/storage
      - fffner/text
    params:
      - evaluate
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/evaluation
  report:
    cmd: fffner stage report
    deps:
      - work/pipeline/runs
      - work/pipeline/validation
      - fffner/__init__.py
      - fffner/datasets
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/pipeline/__init__.py
      - fffner/pipeline/benchmark.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/report.py
      - fffner/records.py
      - fffner/reporting
      - fffner/storage
      - fffner/text
    params:
      - run
      - distill.students
    outs:
      - reports/report.html
      - reports/summary.md:
          cache: false
      - reports/metrics.json:
          cache: false
      - reports/plots:
          cache: false
  preset:
    matrix:
      preset: ${presets.names}
    cmd: fffner benchmark ${item}
    deps:
      - work/pipeline/sources
      - fffner/__init__.py
      - fffner/annotation
      - fffner/config
      - fffner/datasets
      - fffner/decoding.py
      - fffner/encoders
      - fffner/errors.py
      - fffner/evaluation
      - fffner/formats
      - fffner/installation.py
      - fffner/labellers
      - fffner/methods
      - fffner/model
      - fffner/pipeline/__init__.py
      - fffner/pipeline/benchmark.py
      - fffner/pipeline/code.py
      - fffner/pipeline/data_suites.py
      - fffner/pipeline/example_suites.py
      - fffner/pipeline/expectations.py
      - fffner/pipeline/graph.py
      - fffner/pipeline/job.py
      - fffner/pipeline/outputs.py
      - fffner/pipeline/params.py
      - fffner/pipeline/plan.py
      - fffner/pipeline/runs.py
      - fffner/pipeline/stage.py
      - fffner/pipeline/stages/__init__.py
      - fffner/pipeline/stages/distill.py
      - fffner/pipeline/stages/evaluate.py
      - fffner/pipeline/stages/fitting.py
      - fffner/pipeline/stages/ingest.py
      - fffner/pipeline/stages/propose.py
      - fffner/pipeline/stages/report.py
      - fffner/pipeline/stages/sample.py
      - fffner/pipeline/stages/score.py
      - fffner/pipeline/stages/split.py
      - fffner/pipeline/stages/train.py
      - fffner/pipeline/stages/validate.py
      - fffner/progress.py
      - fffner/records.py
      - fffner/reporting
      - fffner/storage
      - fffner/text
      - fffner/training
    params:
      - presets
      - data
      - seed
      - backbones
      - methods
      - score
      - evaluate
      - distill
    outs:
      - reports/${item.preset}/report.html
    metrics:
      - reports/${item.preset}/metrics.json:
          cache: false
metrics:
  - reports/metrics.json
plots:
  - Loss:
      x: epoch
      y:
        reports/plots/loss.csv: loss
      template: scatter
  - F1:
      x: f1
      y:
        reports/plots/f1.csv: system
      template: scatter
  - Confusions:
      x: predicted
      y:
        reports/plots/confusions.csv: actual
      template: confusion
