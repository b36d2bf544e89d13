"""How `fffner predict` scales with its input: `streaming.py MODEL`. Times include start-up."""

import sys
import time
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import peak_bytes

from fffner.formats import read

SAMPLE = Path(__file__).parent.parent / "data" / "sample" / "train.jsonl"


def main(model: str) -> None:
    sentences = [record.text for record in read(SAMPLE)]
    words = [word for sentence in sentences for word in sentence.split()]
    inputs = {
        "1 line": (sentences[0], ["--lines"]),
        "400 lines": ("\n".join(islice(cycle(sentences), 400)), ["--lines"]),
        "4,000 lines": ("\n".join(islice(cycle(sentences), 4000)), ["--lines"]),
        "A document of 100,000 words": (" ".join(islice(cycle(words), 100_000)), []),
        "A line of 5,000 words with no punctuation": (" ".join(islice(cycle(filter(str.isalnum, words)), 5000)), []),
    }
    print("| Input | Seconds | Peak GB | Entities |\n|---|---:|---:|---:|")
    with TemporaryDirectory() as folder:
        source, output = Path(folder, "input.txt"), Path(folder, "output.jsonl")
        for name, (text, flags) in inputs.items():
            source.write_text(text, "utf-8")
            started = time.perf_counter()
            peak = peak_bytes([sys.executable, "-m", "fffner", "predict", model, source, "-o", output, *flags])
            seconds = time.perf_counter() - started
            print(f"| {name} | {seconds:.1f} | {peak / 1e9:.2f} | {sum(len(r.entities) for r in read(output))} |")


if __name__ == "__main__":
    main(sys.argv[1])
