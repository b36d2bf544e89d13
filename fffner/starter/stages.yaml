# The benchmark pipeline for DVC. params.yaml chooses the runs, and `dvc dag` draws the stages.
# `&name` marks a stage's output, and `*name` in a later stage's deps is an edge from it.
# Commands take a user's text only through ${item}, which DVC quotes for the shell.
stages:
  # Hashes of the installed code, so that an upgrade or an edit reruns the stages that depend on it.
  code:
    cmd: fffner stage code
    always_changed: true
    outs:
      - &all_code work/pipeline/code/all.txt
      - &core_code work/pipeline/code/core.txt

  # A matrix cannot look up a path by name, so custom datasets reach `ingest` through their hashes.
  watch:
    foreach: ${data.custom}
    do:
      cmd: fffner stage watch
      deps:
        - ${item}
      outs:
        - work/pipeline/sources/${key}.sha256

  ingest:
    matrix: &datasets
      dataset: ${run.datasets}
    cmd: fffner stage ingest ${item}
    deps: [work/pipeline/sources, *all_code]
    params: [data]
    outs:
      - &data work/pipeline/data/${item.dataset}

  validate:
    matrix: *datasets
    cmd: fffner stage validate ${item}
    deps: [*data, *all_code]
    outs:
      - &validation work/pipeline/validation/${item.dataset}.json

  split:
    matrix:
      dataset: ${run.datasets}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage split ${item}
    deps: [*data, *validation, *all_code]
    params: [data.seed]
    outs:
      - &fold work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}

  propose:
    matrix: &runs
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage propose ${item}
    deps: [*fold, *core_code]
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
    outs:
      - &proposal work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal

  sample:
    matrix: *runs
    cmd: fffner stage sample ${item}
    deps: [*fold, *proposal, *core_code]
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
      - methods.${item.method}.sample
      - methods.${item.method}.model
    outs:
      - &samples work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/samples

  train:
    matrix: *runs
    cmd: fffner stage train ${item}
    deps: [*fold, *proposal, *samples, *core_code]
    params:
      - seed
      - backbones
      - methods.${item.method}
    outs:
      - &model work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/model

  # Without a test split it cross-validates on the fold, so it reads the training parameters too.
  score:
    matrix: *runs
    cmd: fffner stage score ${item}
    deps: [*model, *data, *fold, *core_code]
    params:
      - score
      - seed
      - backbones
      - methods.${item.method}
    outs:
      - &scores work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/scores

  evaluate:
    matrix: *runs
    cmd: fffner stage evaluate ${item}
    deps: [*scores, *all_code]
    params: [evaluate]
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/evaluation

  distill:
    matrix: &students
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
      student: ${distill.students}
    cmd: fffner stage distill ${item}
    deps: [*model, *data, *fold, *core_code]
    params: [seed, backbones, distill.sentences, distill.sample, distill.train]
    outs:
      - &student work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/model

  score_student:
    matrix: *students
    cmd: fffner stage score_student ${item}
    deps: [*student, *data, *core_code]
    params: [score]
    outs:
      - &student_scores work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/scores

  evaluate_student:
    matrix: *students
    cmd: fffner stage evaluate_student ${item}
    deps: [*student_scores, *all_code]
    params: [evaluate]
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/evaluation

  # Old outputs stay on disk when a list of runs shrinks, so the lists are among the params.
  report:
    cmd: fffner stage report
    deps: [work/pipeline/runs, work/pipeline/validation, *all_code]
    params: [run, distill.students]
    outs:
      - reports/report.html
      - reports/summary.md: {cache: false}
      - reports/metrics.json: {cache: false}
      - reports/plots: {cache: false}

  # A preset's runs are no matrix, so `fffner benchmark` runs them in work/benchmark, and skips the finished ones.
  preset:
    matrix:
      preset: ${presets.names}
    cmd: fffner benchmark ${item}
    deps: [work/pipeline/sources, *all_code]
    params: [presets, data, seed, backbones, methods, score, evaluate]
    outs:
      - reports/${item.preset}/report.html
    metrics:
      - reports/${item.preset}/metrics.json: {cache: false}

metrics:
  - reports/metrics.json

plots:
  - Loss:
      x: epoch
      y: {reports/plots/loss.csv: loss}
      template: scatter
  - F1:
      x: f1
      y: {reports/plots/f1.csv: system}
      template: scatter
  - Confusions:
      x: predicted
      y: {reports/plots/confusions.csv: actual}
      template: confusion
