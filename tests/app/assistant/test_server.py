import asyncio
import json
import threading

import pytest

from seatrial.app.assistant.replies import MAX_REPLY_BYTES, bounded
from support.agents import calling
from support.assistant import in_process, over_stdio
from support.processes import wait_until
from support.project import paired_rows, questions, recorded
from support.server import grade

YES = {"type": "contains", "text": "yes"}


def new_cases(n):
    return [{"row_key": f"k{i:02}", "input": f"q{i:02}", "assertions": [YES]} for i in range(n)]


def test_an_assistant_builds_a_suite_and_compares_two_models_over_stdio(project, serve):
    released = threading.Event()

    async def reply(seen):
        while not released.is_set():
            await asyncio.sleep(0.02)
        return "no" if seen.body["model"] == "small" and seen.prompt < "q20" else "yes"

    server = serve(reply)
    project.suite(questions(1), {"local": {"type": "chat", **server.chat()}}, [YES])
    with over_stdio() as assistant:
        assert assistant("list_evals")["suites"][0]["targets"] == [
            {"name": "local", "type": "chat", "model": "mock"}
        ]
        assistant("create_eval_suite", name="faq", target="demo/local", system="Be brief.")
        assert assistant("add_eval_cases", suite="faq", cases=new_cases(40))["added"] == 40
        started = assistant("run_eval", suite="faq", models=["large", "small"])
        assert [run["target"] for run in started["runs"]] == ["large", "small"]
        waiting = assistant("get_eval_run", run="faq")
        assert (waiting["verdict"], waiting["progress"]["total"]) == (None, 80)
    released.set()  # only now that the connection and its server are gone

    with over_stdio() as assistant:
        done = assistant.finished(started["id"], only="broke", limit=15)
        assert (done["verdict"], done["comparisons"][0]["losses"]) == ("dont_ship", 20)
        assert [run["passed"] for run in done["scorecard"]] == [40, 20]
        assert (done["matching_cases"], done["next_offset"]) == (20, 15)
        assert (
            done["cases"][0].items() >= {"input": "q00", "output": "no", "synthetic": True}.items()
        )
        rest = assistant("get_eval_run", run="faq", only="broke", offset=15)
        assert [case["row_key"] for case in rest["cases"]] == [f"k{i}" for i in range(15, 20)]
        [faq] = [suite for suite in assistant("list_evals")["suites"] if suite["name"] == "faq"]
        assert {run["target"]: run["pass_rate"] for run in faq["latest"]} == {
            "large": 1,
            "small": 0.5,
        }
        large, small = (run["id"] for run in started["runs"])
        assert assistant("compare_eval_runs", baseline=small, candidate=large)["verdict"] == "ship"
    assert len(server.seen) == 80
    assert server.seen[0].body["messages"][0] == {"role": "system", "content": "Be brief."}


def test_code_that_prints_does_not_break_the_protocol_and_folder_chooses_the_project(project):
    project.write("app/bot.py", "print('loading')\ndef answer(input):\n    return 'yes'\n")
    target = {"type": "python", "function": "bot.py:answer"}
    project.suite({"rows": questions(2)}, {"bot": target}, [YES], file="app/suite.yaml")
    with over_stdio("--folder", project.folder / "app") as assistant:
        assert assistant("run_eval", suite="demo", dry_run=True)["forecast"]["calls"] == 2


def test_a_saved_agent_is_judged_by_a_rubric_and_its_tools_are_captured(project, serve):
    def reply(seen):
        if seen.body["model"] == "grader":
            return grade("pass" if "Be kind." in json.dumps(seen.body) else "fail")
        if seen.body["messages"][-1]["role"] == "tool":
            return "Done."
        return calling(("refund", {"order": "A1"}))

    server, shop = serve(reply), serve(lambda seen: {})
    project.suite(questions(1), {"local": {"type": "chat", **server.chat()}}, [YES])
    for kind, spec in (
        ("tools", {"name": "refund", "type": "http", "url": shop.url}),
        ("agents", {"name": "clerk", "system": "You are a clerk.", "tools": ["refund"]}),
    ):
        text = json.dumps({"schema_version": 1, "kind": kind, "spec": spec})
        assert project.cli(kind, "push", "--text", text).code == 0
    with in_process() as assistant:
        assistant(
            "create_eval_suite",
            name="refunds", target="local", agent="clerk", judge_model="grader", rubric="Be kind.",
        )  # fmt: skip
        assistant("add_eval_cases", suite="refunds", cases=[{"row_key": "a", "input": "Refund A1"}])
        more = [{"row_key": "a", "assertions": [{"type": "not_calls_tool", "tool": "refund"}]}]
        assert assistant("add_eval_cases", suite="refunds", add_assertions=more)["changed"] == 1
        done = assistant.finished(assistant("run_eval", suite="refunds")["id"])
    [case] = done["cases"]
    assert (done["verdict"], [j["status"] for j in case["judgments"]]) == (
        "dont_ship",
        ["pass", "fail"],
    )
    [call] = case["tool_calls"]
    assert (call["tool"], call["arguments"], call["executed"]) == ("refund", {"order": "A1"}, False)
    assert not shop.seen


