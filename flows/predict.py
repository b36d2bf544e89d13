"""The flow behind the `fffner/predict` deployment."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger

from fffner.errors import FffnerError
from fffner.pipeline.params import Params
from fffner.pipeline.shards import ShardJob
from fffner.tasks.cluster import connect
from fffner.tasks.stages import predict_shard


@flow(name="fffner")
def predict(
    corpus: str,
    output: str,
    model: str = "models/current",
    to: str = "jsonl",
    lines: bool = False,
    threshold: float | None = None,
    nested: bool = False,
    params: dict[str, Any] | None = None,
) -> None:
    """Find the entities in every file of a folder. Finished files are not done again.

    Args:
        corpus: A folder of text files. Each is one task. Paths are relative to the workspace.
        output: A folder for the results: one file for each of the corpus.
        model: A model folder.
        to: The output's format.
        lines: Plain text is one record a line, not one a file.
        threshold: The lowest score kept. By default the model's own.
        nested: Also keep entities that lie inside another.
        params: Changes to params.yaml, such as {"cluster": {"gpu": true}}.
    """
    job = ShardJob(Path(model).resolve(), Path(corpus).resolve(), Path(output).resolve(), to, lines, threshold, nested)
    shards = job.shards()
    with connect(Params.load(Path.cwd(), params).cluster, job.corpus) as cluster:
        outcomes = [cluster.start(predict_shard, {"job": job, "shard": shard}, runs_model=True) for shard in shards]
        while running := [outcome for outcome in outcomes if not outcome.done()]:
            cluster.wait(running)
    if errors := [error for outcome in outcomes if (error := outcome.exception())]:
        raise FffnerError(
            f"{len(errors)} of {len(shards)} files failed; all the others are done. The first: {errors[0]}"
        )
    get_run_logger().info("The results of %d files are in %s", len(shards), job.output)
