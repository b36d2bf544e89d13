"""The peak memory of a command."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

# A forked child starts with its parent's peak, so a fresh, small interpreter starts the command and reports on it.
_REPORTER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_bytes(command: Sequence[str | Path], environment: Mapping[str, str] = os.environ) -> int:
    """Run a command to its end, and return its largest resident size."""
    output = subprocess.check_output([sys.executable, "-c", _REPORTER, *command], env=environment)
    return int(output) * (1 if sys.platform == "darwin" else 1024)
