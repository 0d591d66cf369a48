import asyncio
import datetime
import json

import polars as pl
import pytest
from playwright.sync_api import expect

import seatrial
from seatrial import Case, SeatrialError, Suite, Verdict
from support.browser import chromium
from support.project import ROOT, questions

CASES = [{"row_key": f"k{i:02}", "input": str(i), "expected": str(2 * i)} for i in range(40)]


def double(text):
    return str(2 * int(text))


def exact(output, expected):
    return output == expected


def doubling(**targets):
    return Suite("doubling", cases=CASES, targets=targets, evaluators=[exact])


def test_importing_it_imports_nothing_else(project):
    script = "import sys; old = set(sys.modules); import seatrial; print(*set(sys.modules) - old)"
    assert project.python(script).split() == ["seatrial"]
    assert all(getattr(seatrial, name) for name in seatrial.__all__)


def test_plain_functions_give_a_verdict_and_frames():
    result = seatrial.run(
        doubling(old=double, new=lambda text: double(text) if int(text) > 14 else "?")
    )
    assert (result.verdict, bool(result)) == (Verdict.DONT_SHIP, False)
    assert result.runs.select("target", "passed", "pass_rate", "cost_usd").rows() == [
        ("old", 40, 1.0, None),
        ("new", 25, 0.625, None),
    ]
    assert result.comparisons["broke"].to_list() == [[f"k{i:02}" for i in range(15)]]
    failed = result.results.filter(status="fail")
    assert failed.row(3)[:7] == ("new", "k03", 0, "3", "6", "?", "fail")
    assert result.judgments.group_by("criterion").len().rows() == [("exact", 80)]
    assert seatrial.sql("select count(*) from results").item() == 80
    assert seatrial.wait(result.id).outcome == result.outcome
    with pytest.raises(AssertionError, match=r"(?s)Don't ship.*k03 \(new\): fail.*expected: 6"):
        result.assert_ships()


def test_cases_in_every_form_are_the_same_cases(project):
    rows = [{"row_key": "007", "input": 'a, "b"\nc', "expected": "1.10"}]
    file = project.write(
        "c.csv", b'\xef\xbb\xbfrow_key,input,expected\r\n007,"a, ""b""\nc",1.10\r\n'
    )
    forms = (
        rows,
        iter(rows),
        pl.DataFrame(rows),
        pl.LazyFrame(rows),
        [Case(**rows[0])],
        file,
        "c.csv",
    )
    suites = [
        Suite("s", cases=c, targets={"t": lambda q: "1.10"}, evaluators=[exact]) for c in forms
    ]
    runs = [seatrial.run(suite).outcome.runs[0] for suite in (*suites, suites[1])]
    assert len({(run.dataset_fingerprint, run.passed) for run in runs}) == runs[0].passed == 1


def test_frames_with_dates_and_gaps_and_functions_as_assertions():
    day = datetime.date(2026, 1, 2)
    frame = pl.DataFrame({"input": ["a"], "day": [day], "weight": [float("nan")]})
    targets = {"t": lambda input, day, weight: f"{day} {weight}"}
    cases = [frame.to_dicts()[0] | {"assertions": [lambda output: output == "2026-01-02 None"]}]
    assert seatrial.run(Suite("s", cases=cases, targets=targets))


def test_a_loaded_suite_takes_a_function_and_its_own_workspace(project):
    suite = Suite.load(ROOT / "examples/durations/suite.yaml")
    changed = suite.replace(targets={**suite.targets, "blank": lambda text: "0"})
    result = seatrial.run(changed, workspace=project.folder / "elsewhere")
    assert result.comparisons["verdict"].to_list() == ["ship", "dont_ship"]
    assert not project.workspace.root.exists()
    assert len(seatrial.call("runs list", workspace=result.workspace)) == 3


def test_a_function_is_a_tool(serve):
    def look_up(order: str) -> str:
        """Finds an order."""
        return "shipped"

    server = serve(lambda seen: "yes")
    chat = {"type": "chat", **server.chat(), "tools": [look_up]}
    checks = [{"type": "contains", "text": "yes"}]
    assert seatrial.run(Suite("s", cases=questions(1), targets={"t": chat}, evaluators=checks))
    declared = server.seen[0].body["tools"][0]["function"]
    assert (declared["name"], declared["description"]) == ("look_up", "Finds an order.")


def test_a_changed_evaluator_is_no_longer_comparable():
    def graded_with(limit):
        suite = doubling(bot=double).replace(cases=CASES, gate={"margin": 0.2})
        return seatrial.run(suite.replace(evaluators=[lambda output: len(output) < limit]))

    first = graded_with(5)
    assert seatrial.compare(first, graded_with(5)).verdict is Verdict.SHIP
    assert not seatrial.compare(first, graded_with(6)).outcome.comparisons[0].compatible


def test_stored_answers_are_graded_again_by_another_function():
    asked = []
    suite = doubling(bot=lambda text: asked.append(text) or double(text))
    first = seatrial.run(suite)
    stricter = suite.replace(evaluators=[lambda output: len(output) == 1])
    assert seatrial.call("regrade", run=first.id, suite=stricter).runs[0].passed == 5
    assert len(asked) == 40


def test_objects_that_no_fingerprint_tells_apart_are_each_called():
    def saying(word):
        words = iter([word] * 40)  # an iterator shows nothing of what it holds
        return lambda text: next(words)

    result = seatrial.run(doubling(old=saying("0"), new=saying("x")))
    assert set(result.results.select("target", "output").rows()) == {("old", "0"), ("new", "x")}


