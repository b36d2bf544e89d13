"""Runs the programs that a workspace relies on, with their telemetry off."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from fffner.errors import OutputError

DVC = (sys.executable, "-m", "dvc")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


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
