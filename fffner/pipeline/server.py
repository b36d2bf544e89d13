"""What `fffner serve` does: a Prefect server on loopback, the deployments of prefect.yaml, and a process worker."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import httpx
from filelock import FileLock, Timeout

from fffner.errors import ConfigError, FffnerError
from fffner.pipeline.params import Params
from fffner.pipeline.programs import NO_TELEMETRY, STOP_SECONDS, in_background
from fffner.storage.locks import locked

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
_POOL = "fffner"
_ANY_CRON = "0 3 * * *"  # for a schedule that is registered as paused
_PREFECT = [sys.executable, "-m", "prefect"]
_SERVER = [sys.executable, "-m", "uvicorn", "--factory", "fffner.tasks.origin_guard:create_app", "--log-level=warning"]
_START_SECONDS = 300
_TRIES = 10
# The state that a flow run is given if the server stopped while it was in one of these.
_FINAL_STATES = {"PENDING": "CRASHED", "RUNNING": "CRASHED", "CANCELLING": "CANCELLED"}


def run_server(workspace: Path, port: int) -> None:
    """Run until interrupted. The server's database stays in the workspace's `.prefect` folder."""
    environment = _environment(workspace, port)
    (home := Path(environment["PREFECT_HOME"])).mkdir(exist_ok=True)
    # A background job inherits SIGINT as ignored. SIGHUP needs no handler: see `in_background`.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home / "serve.lock", timeout=STOP_SECONDS + 5))
        except Timeout:
            raise ConfigError(f"Another `fffner serve` is running in {workspace}. Stop that one first.") from None
        with locked(home):  # If the last `fffner serve` was killed, wait until its server and worker have stopped.
            pass
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                raise ConfigError(f"Port {port} of {HOST} is in use. Stop what listens there, or pass --port.")
        server = stack.enter_context(in_background([*_SERVER, "--host", HOST, "--port", str(port)], environment, home))
        with _api(environment) as api:
            _wait_until_healthy(server, api)
            _prefect(environment, "work-pool", "create", _POOL, "--type", "process", "--overwrite")
            _prefect(environment, "deploy", "--all")
            _end_dead_runs(api)
        command = [*_PREFECT, "worker", "start", "--pool", _POOL, "--type", "process"]
        worker = stack.enter_context(in_background(command, environment, home))
        logger.info("Ready at http://%s:%d. Try: prefect deployment run fffner/benchmark --watch", HOST, port)
        while server.poll() is None and worker.poll() is None:
            time.sleep(1)
        stopped = "worker" if server.poll() is None else "server"
        raise FffnerError(f"The Prefect {stopped} stopped; its output is above.")


def _environment(workspace: Path, port: int) -> dict[str, str]:
    retrain = Params.load(workspace).retrain
    return {
        **os.environ,
        **NO_TELEMETRY,
        "FFFNER_WORKSPACE": str(workspace),
        "FFFNER_RETRAIN_CRON": retrain.cron or _ANY_CRON,
        "FFFNER_RETRAIN_TIMEZONE": retrain.timezone,
        "FFFNER_RETRAIN_ACTIVE": str(bool(retrain.cron)).lower(),
        "PREFECT_HOME": str(workspace / ".prefect"),
        "PREFECT_API_URL": f"http://{HOST}:{port}/api",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": f"http://{HOST}:{port},http://localhost:{port}",
        "PREFECT_CLI_PROMPT": "false",
        "PREFECT_LOGGING_EXTRA_LOGGERS": "fffner",
    }


def _api(environment: dict[str, str]) -> httpx.Client:
    user, _, password = environment.get("PREFECT_API_AUTH_STRING", "").partition(":")
    auth = (user, password) if user else None
    return httpx.Client(base_url=environment["PREFECT_API_URL"], auth=auth, timeout=60, trust_env=False)


def _prefect(environment: dict[str, str], *arguments: str) -> None:
    done = subprocess.run(
        [*_PREFECT, *arguments], env=environment, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise FffnerError(f"`prefect {' '.join(arguments)}` failed:\n{done.stdout}{done.stderr}")


def _wait_until_healthy(server: subprocess.Popen[bytes], api: httpx.Client) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if api.get("health").is_success:
                return
        time.sleep(0.5)
    raise FffnerError("The Prefect server did not start; its output is above.")


def _end_dead_runs(api: httpx.Client) -> None:
    """End the flow runs that a stopped server left behind, as each would block its deployment for ever.

    Call this before the worker starts, when no run can be alive.
    """
    in_pool = {"work_pools": {"name": {"any_": [_POOL]}}}
    under_way = {"state": {"type": {"any_": list(_FINAL_STATES)}}}
    while runs := _call(api, "POST", "flow_runs/filter", {**in_pool, "flow_runs": under_way}):
        for run in runs:
            logger.warning("The flow run %s was under way when the server stopped.", run["name"])
            state = {"type": _FINAL_STATES[run["state_type"]], "message": "`fffner serve` stopped during this run."}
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
