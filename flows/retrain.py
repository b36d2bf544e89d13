"""The flow behind the `fffner/retrain` deployment."""

from pathlib import Path
from typing import Any

from prefect import flow

from fffner.pipeline.benchmark import describe_error
from fffner.pipeline.params import Params
from fffner.retraining.job import retrain as retrain_workspace
from fffner.retraining.summary import describe_failure, describe_outcome
from fffner.tasks.cluster import this_process
from fffner.tasks.retraining import StepChain, publish_decision


@flow(name="fffner")
def retrain(params: dict[str, Any] | None = None, force: bool = False) -> None:
    """Train on the workspace's inbox if it has changed, and promote the result if it is no worse.

    Args:
        params: Changes to params.yaml, such as {"retrain": {"tolerance": 0}}.
        force: Train even if nothing is new.
    """
    with this_process() as cluster:
        steps = StepChain(cluster)
        try:
            outcome = retrain_workspace(Path.cwd(), Params.load(Path.cwd(), params), force=force, step=steps)
        except Exception as error:
            publish_decision(describe_failure(describe_error(error)))
            raise
        publish_decision(describe_outcome(outcome), wait_for=steps.upstream)
