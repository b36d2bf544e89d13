"""Commands at a terminal or in a pipe: control characters, and lines that come one by one."""

import json
import os
import pty
import select
import sys
import tty
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import fffner
from fffner.errors import printable

CONTROLS = "\x1b\x07\x7f\x9b\u202e\u2066"
# The readers refuse C0 characters in a label.
LABEL = "P\x7f\x9b\u202eR"


def is_safe(text):
    return not set(text) & set(CONTROLS)


@pytest.fixture
def hostile(run):
    """A file with control characters in its name, its text and its label."""
    records = [{"text": f"Ida{CONTROLS} left", "label": [[0, 3, LABEL]]}, {"text": "no key for spans"}]
    (path := Path(f"a{CONTROLS}.jsonl")).write_text("\n".join(map(json.dumps, records)))
    return path


def test_printable():
    assert printable("a\x1b[2J\r\t\x9b\u202e\udc80\né白\\") == "a\\x1b[2J\\r\\t\\x9b\\u202e\\udc80\né白\\"


def test_errors_in_python_are_printable():
    with pytest.raises(fffner.InputError) as caught:
        fffner.train(f"absent{CONTROLS}")
    assert is_safe(str(caught.value))


def test_findings_logs_and_errors_hold_no_control_character(run, hostile, model, brief):
    outputs = [
        run("check", hostile, *brief[:2]),
        run("evaluate", model, hostile),
        run("train", hostile, "-o", f"m{CONTROLS}", "--method", "tagger", *brief),
        run("convert", f"absent{hostile}", status=1),
        run("train", hostile, "-o", "m", "--label-name", CONTROLS, status=2),
    ]
    for output in outputs:
        assert is_safe(output.out + output.err) and "\\x9b" in output.out + output.err


@pytest.mark.parametrize("to", ["jsonl", "label-studio", "conll", "csv", "html"])
def test_results_are_escaped_on_a_terminal_and_nowhere_else(to, run, hostile, monkeypatch):
    piped = run("convert", hostile, "--to", to).out
    assert LABEL in piped
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        run("convert", hostile, "--to", to)
        print("END", file=stream, flush=True)
        shown = b""
        while not shown.endswith(b"END\n"):
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    shown = shown.decode().removesuffix("END\n")
    assert is_safe(shown) and (shown.count("\n"), shown.count("\t")) == (piped.count("\n"), piped.count("\t"))
    if to == "jsonl":
        assert list(map(json.loads, shown.splitlines())) == list(map(json.loads, piped.splitlines()))


@pytest.mark.parametrize("keyboard", [False, True])
@pytest.mark.parametrize("as_line", [str, lambda text: json.dumps({"text": text})], ids=["text", "jsonl"])
def test_each_line_is_answered_before_the_next_is_sent(as_line, keyboard, run, model, monkeypatch):
    texts = ["Hi", "Tom lives in Oslo", "", "Zoë left"]
    typed, standard_input = pty.openpty() if keyboard else reversed(os.pipe())
    answers, standard_output = os.pipe()

    def converse():
        with os.fdopen(typed, "wb", 0) as keys:
            for text in texts:
                keys.write(as_line(text).encode() + b"\n")
                assert select.select([answers], [], [], 30)[0], f"no answer to {text!r}"
                assert json.loads(os.read(answers, 1 << 16))["text"] == text
            if keyboard:
                keys.write(b"\x04")
                os.read(answers, 1)  # a terminal that closes before the command ends gives it an error

    with ThreadPoolExecutor(1) as user, os.fdopen(standard_input) as stdin:
        conversation = user.submit(converse)
        with os.fdopen(standard_output, "w") as stdout, monkeypatch.context() as patch:
            patch.setattr(sys, "stdin", stdin)
            patch.setattr(sys, "stdout", stdout)
            run("predict", model, "-", "--lines")
        conversation.result()
    os.close(answers)
