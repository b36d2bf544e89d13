"""A workspace as users drive it, and its Prefect server, all on loopback."""

import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

from ruamel.yaml import YAML

from fffner.config.base import merge

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(find, what, seconds=600, pause=0.5):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
    return found


@dataclass
class Workspace:
    folder: Path
    environment: dict

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=900
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def edit_code(self, module):
        with (self.folder / "fffner" / module).open("a") as file:
            file.write("# edited\n")

    def commit(self):
        self.run("git", "add", "--all")
        self.run(*GIT, "commit", "--quiet", "--message", "state")

    def change(self, params):
        path = self.folder / "params.yaml"
        YAML().dump(merge(YAML(typ="safe").load(path), params), path)

    @contextmanager
    def started(self, log, *command):
        with log.open("w") as file:
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=file, stderr=file)
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()

    @contextmanager
    def serving(self, log, port=None):
        port = port or free_port()
        self.environment["PREFECT_API_URL"] = url = f"http://127.0.0.1:{port}/api"
        self.environment["PREFECT_WORKER_QUERY_SECONDS"] = "1"
        with self.started(log, "fffner", "serve", "--port", str(port)) as process:
            eventually(lambda: "Ready at" in log.read_text() or process.poll() is not None, "the server")
            assert process.poll() is None, log.read_text()
            yield Server(url, process)
        if process.returncode >= 0:  # a killed one leaves its server to stop by itself
            assert not is_listening(port), "the server outlived `fffner serve`"


@dataclass
class Server:
    url: str
    process: subprocess.Popen

    def post(self, path, body=None, method="POST"):
        data = None if method == "GET" else json.dumps(body or {}).encode()
        request = Request(f"{self.url}/{path}", data, {"Content-Type": "application/json"}, method=method)
        for tries_left in reversed(range(5)):
            try:
                with build_opener(ProxyHandler({})).open(request) as response:
                    return json.loads(response.read() or "null")
            except HTTPError as error:
                if error.code != 503 or not tries_left:  # 503: SQLite is busy, which Prefect's own client also retries
                    raise
                time.sleep(1)

    def deployment(self, name):
        return self.post(f"deployments/name/fffner/{name}", method="GET")

    def start(self, name, **parameters):
        return self.post(f"deployments/{self.deployment(name)['id']}/create_flow_run", {"parameters": parameters})["id"]

    def end(self, run):
        """The state in which a flow run ends."""

        def final():
            state = self.post(f"flow_runs/{run}", method="GET")["state"]
            return state if state["type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") else None

        return eventually(final, "the flow run's end")

    def complete(self, name, **parameters):
        state = self.end(run := self.start(name, **parameters))
        assert state["type"] == "COMPLETED", state["message"]
        return run

    def edges(self, run, last):
        """The flow run's graph as the UI draws it, once the task `last` is in it: pairs of the tasks' names."""

        def read():
            nodes = dict(self.post(f"flow_runs/{run}/graph-v2", method="GET")["nodes"])
            names = {key: node["label"].partition(":")[0] for key, node in nodes.items()}
            pairs = {(names.get(up["id"]), names[key]) for key, node in nodes.items() for up in node["parents"]}
            return last in names.values() and pairs

        return eventually(read, "the graph", 60)

    def artifact(self, run):
        [artifact] = self.post(
            "artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run]}, "type": {"any_": ["markdown"]}}}
        )
        return artifact["data"]

    def assert_cancelling_stops(self, run, checkpoint):
        """Training must write its checkpoint at every step."""
        eventually(checkpoint.exists, "training")
        self.post(f"flow_runs/{run}/set_state", {"state": {"type": "CANCELLING"}})
        assert self.end(run)["type"] == "CANCELLED"

        def is_still():
            before = checkpoint.stat().st_mtime_ns
            time.sleep(4)
            return checkpoint.stat().st_mtime_ns == before

        eventually(is_still, "training to stop", 40)
        assert not (checkpoint.parent.parent / "model").exists(), "training ran to its end"


def stages_run(output):
    """The stages that a DVC command ran, or took from its cache, but for `code`, which always runs."""
    names = re.findall(r"(?:Running stage|Stage) '(\w+)[^']*'(?::| is cached)", output)
    return [name for name in names if name != "code"]
