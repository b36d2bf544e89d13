# Every stage is `fffner stage NAME`; params.yaml chooses the runs.
stages:
  # A matrix cannot look up a path by name, so custom data sets reach `ingest` through their hashes.
  watch:
    foreach: ${data.custom}
    do:
      cmd: fffner stage watch --dataset '${key}'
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
      - fffner/stages/ingest.py
      - fffner/datasets
      - fffner/formats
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
      - fffner/stages/validate.py
      - fffner/validation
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
      - fffner/stages/split.py
      - fffner/datasets/folds.py
    params:
      - data.seed
    outs:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}

  propose:
    matrix: &runs
      dataset: ${run.datasets}
      method: ${run.methods}
      backbone: ${run.backbones}
      shots: ${run.shots}
      fold: ${run.folds}
    cmd: fffner stage propose ${item}
    deps:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - fffner/stages/fit.py
      - fffner/fitting.py
      - fffner/config/method.py
      - fffner/methods
      - fffner/modeling
      - fffner/text
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.propose
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal

  sample:
    matrix: *runs
    cmd: fffner stage sample ${item}
    deps:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal
      - fffner/stages/fit.py
      - fffner/fitting.py
      - fffner/config/method.py
      - fffner/methods
      - fffner/modeling
      - fffner/text
    params:
      - seed
      - backbones
      - methods.${item.method}.recipe
      - methods.${item.method}.sample
      - methods.${item.method}.model
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/samples

  train:
    matrix: *runs
    cmd: fffner stage train ${item}
    deps:
      - work/pipeline/folds/${item.dataset}/${item.shots}-${item.fold}
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/proposal
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/samples
      - fffner/stages/fit.py
      - fffner/fitting.py
      - fffner/config/method.py
      - fffner/methods
      - fffner/modeling
      - fffner/text
      - fffner/model_folder.py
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
    matrix: *runs
    cmd: fffner stage score ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/model
      - work/pipeline/data/${item.dataset}
      - fffner/stages/score.py
      - fffner/prediction.py
      - fffner/methods
      - fffner/modeling
      - fffner/text
    params:
      - score
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/scores

  evaluate:
    matrix: *runs
    cmd: fffner stage evaluate ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/scores
      - fffner/stages/evaluate.py
      - fffner/decoding.py
      - fffner/evaluation
    params:
      - evaluate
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
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/model
      - work/pipeline/data/${item.dataset}
      - fffner/stages/distill.py
      - fffner/distillation.py
      - fffner/unlabelled.py
      - fffner/prediction.py
      - fffner/fitting.py
      - fffner/config/method.py
      - fffner/methods
      - fffner/modeling
      - fffner/text
    params: [seed, backbones, distill.sentences, distill.sample, distill.train]
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/model

  score_student:
    matrix: *students
    cmd: fffner stage score ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/model
      - work/pipeline/data/${item.dataset}
      - fffner/stages/score.py
      - fffner/prediction.py
      - fffner/methods
      - fffner/modeling
      - fffner/text
    params:
      - score
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/scores

  evaluate_student:
    matrix: *students
    cmd: fffner stage evaluate ${item}
    deps:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/scores
      - fffner/stages/evaluate.py
      - fffner/decoding.py
      - fffner/evaluation
    params:
      - evaluate
    outs:
      - work/pipeline/runs/${item.dataset}/${item.method}/${item.backbone}/${item.shots}-${item.fold}/students/${item.student}/evaluation

  report:
    cmd: fffner stage report
    deps:
      - work/pipeline/runs
      - work/pipeline/validation
      - fffner/stages/report.py
      - fffner/reporting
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

  # A preset keeps its runs in work/benchmark, shared with the Prefect flow, and skips those that have finished.
  preset:
    foreach: ${presets.names}
    do:
      cmd: fffner benchmark --preset '${item}'
      deps:
        - work/pipeline/sources
        - fffner/presets.py
        - fffner/stages
        - fffner/methods
        - fffner/modeling
        - fffner/reporting
      params: [presets, seed, data, backbones, methods, score, evaluate]
      outs:
        - reports/${item}/report.html
      metrics:
        - reports/${item}/metrics.json:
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
