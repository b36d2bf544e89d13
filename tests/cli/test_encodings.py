"""Commands where the console's encoding is cp1252, as it is for a pipe on Windows."""

import io
import json
import os
import subprocess
import sys

import pytest

import fffner
from fffner.errors import OutputError
from fffner.pipeline.programs import run_program

LABEL, PLACE = "地点", "東京"


@pytest.fixture
def on_cp1252(run, monkeypatch, tmp_path):
    """Runs a command, and returns the bytes of its standard output and error."""
    fffner.train(rules=[{"label": LABEL, "pattern": PLACE}]).save("rules")
    (tmp_path / "gold.jsonl").write_text(json.dumps({"text": f"😀 {PLACE}", "label": [[2, 4, LABEL]]}))

    def command(*arguments, terminal=False, status=0):
        screen = type("Screen", (io.BytesIO,), {"isatty": lambda _: terminal})
        out, err = io.TextIOWrapper(screen(), "cp1252"), io.TextIOWrapper(screen(), "cp1252", "backslashreplace")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", out)
            patch.setattr(sys, "stderr", err)
            run(*arguments, status=status)
        out.flush()
        return out.buffer.getvalue(), err.buffer.getvalue()

    return command


@pytest.mark.parametrize("command", ["evaluate rules gold.jsonl", "predict rules gold.jsonl"])
def test_a_pipe_gets_utf8(on_cp1252, command):
    assert LABEL in on_cp1252(*command.split())[0].decode("utf-8")


def test_a_log_in_a_file_is_utf8(on_cp1252):
    assert PLACE in on_cp1252("convert", PLACE, status=1)[1].decode("utf-8")


def test_a_terminal_gets_escapes_for_what_it_cannot_show(on_cp1252):
    assert b"\\u5730" in on_cp1252("evaluate", "rules", "gold.jsonl", terminal=True)[0]


def test_the_program_itself_writes_utf8(on_cp1252):
    command = [sys.executable, "-m", "fffner", "evaluate", "rules", "gold.jsonl"]
    assert LABEL.encode() in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})


def test_another_programs_message_is_reported_whatever_its_bytes(tmp_path):
    program = f"import os; os.write(2, {PLACE.encode()} + b'\\xff'); exit(1)"
    with pytest.raises(OutputError, match=PLACE):
        run_program([sys.executable, "-c", program], tmp_path, "It failed")
