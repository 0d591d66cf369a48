import os
import select

import pytest

from support.agents import results
from support.processes import wait_until
from support.project import questions

ANY = [{"type": "regex", "pattern": "."}]


def script(project, source, **more):
    project.write("evals/bot.sh", source)
    return {"bot": {"type": "command", "run": ["sh", "bot.sh"], "folder": "evals", **more}}


def test_the_input_goes_in_as_text_and_the_answer_comes_out(project):
    inputs = ["$(touch x); é", {"a": 1}, "y" * 300_000]
    cases = [{"row_key": f"k{n}", "input": given} for n, given in enumerate(inputs)]
    ran = project.run(cases, script(project, "echo noise >&2; cat; echo"), ANY)
    assert [r.trace.output for r in results(project, ran)] == [inputs[0], '{"a":1}', inputs[2]]
    assert ("noise" in ran.err, (project.folder / "evals/x").exists()) == (True, False)
    edited = project.run(cases[:1], script(project, "cat"), ANY)
    assert edited.run["target_fingerprint"] != ran.run["target_fingerprint"]


def test_a_template_gives_it_columns_and_a_conversation(project):
    target = script(project, "cat", stdin="{{ plan }} {{ messages | length }}")
    ran = project.run([{"turns": ["a", "b"], "plan": "gold"}], target, ANY)
    assert [turn.output for turn in results(project, ran)[0].trace.turns] == ["gold 1", "gold 3"]


@pytest.mark.parametrize(
    ("source", "counts", "why"),
    [
        ("echo half; echo broke >&2; exit 2", (0, 1, 0), "sh exited with status 2: broke"),
        ("exit 75", (0, 0, 1), "status 75"),
        ("kill -9 $$", (0, 0, 1), "signal"),
        ("yes", (0, 0, 1), "more than 32 MB"),
    ],
)
def test_a_crash_fails_and_an_outage_errs(project, source, counts, why):
    ran = project.run(questions(1), script(project, source), ANY)
    assert (ran.counts, why in ran.run["first_error"]) == (counts, True)


def test_a_timeout_ends_the_program_and_its_children(project):
    os.mkfifo(project.folder / "held")
    held = os.open(project.folder / "held", os.O_RDONLY | os.O_NONBLOCK)
    target = script(project, "sleep 60 > ../held & wait")
    assert project.run(questions(1), target, ANY, settings={"timeout": 0.5}).counts == (0, 0, 1)
    os.set_blocking(held, True)
    wait_until(lambda: select.select([held], [], [], 0)[0])
    assert os.read(held, 1) == b""
    os.close(held)


def test_a_missing_program_is_found_before_the_run(project):
    ran = project.run(questions(1), {"bot": {"type": "command", "run": "no-such bot.js"}}, ANY)
    assert (ran.code, '"no-such" was not found' in ran.err) == (3, True)
