"""What `fffner serve` does: a Prefect server on loopback, the deployments of prefect.yaml, and a process worker."""

import fcntl
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from fffner.errors import ConfigError, FffnerError
from fffner.pipeline.dead_runs import end_dead_runs
from fffner.pipeline.params import Params
from fffner.pipeline.programs import NO_TELEMETRY
from fffner.pipeline.supervisor import STOP_SECONDS

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
_POOL = "fffner"
_ANY_CRON = "0 3 * * *"  # for a schedule that is registered as paused
_PREFECT = [sys.executable, "-m", "prefect"]
_SERVER = [
    sys.executable,
    "-m",
    "uvicorn",
    "--factory",
    "fffner.tasks.origin_guard:create_app",
    "--log-level=warning",
]
_START_SECONDS = 300


def run_server(workspace: Path, port: int) -> None:
    """Run until interrupted. The server's database stays in the workspace's `.prefect` folder."""
    environment = _environment(workspace, port)
    # SIGINT too, which a background job inherits as ignored. SIGHUP needs no handler: see supervisor.py.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        lock = stack.enter_context(_only_server(Path(environment["PREFECT_HOME"])))
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                raise ConfigError(f"Port {port} of {HOST} is in use. Stop what listens there, or pass --port.")
        server = stack.enter_context(_started([*_SERVER, "--host", HOST, "--port", str(port)], environment, lock))
        with _api(environment) as api:
            _wait_until_healthy(server, api)
            _prefect(environment, "work-pool", "create", _POOL, "--type", "process", "--overwrite")
            _prefect(environment, "deploy", "--all")
            end_dead_runs(api, _POOL)
        command = [*_PREFECT, "worker", "start", "--pool", _POOL, "--type", "process"]
        worker = stack.enter_context(_started(command, environment, lock))
        logger.info("Ready at http://%s:%d. Try: prefect deployment run fffner/benchmark --watch", HOST, port)
        while server.poll() is None and worker.poll() is None:
            time.sleep(1)
        raise FffnerError(
            f"The Prefect {'worker' if server.poll() is None else 'server'} stopped; its output is above."
        )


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


@contextmanager
def _only_server(home: Path) -> Iterator[int]:
    """Yield a locked descriptor. The supervisors inherit it, so it is held until a server's last process ends."""
    home.mkdir(exist_ok=True)
    deadline = time.monotonic() + STOP_SECONDS + 5
    with (home / "serve.lock").open("wb") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise ConfigError(f"Another `fffner serve` is running in {home.parent}. Stop that one first.")
            time.sleep(0.2)
        yield lock.fileno()


@contextmanager
def _started(command: list[str], environment: dict[str, str], lock: int) -> Iterator[subprocess.Popen[bytes]]:
    """In a process group of its own, so that the worker can stop before the server, and with its flow runs."""
    supervised = [sys.executable, "-m", "fffner.pipeline.supervisor", *command]
    process = subprocess.Popen(
        supervised, env=environment, stdin=subprocess.PIPE, stdout=sys.stderr, pass_fds=[lock], start_new_session=True
    )
    try:
        yield process
    finally:
        process.communicate()  # closes the pipe, and waits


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
