"""Ends the flow runs that a stopped `fffner serve` left behind. Each would hold its deployment's slot for good."""

import logging
import time
from typing import Any

import httpx

from fffner.errors import FffnerError

logger = logging.getLogger(__name__)

_FINAL_STATES = {"PENDING": "CRASHED", "RUNNING": "CRASHED", "CANCELLING": "CANCELLED"}
_MESSAGE = "`fffner serve` stopped during this run."
_TRIES = 10


def end_dead_runs(api: httpx.Client, pool: str) -> None:
    """Call this before the pool's worker starts, when none of the pool's runs can be alive."""
    in_pool = {"work_pools": {"name": {"any_": [pool]}}}
    under_way = {"state": {"type": {"any_": list(_FINAL_STATES)}}}
    while runs := _call(api, "POST", "flow_runs/filter", {**in_pool, "flow_runs": under_way}):
        for run in runs:
            logger.warning("The flow run %s was under way when the server stopped.", run["name"])
            state = {"type": _FINAL_STATES[run["state_type"]], "message": _MESSAGE}
            _call(api, "POST", f"flow_runs/{run['id']}/set_state", {"state": state, "force": True})
    for deployment in _call(api, "POST", "deployments/filter", in_pool):
        if limit := deployment["global_concurrency_limit"]:
            _call(api, "PATCH", f"v2/concurrency_limits/{limit['id']}", {"active_slots": 0})


def _call(api: httpx.Client, method: str, path: str, body: dict[str, Any]) -> Any:
    for _ in range(_TRIES):
        response = api.request(method, path, json=body)
        if response.is_success:
            return response.json() if response.content else None
        if response.status_code != httpx.codes.SERVICE_UNAVAILABLE:  # which says that SQLite is busy
            break
        time.sleep(1)
    raise FffnerError(f"The Prefect server answered {path} with {response.status_code}: {response.text[:200]}")
