"""How `fffner predict -o FOLDER/` scales: `corpus.py cores|memory|pdf MODEL`. Each takes about two minutes at most.

`cores` and `memory` need Linux, and `cores` needs two idle cores. Give `memory` a small model, which shows growth best.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import fffner

SAMPLE = Path(__file__).parent.parent / "data" / "sample" / "train.jsonl"


def sentences() -> Iterator[str]:
    texts, chance = [record.text for record in fffner.read(SAMPLE)], random.Random(0)
    while True:
        yield chance.choice(texts)


def command(model: str, corpus: Path, output: Path) -> list[str]:
    return [sys.executable, "-m", "fffner", "predict", model, str(corpus), "-o", f"{output}/"]


def write_files(folder: Path, count: int, sentences_each: int) -> Path:
    folder.mkdir()
    texts = sentences()
    for number in range(count):
        (folder / f"{number}.txt").write_text(" ".join(islice(texts, sentences_each)), "utf-8")
    return folder


def cores(model: str, folder: Path, count: int, table: bool) -> None:
    """`count` sentences, in files of 20 or in one table. Start-up is the time that one sentence takes."""
    if table:
        with (corpus := folder / "table.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "text"), *enumerate(islice(sentences(), count))])
    else:
        corpus = write_files(folder / "corpus", count // 20, 20)
    tiny, usable = write_files(folder / "tiny", 1, 1), sorted(os.sched_getaffinity(0))

    def seconds(source: Path, name: str, cores: int) -> float:
        os.sched_setaffinity(0, usable[:cores])
        started = time.perf_counter()
        environment = os.environ | {"OMP_NUM_THREADS": str(cores)}
        subprocess.run(command(model, source, folder / name), check=True, env=environment)
        return time.perf_counter() - started

    start_up = min(seconds(tiny, name, 2) for name in ("cold", "warm"))
    one, two = seconds(corpus, "one", 1), seconds(corpus, "two", 2)
    same = all(path.read_bytes() == (folder / "two" / path.name).read_bytes() for path in folder.glob("one/*.jsonl"))
    print(f"One core: {one:.1f} s. Two cores: {two:.1f} s. Start-up: {start_up:.1f} s. Same results: {same}.")
    print(f"Two cores give {one / two:.2f} times one, and {(one - start_up) / (two - start_up):.2f} after start-up.")


def memory(model: str, folder: Path) -> None:
    """The peak of all processes together, on files of one sentence. A page that they share counts once."""
    for count in (1000, 10_000):
        corpus = write_files(folder / f"corpus-{count}", count, 1)
        run, peak = psutil.Popen([*command(model, corpus, folder / f"out-{count}"), "--workers", "2"]), 0
        while run.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_full_info().pss for process in [run, *run.children()]))
            time.sleep(0.25)
        if run.returncode:
            sys.exit(run.returncode)
        print(f"{count:,} files: {peak / 1e6:,.0f} MB.")


def pdf(model: str, folder: Path, pages: int = 10) -> None:
    """Processor time, on pages of 50 lines with an embedded font."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    lines = iter(textwrap.wrap(" ".join(islice(sentences(), 100 * pages)), 90))
    with rc_context({"pdf.fonttype": 42, "text.parse_math": False}), PdfPages(path := folder / "a.pdf") as file:
        for _ in range(pages):
            page = Figure(figsize=(8.5, 11))
            page.text(0.1, 0.92, "\n".join(islice(lines, 50)), size=10, va="top")
            file.savefig(page)
    loaded = fffner.load(model)
    loaded.predict(next(iter(fffner.read(path))).text[:500])  # loads the libraries
    started = time.process_time()
    records = list(fffner.read(path))
    reading = time.process_time() - started
    words = sum(len(record.text.split()) for record in loaded.predict_many(records))
    predicting = time.process_time() - started - reading
    print(f"{pages} pages, {words:,} words. Reading: {reading:.3f} s. Predicting: {predicting:.2f} s.")
    print(f"Reading costs {reading / predicting:.1%} of predicting.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["cores", "memory", "pdf"])
    parser.add_argument("model")
    parser.add_argument("--sentences", type=int, default=1200, help="the size of the corpus for `cores`")
    parser.add_argument("--table", action="store_true", help="for `cores`, one table in the place of many files")
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        if given.part == "cores":
            cores(given.model, Path(folder), given.sentences, given.table)
        else:
            (memory if given.part == "memory" else pdf)(given.model, Path(folder))


if __name__ == "__main__":
    main()
