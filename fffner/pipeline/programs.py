"""Runs the programs that a workspace relies on (git, DVC and Prefect), to their end or in the background."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fffner.errors import OutputError
from fffner.storage.locks import locked

DVC = (sys.executable, "-m", "dvc")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}
# A background program is killed if it takes longer than this to stop.
STOP_SECONDS = 20


def run_program(
    command: Sequence[str], folder: Path, failure: str, variables: Mapping[str, str] | None = None, feed: str = ""
) -> str:
    """Return the program's output. `feed` is its input, and `failure` opens the error's message."""
    environment = {**os.environ, **NO_TELEMETRY, "PYTHONIOENCODING": "utf-8", **(variables or {})}
    done = subprocess.run(command, cwd=folder, env=environment, input=os.fsencode(feed), capture_output=True)
    if done.returncode:
        raise OutputError(f"{failure}: {done.stderr.decode('utf-8', 'backslashreplace').strip()}")
    return os.fsdecode(done.stdout)


def git_repository(folder: Path) -> Path | None:
    """The top of the git repository that holds the folder. None if there is none, or git is not installed."""
    tops = (folder.resolve(), *folder.resolve().parents) if shutil.which("git") else ()
    return next((top for top in tops if (top / ".git").exists()), None)


@contextmanager
def in_background(command: list[str], environment: dict[str, str], lock: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Run a program during the block. It and its children stop when this process ends, even by SIGKILL.

    The program runs under a supervisor (this module, as a script) in a process group of its own. The supervisor stops
    that group when the pipe from this process closes, and holds a shared lock on `lock` until then.
    """
    supervised = [sys.executable, "-m", __name__, str(lock), *command]
    process = subprocess.Popen(
        supervised, env=environment, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True
    )
    try:
        yield process
    finally:
        process.communicate()  # closes the pipe, and waits


def _supervise(command: list[str]) -> None:
    done = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: done.set())
    # A background job inherits SIGINT as ignored. Prefect's worker stops by it, so it must not inherit that.
    signal.signal(signal.SIGINT, lambda *_: done.set())
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def watch_input() -> None:
        sys.stdin.read()
        done.set()

    threading.Thread(target=watch_input, daemon=True).start()
    while process.poll() is None and not done.wait(0.2):
        pass
    os.killpg(0, signal.SIGTERM)
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_SECONDS)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    with locked(Path(sys.argv[1]), shared=True):
        _supervise(sys.argv[2:])
