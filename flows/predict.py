"""The flow behind the `fffner/predict` deployment. Its stages are in `graphs.predict`."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger

from fffner.errors import FffnerError
from fffner.flows import graphs
from fffner.pipeline.params import Params
from fffner.pipeline.shards import PredictOptions, list_shards
from fffner.tasks.runners import connect


@flow(name="fffner", flow_run_name="predict: {corpus}")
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
    skip_bad: bool = False,
) -> None:
    """Find the entities in every file of a folder. Finished files are not done again.

    Args:
        corpus: A folder of texts, tables or documents. Each is one task. Paths are relative to the workspace.
        output: A folder for the results: one file for each of the corpus.
        model: A model folder.
        to: The output's format. Tables are written as CSV.
        lines: Plain text is one record a line, not one a file.
        threshold: The lowest score kept. By default the model's own.
        nested: Also keep entities that lie inside another.
        params: Changes to params.yaml, such as {"cluster": {"gpu": true}}.
        text_column: The column or key that holds the text.
        skip_bad: Go on without the records and files that cannot be read.
    """
    options = PredictOptions(to, lines, threshold, nested, text_column, skip_bad)
    shards = list_shards(Path(model), Path(corpus), Path(output), options)
    with connect(Params.load(Path.cwd(), params).cluster, Path(corpus).resolve()) as submit:
        errors = graphs.predict(submit, shards)
    if errors:
        first = next(iter(errors.values()))
        raise FffnerError(f"{len(errors)} of {len(shards)} files failed; all the others are done. The first: {first}")
    get_run_logger().info("The results of %d files are in %s", len(shards), Path(output).resolve())