def test_calls_can_be_repeated_and_a_run_cancelled(project, serve):
    server = serve(lambda seen: asyncio.sleep(0.5, "yes"))
    chat = {"type": "chat", **server.chat()}
    project.suite(questions(1), {"local": chat}, [YES], settings={"concurrency": 1})
    with in_process(max_calls=1000) as assistant:
        for expected in (200, 0):
            assert assistant("create_eval_suite", name="faq", target="local")["version"] == 1
            assert (
                assistant("add_eval_cases", suite="faq", cases=new_cases(200))["added"] == expected
            )
        first, again = (assistant("run_eval", suite="faq", idempotency_key="a") for _ in "12")
        assert first["id"] == again["id"]
        assert "another request" in assistant.error(
            "run_eval", suite="faq", idempotency_key="a", repeats=2
        )
        assert assistant("list_evals")["left_to_spend"]["calls"] == 500
        wait_until(lambda: server.seen)
        assistant("cancel_eval_run", run=first["id"])
        done = assistant.finished("faq")
        assert (done["status"], done["verdict"]) == ("cancelled", "need_more_data")
        assert assistant("list_evals")["left_to_spend"]["calls"] == 1000 - len(server.seen)


def test_a_copy_tries_a_new_prompt_on_a_persons_cases(project, serve):
    server = serve(lambda seen: "no" if len(seen.body["messages"]) > 1 else "yes")
    rows = [{"id": i, "question": f"q{i}"} for i in range(30)]
    chat = {"type": "chat", "prompt": "{{ question }}?", **server.chat()}
    project.suite(rows, {"current": chat}, [YES])
    with in_process() as assistant:
        assert "based_on" in assistant.error("add_eval_cases", suite="demo", cases=new_cases(1))
        made = assistant("create_eval_suite", name="terse", based_on="demo", system="Say no.")
        assert made["targets"] == ["current", "candidate"]
        assert assistant("add_eval_cases", suite="terse", cases=[{"input": "new"}])["cases"] == 31
        done = assistant.finished(assistant("run_eval", suite="terse")["id"])
    assert (done["verdict"], done["comparisons"][0]["losses"]) == ("dont_ship", 31)
    assert "new?" in {seen.prompt for seen in server.seen}
    marks = project.sql(
        "select synthetic from cases where dataset = 'terse.assistant' and revision = 2"
    )
    assert sum(row["synthetic"] for row in marks) == 1


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (
            {"cases": [{"input": "a", "assertions": [{"type": "contain"}]}]},
            'Did you mean "contains"',
        ),
        ({"cases": [{"input": "a", "expect": "b"}]}, 'cases[0]: unknown key "expect". Did you'),
        ({"cases": [*new_cases(3)[1:], {"input": "bare"}]}, "cases[2]: nothing checks this case"),
        ({"cases": [{"input": "a", "assertions": [{"type": "regex", "pattern": "("}]}]}, "regular"),
        ({"cases": [{"row_key": "k00", "input": "other", "expected": "x"}]}, "their own row_key"),
        ({"add_assertions": [{"row_key": "k0", "assertions": [YES]}]}, 'Did you mean "k00"'),
        ({"cases": new_cases(501)}, "at most 500"),
        ({}, 'Give "cases"'),
    ],
)
def test_a_bad_call_says_how_to_fix_it_and_saves_nothing(project, arguments, advice):
    with in_process() as assistant:
        assistant("create_eval_suite", name="faq", model="openai/gpt-5.4-mini")
        assistant("add_eval_cases", suite="faq", cases=new_cases(1))
        assert advice in assistant.error("add_eval_cases", suite="faq", **arguments)
    assert len(project.sql("select row_key from cases")) == 1


def test_replies_are_bounded_and_paging_loses_no_case(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "made-up-key-12345")
    text = "made-up-key-12345 " + "é" * 20_000
    rows = [
        row | {"input": text + row["row_key"], "expected": text} for row in paired_rows(0, 5, 60)
    ]
    project.run(rows, recorded("old", "new"), [{"type": "score"}])
    keys, offset = [], 0
    with in_process() as assistant:
        while offset is not None:
            result = assistant.raw("get_eval_run", run="demo", limit=50, offset=offset)
            assert len(result.content[0].text.encode()) <= MAX_REPLY_BYTES
            assert "made-up-key" not in result.content[0].text
            keys += [case["row_key"] for case in result.structured_content["cases"]]
            offset = result.structured_content["next_offset"]
        assert len(assistant.error("get_eval_run", run="x" * 100_000)) < 1000
    assert keys == [row["row_key"] for row in rows]


def test_any_reply_fits():
    wide = {str(i): {str(j): ["x" * 300] * 5 for j in range(40)} for i in range(40)}
    for reply in (wide, ["x" * 10_000] * 300, "x" * 10**6):
        assert len(json.dumps(bounded(reply), separators=(",", ":"))) <= MAX_REPLY_BYTES


def test_monitors_are_read_paused_and_resumed(project, serve):
    hook = serve(lambda seen: {})
    project.write("traffic.jsonl", '{"id": "a", "input": "q", "output": "yes"}\n')
    monitor = {"name": "live", "source": "traffic.jsonl", "evaluator": YES, "threshold": 0.1}
    monitor["notify"] = [f"{hook.url}/private-path"]
    pushed = project.cli("monitors", "push", project.write("monitor.json", json.dumps(monitor)))
    assert pushed.code == 0, pushed.err
    with in_process() as assistant:
        assert assistant("pause_monitor", name="live")["state"] == "paused"
        assert [each["state"] for each in assistant("get_monitors")["monitors"]] == ["paused"]
        assert assistant("resume_monitor", name="live")["state"] == "unknown"
        status = assistant("get_monitors", name="live")
        assert (status["threshold"], "private-path" in json.dumps(status)) == (0.1, False)
        assert 'Did you mean "live"' in assistant.error("pause_monitor", name="liv")
