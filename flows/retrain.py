"""The flow behind the `fffner/retrain` deployment. Its stages are in `graphs.retrain`."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from fffner.flows import graphs
from fffner.pipeline.jobs import describe_error
from fffner.pipeline.params import Params
from fffner.retraining.summary import describe_failure, describe_outcome
from fffner.tasks.runners import this_process


@flow(name="fffner", flow_run_name="retrain")
def retrain(params: dict[str, Any] | None = None, force: bool = False) -> None:
    """Train on the workspace's inbox if it has changed, and promote the result if it is no worse.

    Args:
        params: Changes to params.yaml, such as {"retrain": {"tolerance": 0}}.
        force: Train even if nothing is new.
    """
    with this_process() as submit:
        try:
            outcome = graphs.retrain(submit, Path.cwd(), Params.load(Path.cwd(), params), force=force)
        except Exception as error:
            submit.call(decision, describe_failure(describe_error(error)))
            raise
        submit.call(decision, describe_outcome(outcome))


def decision(markdown: str) -> None:
    """Show the outcome in the flow run's log, and as its artifact."""
    create_markdown_artifact(markdown, key="fffner-retrain", description=markdown.splitlines()[0].lstrip("# "))
    get_run_logger().info("%s", markdown)
