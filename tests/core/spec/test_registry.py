"""Types that other packages add, written as the manual teaches."""

import math
import subprocess
import sys

import pytest

from seatrial.core.trace import Trace
from seatrial.evaluators.base import Check
from seatrial.evaluators.registry import EVALUATORS
from seatrial.targets.base import Target
from seatrial.targets.registry import TARGETS
from support.pages import examples_in
from support.project import ROOT, questions, recorded

MANUAL = examples_in((ROOT / "docs/extending.md").read_text(encoding="utf-8"))
SHORT = [{"type": "max_words", "max": 1}]


@pytest.fixture
def plug_in(project, monkeypatch):
    """The installed package's folder."""
    [manifest] = (example.text for example in MANUAL if example.language == "toml")
    evaluator, target = (example.text for example in MANUAL if example.language == "python")
    project.write("package/pyproject.toml", manifest)
    project.write("package/shop_evals/__init__.py", "")
    project.write("package/shop_evals/max_words.py", evaluator)
    project.write("package/shop_evals/shouting.py", target)
    install = ["pip", "install", "--quiet", "--link-mode=copy", "--target", "site", "./package"]
    subprocess.run([sys.executable, "-m", "uv", *install, "--python", sys.executable], check=True)
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"), prepend=":")
    return project.folder / "site/shop_evals"


def test_a_suite_uses_an_installed_evaluator_and_target(project, plug_in):
    rows = [*questions(3), {"row_key": "long", "input": "two words"}]
    suite = project.suite(rows, {"loud": {"type": "shouting"}}, SHORT)
    first = project.process("run", suite, "--json")
    assert (first.code, first.counts) == (5, (3, 1, 0))
    assert project.sql("select output from results where status = 'fail'") == [
        {"output": "TWO WORDS"}
    ]

    check = plug_in / "max_words.py"
    check.write_text(check.read_text().replace("words <= self.max", "True"))
    edited = project.process("run", suite, "--json")
    assert (edited.counts, edited.run["graders"] != first.run["graders"]) == ((4, 0, 0), True)


def test_a_broken_plug_in_stops_only_the_suites_that_use_it(project, plug_in):
    (plug_in / "max_words.py").write_text("import not_installed")
    rows = questions(2, out="yes")
    ran = project.process("run", project.suite(rows, recorded("out"), SHORT))
    assert (ran.code, "Traceback" in ran.err) == (3, False)
    assert "shop_evals.max_words:MaxWords" in ran.err and "not_installed" in ran.err
    others = [{"type": "contains", "text": "yes"}]
    assert project.process("run", project.suite(rows, recorded("out"), others)).code == 0


def test_an_edited_plug_in_is_noticed_where_it_is_a_cases_own_assertion(project, plug_in):
    suite = project.suite(questions(3, out="yes", assertions=SHORT), recorded("out"))
    before = project.process("run", suite, "--json").run["assertion_graders"]
    check = plug_in / "max_words.py"
    check.write_text(check.read_text().replace("words <= self.max", "True"))
    after = project.process("run", suite, "--json").run["assertion_graders"]
    assert before.keys() == after.keys() and before != after


@pytest.mark.parametrize(
    ("grade", "answer", "status", "reason"),
    [
        (lambda self: True, Trace("a"), "error", "should return a Judgment; it returned a bool"),
        (lambda self: self.scored(7, 0.5), Trace("a"), "error", "7 is not a score from 0 to 1"),
        (lambda self: self.scored(math.nan, 0.5), Trace("a"), "error", "nan is not a score"),
        (lambda self: self.passed(), "a", "error", "should return a Trace; it returned a str"),
        (lambda self: self.passed(), Trace(), "fail", "the target returned no output"),
    ],
)
def test_a_plug_ins_mistake_is_never_a_pass(project, monkeypatch, grade, answer, status, reason):
    class Odd(Check):
        def grade(self, case, trace):
            return grade(self)

    class Own(Target):
        async def answer(self, case, attempt):
            return answer

    for registry, kind in ((EVALUATORS, Odd), (TARGETS, Own)):
        monkeypatch.setitem(registry.built_in, "own", "")
        monkeypatch.setitem(registry._loaded, "own", kind)
    run = project.run(questions(1), {"t": {"type": "own"}}, [{"type": "own"}]).run
    assert project.sql("select status from results") == [{"status": status}]
    assert reason in run["first_error"]
