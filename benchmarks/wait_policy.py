"""Times prediction on all cores under each OpenMP wait policy, on an idle machine and with one core kept busy."""

import argparse
import os
import subprocess
import sys
import time
from itertools import product
from pathlib import Path
from statistics import median

SAMPLE = Path(__file__).parent.parent / "data" / "sample" / "test.jsonl"
# GNU OpenMP's own default is to spin 300,000 times before a thread sleeps.
POLICIES = {
    "spinning": {"OMP_WAIT_POLICY": "ACTIVE", "GOMP_SPINCOUNT": "300000"},
    "passive": {"OMP_WAIT_POLICY": "PASSIVE"},
}


def prediction_seconds(folder: str, sentences: int) -> float:
    import fffner
    from fffner.formats import read_annotations

    model, texts = fffner.load(folder), [record.text for record in read_annotations(SAMPLE)][:sentences]
    list(model.predict_many(texts[:5]))
    started = time.perf_counter()
    list(model.predict_many(texts))
    return time.perf_counter() - started


def measure(folder: str, sentences: int, policy: str, busy: bool) -> float:
    """OpenMP reads its policy once, so each timing has a process of its own."""
    command = [sys.executable, __file__, folder, "--sentences", str(sentences), "--once"]
    other_work = subprocess.Popen([sys.executable, "-c", "while True: pass" if busy else "pass"])
    try:
        return float(subprocess.check_output(command, env=os.environ | POLICIES[policy]))
    finally:
        other_work.kill()
        other_work.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--sentences", type=int, default=40)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--once", action="store_true", help="print one timing, under the present environment")
    options = parser.parse_args()
    if options.once:
        print(prediction_seconds(options.model, options.sentences))
        return
    timings: dict[tuple[bool, str], list[float]] = {}
    for _, busy, policy in product(range(options.repeats), (False, True), POLICIES):
        timings.setdefault((busy, policy), []).append(measure(options.model, options.sentences, policy, busy))
    for (busy, policy), seconds in timings.items():
        each = ", ".join(f"{value:.2f}" for value in seconds)
        print(f"{'one core busy' if busy else 'idle'}, {policy}: median {median(seconds):.2f} s ({each})")


if __name__ == "__main__":
    main()
