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
