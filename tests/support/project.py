"""A user's folder, and the command as they would run it there."""

import json
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml

from seatrial.app.cli import main
from seatrial.core.workspace import Workspace

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "seatrial"]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def run(self):
        """The last run: the candidate, or the only one."""
        assert "runs" in self.json, self.err
        return self.json["runs"][-1]

    @property
    def counts(self):
        return self.run["passed"], self.run["failed"], self.run["errors"]

    @property
    def comparison(self):
        assert "comparisons" in self.json, self.err
        return self.json["comparisons"][0]


def recorded(*columns):
    return {column: {"type": "recorded", "output": column} for column in columns}


def paired_rows(gains, losses, n, both_fail=0):
    """Cases for the targets recorded("old", "new") and the evaluator `score`."""
    pairs = [(0, 1)] * gains + [(1, 0)] * losses + [(0, 0)] * both_fail
    pairs += [(1, 1)] * (n - len(pairs))
    return [{"row_key": f"k{i:04}", "old": a, "new": b} for i, (a, b) in enumerate(pairs)]


def questions(n, **columns):
    return [{"row_key": f"k{i:02}", "input": f"q{i:02}", **columns} for i in range(n)]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


class Project:
    def __init__(self, folder, capfd):
        self.folder = folder
        self.workspace = Workspace.current()
        self._capfd = capfd

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def write_rows(self, name, rows):
        return self.write(name, lines(rows))

    def suite(self, cases, targets, evaluators=(), *, file="suite.yaml", **more):
        """Writes a suite. A list of cases goes to a JSONL file beside it."""
        if isinstance(cases, list):
            name = f"{Path(file).stem}.jsonl"
            self.write_rows(name, cases)
            cases = {"file": name}
        suite = {"name": "demo", "cases": cases, "targets": targets, "evaluators": list(evaluators)}
        suite |= more | {"settings": {"retries": 0, **more.get("settings", {})}}
        self.write(file, yaml.safe_dump(json.loads(json.dumps(suite)), sort_keys=False).encode())
        return file

    def cli(self, *args):
        """In this process, which is quick."""
        self._capfd.readouterr()
        code = main([str(arg) for arg in args])
        return Ran(code, *self._capfd.readouterr())

    def ok(self, *args, code=0):
        """The JSON of a command that must end with this code."""
        ran = self.cli(*args, "--json")
        assert ran.code == code, ran.err
        return ran.json

    def process(self, *args, **options):
        done = subprocess.run(
            [*COMMAND, *map(str, args)], capture_output=True, text=True, timeout=240, **options
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    @contextmanager
    def started(self, *args):
        """The block's end waits for the command, or kills it if the test has failed."""
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([*COMMAND, *args], text=True, **pipes) as child:
            try:
                yield child
                if not child.stderr.closed:
                    child.communicate(timeout=240)
            finally:
                child.kill()

    def python(self, script, *args):
        """What a script prints, in a process of its own."""
        command = [sys.executable, self.write("script.py", script), *args]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def run(self, cases, targets, evaluators=(), *, args=(), **more):
        return self.cli("run", self.suite(cases, targets, evaluators, **more), "--json", *args)

    def sql(self, query):
        return self.ok("sql", query)

    def statuses(self, evaluator, *outputs, **columns):
        """How one evaluator grades each of these recorded outputs."""
        cases = [{"row_key": f"k{i:03}", "out": o, **columns} for i, o in enumerate(outputs)]
        run_id = self.run(cases, recorded("out"), [evaluator]).run["id"]
        rows = self.sql(f"select status from results where run_id = '{run_id}' order by row_key")
        return [row["status"] for row in rows]