RESUMABLE = """
    import sys, seatrial
    asked = []
    def bot(text):
        asked.append(text)
        return PREFIX + text
    PREFIX = sys.argv[1]
    cases = [{"input": str(i)} for i in range(10)]
    suite = seatrial.Suite("s", cases=cases, targets={"bot": bot}, evaluators=[lambda output: True])
    try:
        if sys.argv[2:]:
            result = seatrial.resume(sys.argv[2], suite, max_calls=100)
        else:
            result = seatrial.run(suite, max_calls=8, concurrency=1)
        print(result.id, result.verdict, len(asked))
    except seatrial.SeatrialError as error:
        print(error.exit_code)
"""


def test_only_the_same_functions_resume_a_run_and_the_command_says_so(project):
    trial, verdict, asked = project.python(RESUMABLE, "a").split()
    assert (verdict, asked) == ("need_more_data", "8")
    refused = project.cli("resume", trial, "--max-calls", 100)
    assert (refused.code, "seatrial.resume(RUN, suite)" in refused.err) == (4, True)
    assert project.python(RESUMABLE, "edited", trial).split() == ["4"]
    assert project.python(RESUMABLE, "a", trial).split() == [trial, "ship", "2"]
    assert project.cli("result", trial).code == 0
    assert project.cli("report", trial, "--csv", "out.csv").code == 0
    assert "built in Python" in project.cli("regrade", trial).err


def test_async_functions_run_on_the_callers_loop_and_sync_runs_work_inside_one():
    async def main():
        loop = asyncio.get_running_loop()

        async def bot(text):
            return double(text) if asyncio.get_running_loop() is loop else "elsewhere"

        both = await asyncio.gather(*(seatrial.run_async(doubling(bot=bot)) for _ in "12"))
        return [*both, seatrial.run(doubling(bot=double))]

    assert [result.verdict for result in asyncio.run(main())] == [Verdict.SHIP] * 3


def test_cancelling_stops_the_calls_and_keeps_the_answers():
    asked = []

    async def slow(text):
        asked.append(text)
        return await asyncio.sleep(0.2, double(text))

    async def main():
        running = asyncio.create_task(seatrial.run_async(doubling(bot=slow), concurrency=1))
        while not (asked or running.done()):
            await asyncio.sleep(0.01)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
    [run] = seatrial.call("runs list")
    assert (run.status, len(asked) < 40) == ("interrupted", True)
    assert seatrial.resume(run.id, doubling(bot=slow), concurrency=40)
    assert len(asked) == 40


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: seatrial.run(doubling(bot=double), max_costs=1), 'Did you mean "max_cost"'),
        (lambda: seatrial.run(doubling(bot=double), no_wait=True), "no option"),
        (lambda: seatrial.run(doubling(bot=double), margin=5), "margin: should be less than 1"),
        (lambda: seatrial.run(doubling(bot=lambda text, tone: "")), 'takes "tone"'),
        (lambda: seatrial.run(doubling(bot={"type": "chatt"})), 'Did you mean "chat"'),
        (lambda: seatrial.run(doubling(bot=double).replace(targets=double)), "a name"),
        (lambda: seatrial.run(doubling(bot=double).replace(cases=[{"input": object()}])), "JSON"),
        (lambda: seatrial.run(doubling(bot=double).replace(cases=[])), "no cases"),
        (lambda: seatrial.run({"name": "x"}), "Give a Suite"),
        (lambda: seatrial.call("run", suite=doubling(bot=double), no_wait=True), "background"),
        (lambda: seatrial.call("datasets pusj"), 'Did you mean "datasets push"'),
    ],
)
def test_bad_input_says_what_to_change(call, advice):
    with pytest.raises(SeatrialError) as raised:
        call()
    assert (raised.value.exit_code, advice in str(raised.value)) == (2, True), raised.value


def test_in_a_users_flow_the_run_is_a_subflow(project, prefect_api):
    script = """
        import asyncio, json, seatrial
        from prefect import flow
        from prefect.runtime import flow_run

        def suite(answer):
            cases = [{"input": "a", "expected": "a"}]
            checks = [{"type": "equals"}]
            return seatrial.Suite("s", cases=cases, targets={"t": answer}, evaluators=checks)

        @flow
        def release():
            results = [seatrial.run(suite(f), workspace="own") for f in (str.lower, lambda q: "b")]
            return flow_run.id, [result.verdict for result in results]

        @flow
        async def release_async():
            result = await seatrial.run_async(suite(lambda q: q), workspace="own")
            return flow_run.id, [result.verdict]

        print(json.dumps([release(), asyncio.run(release_async())]))
    """
    parents = json.loads(project.python(script))
    assert [verdicts for _, verdicts in parents] == [["ship", "dont_ship"], ["ship"]]
    for parent, verdicts in parents:
        wanted = {"flow_runs": {"parent_flow_run_id": {"any_": [parent]}}}
        states = {run["state_name"] for run in prefect_api.call("/flow_runs/filter", wanted)}
        assert states == {Verdict(verdict).label for verdict in verdicts}
    assert not project.workspace.root.exists()


def test_a_notebook_shows_the_working_report(project):
    result = seatrial.run(doubling(old=double, new=lambda text: '"></iframe><h1>out</h1>'))
    notebook = project.write("notebook.html", f"<p>cell</p>{result._repr_html_()}".encode())
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(notebook.as_uri())
        report = page.frame_locator("iframe")
        report.locator('a[href="#show=broke"]').click()
        report.locator("#grid tbody tr").first.click()
        expect(report.locator("#detail")).to_contain_text("<h1>out</h1>")
        assert (errors, page.locator("h1").count()) == ([], 0)
