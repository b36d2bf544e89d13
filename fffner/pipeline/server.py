"""What `fffner serve` does: a Prefect server on loopback, the deployments of prefect.yaml, and a process worker."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

from fffner.errors import ConfigError, FffnerError
from fffner.pipeline.params import Params
from fffner.pipeline.programs import NO_TELEMETRY

logger = logging.getLogger(__name__)

HOST = "127.0.0.1"
_POOL = "fffner"
_ANY_CRON = "0 3 * * *"  # for a schedule that is registered as paused
_PREFECT = [sys.executable, "-m", "prefect"]
_START_SECONDS, _STOP_SECONDS = 300, 20


def run_server(workspace: Path, port: int) -> None:
    """Run until interrupted. The server's database stays in the workspace's `.prefect` folder."""
    retrain = Params.load(workspace).retrain
    with socket.socket() as probe:
        if probe.connect_ex((HOST, port)) == 0:
            raise ConfigError(f"Port {port} of {HOST} is in use. Stop what listens there, or pass --port.")
    home = workspace / ".prefect"
    home.mkdir(exist_ok=True)
    environment = {
        **os.environ,
        **NO_TELEMETRY,
        "FFFNER_WORKSPACE": str(workspace),
        "FFFNER_RETRAIN_CRON": retrain.cron or _ANY_CRON,
        "FFFNER_RETRAIN_TIMEZONE": retrain.timezone,
        "FFFNER_RETRAIN_ACTIVE": str(bool(retrain.cron)).lower(),
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": f"http://{HOST}:{port}/api",
        "PREFECT_CLI_PROMPT": "false",
        "PREFECT_LOGGING_EXTRA_LOGGERS": "fffner",
    }
    # SIGINT too: a background job inherits it as ignored, and the worker, which stops by it, would inherit that.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with ExitStack() as stack:
        server = stack.enter_context(_started(environment, "server", "start", "--host", HOST, "--port", str(port)))
        _wait_until_healthy(server, port)
        _prefect(environment, "work-pool", "create", _POOL, "--type", "process", "--overwrite")
        _prefect(environment, "deploy", "--all")
        worker = stack.enter_context(_started(environment, "worker", "start", "--pool", _POOL, "--type", "process"))
        logger.info("Ready at http://%s:%d. Try: prefect deployment run fffner/benchmark --watch", HOST, port)
        while server.poll() is None and worker.poll() is None:
            time.sleep(1)
        raise FffnerError(
            f"The Prefect {'worker' if server.poll() is None else 'server'} stopped; its output is above."
        )


@contextmanager
def _started(environment: dict[str, str], *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """In a process group of its own, so that the worker can stop before the server, and with its flow runs."""
    process = subprocess.Popen([*_PREFECT, *arguments], env=environment, stdout=sys.stderr, start_new_session=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


def _prefect(environment: dict[str, str], *arguments: str) -> None:
    done = subprocess.run([*_PREFECT, *arguments], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise FffnerError(f"`prefect {' '.join(arguments)}` failed:\n{done.stdout}{done.stderr}")


def _wait_until_healthy(server: subprocess.Popen[bytes], port: int) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        connection = HTTPConnection(HOST, port, timeout=5)
        try:
            connection.request("GET", "/api/health")
            if connection.getresponse().status == 200:
                return
        except OSError:
            pass
        finally:
            connection.close()
        time.sleep(0.5)
    raise FffnerError("The Prefect server did not start; its output is above.")
