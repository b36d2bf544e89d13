"""Runs a command until it ends or standard input closes, and then stops all that it started.

`fffner serve` holds the other end of that pipe, and starts this as the leader of a process group. So the command stops
however `fffner serve` ends, even by SIGKILL.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

STOP_SECONDS = 20


def supervise(command: list[str]) -> None:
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
    supervise(sys.argv[1:])
