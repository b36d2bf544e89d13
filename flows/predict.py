"""The flow behind the `fffner/predict` deployment."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger

from fffner.errors import FffnerError
from fffner.pipeline.params import Params
from fffner.pipeline.shards import shard_jobs
from fffner.tasks.cluster import connect
from fffner.tasks.jobs import error_of, run_jobs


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
    text_column: str | None = None,
) -> None:
    """Find the entities in every file of a folder. Finished files are not done again.

    Args:
        corpus: A folder of text files. Each is one task. Paths are relative to the workspace.
        output: A folder for the results: one file for each of the corpus.
        model: A model folder.
        to: The output's format. Spans are written as CSV.
        lines: Plain text is one record a line, not one a file.
        threshold: The lowest score kept. By default the model's own.
        nested: Also keep entities that lie inside another.
        params: Changes to params.yaml, such as {"cluster": {"gpu": true}}.
        text_column: The column or key that holds the text.
    """
    folders = Path(model), Path(corpus), Path(output)
    jobs = shard_jobs(*folders, to=to, lines=lines, threshold=threshold, nested=nested, text_column=text_column)
    with connect(Params.load(Path.cwd(), params).cluster, Path(corpus).resolve()) as cluster:
        errors = [error for future in run_jobs(cluster, jobs).values() if (error := error_of(future))]
    if errors:
        raise FffnerError(f"{len(errors)} of {len(jobs)} files failed; all the others are done. The first: {errors[0]}")
    get_run_logger().info("The results of %d files are in %s", len(jobs), Path(output).resolve())
