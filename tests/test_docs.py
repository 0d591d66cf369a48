"""Every fenced example in README.md and docs/, in a folder like a reader's.

YAML and JSON are read by the real models, a page's Python is executed from top to bottom, and SQL
is run. A `seatrial` command goes through the real parser, and is then run unless it never returns
or names an address. It may end for want of a key, or of a file, name or label of the reader's.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

import pytest
from pydantic import ValidationError
from pydantic_core import PydanticCustomError

from seatrial.app.arguments import parse
from seatrial.app.operations.assistants import ServeMcp
from seatrial.app.registry import COMMANDS
from seatrial.core.documents import Document
from seatrial.core.errors import BadInput
from seatrial.core.monitor import MonitorSpec
from seatrial.core.scenario import scenario_of
from seatrial.core.workspace import Workspace
from seatrial.datasets.importing import import_file
from seatrial.evaluators.registry import EVALUATORS
from seatrial.pipeline.dataset_files import DatasetSpec, checked
from seatrial.pipeline.manifests import Manifest
from seatrial.pipeline.saved_collections import NamedSource
from seatrial.pipeline.saved_specs import PARSERS
from seatrial.pipeline.suite import Suite
from seatrial.pipeline.suite_sources import is_reference, resolved
from support.project import ROOT, paired_rows, recorded

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^([ \t]*)(`{3,})(\S*)[^\n]*\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
OUTPUT = {"", "text", "mermaid"}
NEVER_RETURN = {"serve", "mcp"}
READERS_OWN = re.compile(
    r"[Tt]here is no (?!operation)|No such file|Cannot read|has not been calibrated"
    r"|has no (version|revision|case|run|labels)"
)
MISTAKES = (BadInput, ValidationError, PydanticCustomError)
AROUND_A_FRAGMENT = {"name": "docs", "cases": "cases.csv", "targets": recorded("output")}


@dataclass(frozen=True)
class Example:
    line: int
    language: str
    text: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links_in(page):
    """The file of each local link, and the heading there, if it names one."""
    found = re.findall(r"\]\((?![a-z]+:)([^)#\s]*)#?([^)\s]*)\)", prose_of(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def examples_in(markdown):
    return [
        Example(markdown.count("\n", 0, found.start()) + 1, found[3], textwrap.dedent(found[4]))
        for found in FENCE.finditer(markdown)
    ]


def read_suite(data):
    """Saved evaluators are left out, as they are in the reader's own library."""
    evaluators = data.get("evaluators")
    if isinstance(evaluators, list):
        data = data | {"evaluators": [each for each in evaluators if not is_reference(each)]}
    document = resolved(Workspace.current(), Document.of(data, "the example"))
    suite = document.parse(Suite, AROUND_A_FRAGMENT | document.data)
    if suite.cases.rows:
        imported = suite.cases.read(document, Path(), suite.output_columns)
        for case in checked(imported, "the example").cases:
            scenario_of(case)


def read_monitor(data):
    if isinstance(evaluator := MonitorSpec.model_validate(data).evaluator, dict):
        EVALUATORS.parse(evaluator)


def read_manifest(data):
    if data["kind"] == "monitors":
        return read_monitor(data["spec"])
    readers = {kind: resolve_name(parser) for kind, parser in PARSERS.items()} | {
        "suites": read_suite,
        "datasets": DatasetSpec.model_validate,
        "collections": NamedSource.model_validate,
    }
    return readers[data["kind"]](Manifest.model_validate(data).content)


def suite_parts(data):
    """Each place in a suite where this could stand."""
    items = data if isinstance(data, list) else [data]
    if isinstance(data, dict):
        yield from (data, {"targets": data}, {"targets": {"a": data}})
    yield {"evaluators": items}
    yield {"targets": {"a": {"type": "chat", "model": "m", "tools": items}}}
    if all(isinstance(row, dict) and {"input", "turns", "fixture"} & set(row) for row in items):
        yield {"cases": items}


def strings_under(data, key):
    if isinstance(data, dict) and isinstance(data.get(key), str):
        yield data[key]
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from strings_under(item, key)


