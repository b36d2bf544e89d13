"""Plays a sequence of drops through the fffner/retrain deployment, with real sentences and the default backbone."""

import argparse
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from fffner.config.base import merge
from fffner.config.sources import read_yaml
from fffner.formats import write
from fffner.pipeline.programs import NO_TELEMETRY
from fffner.pipeline.stages.ingest import ingest
from fffner.pipeline.workspace import create_workspace
from fffner.records import Record
from fffner.retraining.registry import Registry
from fffner.storage.tables import read_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--benchmark-folder", type=Path, help="local copies of the benchmark sets")
    parser.add_argument("--port", type=int, default=4217)
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        data, workspace = Path(folder, "conll2003"), Path(folder, "workspace")
        ingest("conll2003", data, benchmark_folder=options.benchmark_folder)
        train, dev = (list(read_records(data / f"{split}.parquet")) for split in ("train", "dev"))
        create_workspace(workspace)
        write(random.Random(0).sample(dev, 150), "conll", workspace / "gold.conll")
        params = merge(read_yaml(workspace / "params.yaml"), {"retrain": {"gold": "gold.conll", "cron": ""}})
        YAML().dump(params, workspace / "params.yaml")
        print("| Drop | Flow run | Seconds | New model's F1 | Current model's F1 | Serves after |")
        print("|---|---|---:|---:|---:|---|")
        with serving(workspace, options.port) as environment:
            for title in drops(random.Random(0).sample(train, 45), workspace / "data" / "annotations"):
                print(f"| {title} | {' | '.join(run_flow(workspace, environment))} |", flush=True)


def drops(sentences: list[Record], inbox: Path) -> Iterator[str]:
    first, more = sentences[:20], sentences[20:]
    write([*relabelled(first[:8], {"LOC": "ORG"}), *first[8:]], "conll", inbox / "first.conll")
    yield "20 sentences; in 8, any place is labelled an organisation"
    yield "Nothing new"
    write(more, "jsonl", inbox / "more.jsonl")
    yield "25 more"
    write(first[:8], "jsonl", inbox / "corrected.jsonl")
    yield "Those 8, corrected"
    (inbox / "bad.jsonl").write_text((inbox / "more.jsonl").read_text("utf-8")[:-40], "utf-8")
    yield "A file that is cut short"
    write(relabelled(more, {"PER": "LOC", "LOC": "PER"}), "jsonl", inbox / "bad.jsonl")
    yield "The 25, with people and places swapped"


def relabelled(records: list[Record], changes: Mapping[str, str]) -> list[Record]:
    return [
        replace(record, entities=tuple(replace(e, label=changes.get(e.label, e.label)) for e in record.entities))
        for record in records
    ]


def run_flow(workspace: Path, environment: Mapping[str, str]) -> list[str]:
    known, started = len(Registry(workspace).read().versions), time.monotonic()
    command = [sys.executable, "-m", "prefect", "deployment", "run", "fffner/retrain", "--watch"]
    failed = subprocess.run(command, cwd=workspace, env=environment, stdout=sys.stderr).returncode
    ledger = Registry(workspace).read()
    scores = [score for made in ledger.versions[known:] for score in (made.comparison.new, made.comparison.current)]
    cells = [f"{score.f1:.1f}" if score else "" for score in scores or [None, None]]
    return ["failed" if failed else "completed", f"{time.monotonic() - started:.0f}", *cells, *ledger.served[-1:]]


@contextmanager
def serving(workspace: Path, port: int) -> Iterator[dict[str, str]]:
    log = workspace.with_suffix(".log")
    with log.open("w") as file:
        command = [sys.executable, "-m", "fffner", "serve", "--port", str(port)]
        server = subprocess.Popen(command, cwd=workspace, stdout=file, stderr=file)
    try:
        while "Ready at" not in log.read_text():
            if server.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(1)
        yield {**os.environ, **NO_TELEMETRY, "PREFECT_API_URL": f"http://127.0.0.1:{port}/api"}
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
