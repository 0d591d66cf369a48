"""A reader of the manual, who tries each example."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from seatrial.core.spec.yaml import YamlFile
from seatrial.datasets.from_rows import import_file
from seatrial.datasets.transfer import checked
from seatrial.evaluators.registry import assertion_problems
from support.example_data import check_data, parsed
from support.pages import commands_in
from support.project import ROOT, paired_rows, recorded

OUTPUT = {"", "text", "mermaid"}
NEVER_RETURN = {"serve", "mcp"}
READERS_OWN = re.compile(
    r"[Tt]here is no (?!operation)|No such file|Cannot read|has not been calibrated"
    r"|has no (version|revision|case|run|labels)|No judge is named"
)


class Reader:
    """Has the examples, a keyless suite.yaml with two targets, and runs of it."""

    def __init__(self, project):
        self.project, self._runs = project, None
        shutil.copytree(ROOT / "examples", project.folder / "examples")
        shutil.copytree(ROOT / "examples/handbook/documents", project.folder / "documents")
        rows = [row | {"input": row["row_key"]} for row in paired_rows(3, 1, 40)]
        project.suite(rows, recorded("old", "new"), [{"type": "score"}], name="support")
        shutil.copy("suite.yaml", "support.yaml")
        labelled = (f"q{i},a,{'ab'[i % 2]},{('pass', 'fail')[i % 2]}\n" for i in range(4))
        project.write("labelled.csv", "input,expected,output,label\n" + "".join(labelled))
        cases = [{"row_key": f"k{i}", "input": f"q{i}", "expected": "a"} for i in range(3)]
        project.write("cases.jsonl", "\n".join(map(json.dumps, cases)))
        project.write("cases.csv", "row_key,input,expected\nk0,q0,a\n")

    def check(self, example):
        language, text = example.language, example.text
        if language in {"bash", "sh", "shell", "console"}:
            for words in commands_in(text):
                self.command(words)
        elif language in {"yaml", "yml"}:
            check_data(data := YamlFile(text, "the example").data)
            if "schema_version" in data and "://" not in text:  # the page's commands push it
                self.project.write(f"{data['spec']['name']}.yaml", text.encode())
        elif language == "json":
            if {"schema_version", "mcpServers", "targets"} & set(data := json.loads(text)):
                check_data(data)
        elif language in {"csv", "jsonl"}:
            file = self.project.write(f"example.{language}", text.encode())
            for case in checked(import_file(file, {}), "the example").cases:
                assert not list(assertion_problems(case.assertions))
        elif language == "sql":
            if not text.upper().startswith("CREATE"):  # that is for the reader's own PostgreSQL
                self.project.sql(text)
        elif language == "toml":
            self.project.write("settings/pyproject.toml", text)
            if "pytest" in tomllib.loads(text).get("tool", {}):
                assert (
                    self.pytest("--strict-config", "settings") == pytest.ExitCode.NO_TESTS_COLLECTED
                )
        else:
            assert language in {*OUTPUT, "python"}, f"nothing checks {language}"
            assert not re.match(r"(\$ )?seatrial ", text), "mark a command's fence as bash"

    def command(self, words):
        program, *arguments = words
        for path in (word for word in words if word.startswith(("benchmarks/", "examples/"))):
            assert list(ROOT.glob(path.rstrip("/"))), f"there is no {path}"
        if program == "pytest" and arguments[-1].endswith(".yaml"):
            assert self.pytest(*arguments) == pytest.ExitCode.OK
        if program != "seatrial" or {"--help", "--version"} & set(arguments):
            return
        name = parsed(arguments).name
        if name in NEVER_RETURN or any("://" in word or word == "-" for word in arguments):
            return
        # Prefect's temporary server takes many seconds to start, and has a test of its own.
        arguments = [self.filled_in(word) for word in arguments if word != "--prefect"]
        ran = (self.project.process if name == "deployments" else self.project.cli)(*arguments)
        if ran.code not in {0, 5, 6}:
            is_shipped = any(word.startswith("examples/") for word in arguments)
            is_excused = ran.code == 3 or (not is_shipped and READERS_OWN.search(ran.err))
            assert is_excused, f"{shlex.join(words)}\n{ran.err}"

    def filled_in(self, word):
        if not re.fullmatch(r"(\w+_)?RUN(_ID)?|BASELINE|CANDIDATE|TRIAL", word):
            return word
        self._runs = self._runs or self.project.cli("run", "suite.yaml", "--json").json["runs"]
        return self._runs[0 if word.startswith("BASELINE") else -1]["id"]

    def pytest(self, *arguments):
        plugin = ["-m", "pytest", "-p", "seatrial.app.pytest_plugin"]
        return subprocess.run([sys.executable, *plugin, *arguments]).returncode

    def python(self, examples):
        """With each line where it is on the page, so that a traceback names it."""
        script = ""
        for example in examples:
            script += "\n" * (example.line - script.count("\n")) + example.text
        script += "\n[test() for name, test in list(globals().items()) if name.startswith('test_')]"
        self.project.python(script.encode())
