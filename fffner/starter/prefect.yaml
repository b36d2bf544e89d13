# `fffner serve` registers these deployments, and runs them in this folder.
name: fffner

pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $FFFNER_WORKSPACE }}"

deployments:
  - name: benchmark
    entrypoint: fffner.flows.benchmark.benchmark
    work_pool:
      name: fffner

  - name: predict
    entrypoint: fffner.flows.predict.predict
    work_pool:
      name: fffner

  - name: retrain
    entrypoint: fffner.flows.retrain.retrain
    work_pool:
      name: fffner
    concurrency_limit: 1
    # `fffner serve` fills these in from `retrain` in params.yaml.
    schedules:
      - slug: params
        cron: "{{ $FFFNER_RETRAIN_CRON }}"
        timezone: "{{ $FFFNER_RETRAIN_TIMEZONE }}"
        active: "{{ $FFFNER_RETRAIN_ACTIVE }}"