def check_data(data):
    keys = set(data) if isinstance(data, dict) else set()
    if "schema_version" in keys:
        read_manifest(data)
    elif "source" in keys:
        read_monitor(data)
    elif "mcpServers" in keys:
        for server in data["mcpServers"].values():
            assert parsed(server["args"]).input is ServeMcp
    elif scripts := list(strings_under(data, "run")):  # a CI workflow
        for words in (words for script in scripts for words in commands_in(script)):
            if words[0] == "seatrial":
                parsed(words[1:])
    else:
        mistakes = []
        for suite in suite_parts(data):
            try:
                read_suite(suite)
                return
            except MISTAKES as mistake:
                mistakes.append(str(mistake))
        raise AssertionError("\nOr: ".join(["It fits nowhere in a suite.", *mistakes]))


def commands_in(script):
    """Each simple command, less its redirections and the variables that it sets."""
    script = re.sub(r"\$\{\{.*?\}\}|\$\([^()]*\)", "1", script.replace("\\\n", " "))
    script = re.sub(r"<<-?['\"]?(\w+)['\"]?(.*)\n(?s:.*?)^\1$", r"\2", script, flags=re.MULTILINE)
    pending = ""
    for line in script.splitlines():
        lexer = shlex.shlex(pending + line.removeprefix("$ "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            tokens, pending = [*lexer, ";"], ""
        except ValueError:  # a quotation goes on in the next line
            pending += line + "\n"
            continue
        words, redirected = [], False
        for token in tokens:
            if token in {";", "&&", "||", "|", "&"}:
                if words:
                    yield [Path(words[0]).name, *words[1:]]
                words, redirected = [], False
            elif redirected := redirected or token[:1] in {"<", ">"}:
                continue
            elif words or not re.match(r"\w+=", token):
                words.append(token)
    assert not pending, "a quotation is not closed"


def parsed(arguments):
    operation, values = parse(arguments)
    values.pop("env_file")
    operation.input.model_validate(values)
    return operation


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
            check_data(data := Document(text, "the example").data)
            if "schema_version" in data and "://" not in text:  # the page's commands push it
                self.project.write(f"{data['spec']['name']}.yaml", text.encode())
        elif language == "json":
            if {"schema_version", "mcpServers", "targets"} & set(data := json.loads(text)):
                check_data(data)
        elif language in {"csv", "jsonl"}:
            file = self.project.write(f"example.{language}", text.encode())
            checked(import_file(file, {}), "the example")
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
        command = [sys.executable, self.project.write("page.py", script.encode())]
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_of_a_page_work(page, project, subtests):
    markdown = page.read_text(encoding="utf-8")
    examples, reader = examples_in(markdown), Reader(project)
    assert 2 * len(examples) == len(re.findall(r"^[ \t]*```", markdown, re.MULTILINE))
    for example in examples:
        with subtests.test(f"{page.name}:{example.line}"):
            reader.check(example)
    if python := [example for example in examples if example.language == "python"]:
        reader.python(python)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_commands_and_links_in_a_pages_prose_exist(page):
    for mention in re.findall(r"`seatrial ([a-z][^`]*)`", prose_of(page)):
        words = re.sub(r"[][]", "", mention).split()
        assert words[0] in COMMANDS, mention
        try:
            with suppress(SystemExit):  # --help
                parse(words)
        except BadInput as error:  # prose may leave arguments out, but not make them up
            assert not re.search(
                r"invalid choice|unrecognized arguments: .*--.*See:", str(error)
            ), mention
    for file, anchor in links_in(page):
        assert file.exists(), file
        assert not anchor or anchor in anchors_of(file), f"{name_of(file)}#{anchor}"


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert not set(others) - {file for file, _ in links_in(readme)}


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("yaml", "- {type: contain, text: a}"),
        ("yaml", "gate: {margn: 0.1}"),
        ("yaml", "app: {type: python, func: 'a.py:b'}"),
        ("yaml", "cases: [{input: a, assertions: [{type: regex, pattern: '('}]}]"),
        ("yaml", "jobs: {a: {steps: [{run: seatrial run suite.yaml --fast}]}}"),
        ("bash", "cd a && KEY=1 .venv/bin/seatrial run suite.yaml --margin 7 > out.txt"),
        ("bash", "seatrial run examples/none.yaml"),
        ("bash", "seatrial sql 'select nothing\nfrom runs'"),
        ("ruby", "puts 1"),
    ],
)
def test_a_broken_example_is_caught(project, language, text):
    with pytest.raises((AssertionError, *MISTAKES)):
        Reader(project).check(Example(1, language, text))
