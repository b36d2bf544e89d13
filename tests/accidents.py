"""Retraining in a process of its own, to which something happens."""

import multiprocessing
import os
import resource
import signal
import sys
from pathlib import Path

from fffner import FffnerError
from fffner.flows import graphs
from fffner.pipeline.jobs import Inline
from fffner.pipeline.params import Params

# Each process is forked from one that has paid for the imports.
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    ["fffner.training.train", "fffner.tasks.retraining", "transformers.models.bert.modeling_bert"]
)


def start(workspace, log, *, die_before=None, most_bytes=None):
    """`log` gets the name of each finished write, then the result.

    `die_before` names the write that SIGKILL prevents. With `most_bytes`, the system refuses to grow a file further.
    """
    process = _CONTEXT.Process(target=_run, args=(workspace.folder, workspace.environment, log, die_before, most_bytes))
    process.start()
    return process


def run(workspace, log, **accident):
    process = start(workspace, log, **accident)
    process.join(300)
    return process.exitcode


def _run(folder, environment, log, die_before, most_bytes):
    os.environ.update(environment)
    file = log.open("a", buffering=1)

    def watch(event, arguments):
        if event == "os.rename" and (target := Path(arguments[1])).is_relative_to(folder):
            if target.name == die_before:
                os.kill(os.getpid(), signal.SIGKILL)
            print(target.name, file=file)

    sys.addaudithook(watch)
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    try:
        print(graphs.retrain(Inline(), folder, Params.load(folder)).headline, file=file)
    except FffnerError as error:
        print(error, file=file)
        sys.exit(1)
