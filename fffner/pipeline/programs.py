"""Runs the programs that a workspace relies on, with their telemetry off."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from fffner.errors import OutputError

DVC = (sys.executable, "-m", "dvc")
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}


def run_program(command: Sequence[str], folder: Path, failure: str) -> None:
    """`failure` opens the error's message."""
    done = subprocess.run(command, cwd=folder, env={**os.environ, **NO_TELEMETRY}, capture_output=True, text=True)
    if done.returncode:
        raise OutputError(f"{failure}: {done.stderr.strip()}")
