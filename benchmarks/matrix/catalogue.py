"""The features. Each sets up the working folder, and then yields jobs of its size without end."""

import json
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, repeat
from pathlib import Path
from typing import Any

from harness import manifest, write_suite
from matrix.inputs import REFUSAL, HelpDesk, append_lines, write_csv
from matrix.job import CallTool, Job
from matrix.models import AGENT_CALLS

import seatrial

CASES_A_TOOL_CALL = 500
VERDICTS_A_SUITE = 2
NO_REFUSAL = {"type": "not_contains", "text": REFUSAL}
TOOLS = '''
def find_order(order_id: int) -> dict:
    """Looks up an order."""
    return {"id": order_id, "status": "zugestellt", "items": [{"sku": "RT-40", "price": 49.9}] * 2}


def send_email(to: str, body: str) -> None:
    """Writes to the customer."""
'''


@dataclass(frozen=True)
class Feature:
    usual: int
    unit: str
    jobs: Callable[[HelpDesk, int, str], Iterator[Job]]
    """Takes the inputs, the size and the models' endpoint."""


def importing(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    rows = desk.tickets(size)
    file = write_csv(Path("tickets.csv"), rows).name
    Path("bot.py").write_text("def answer(input):\n    return input\n")
    write_suite(Path(), rows[:1], {"bot": {"type": "python", "function": "bot.py:answer"}}, [])
    cases = [
        {"row_key": row["id"], "input": row["question"], "expected": row["expected"]}
        | {"topic": row["topic"], "columns": {key: row[key] for key in ("locale", "priority")}}
        for row in rows
    ]

    def job(name: str) -> Job:
        def in_parts(call: CallTool) -> None:
            call("create_eval_suite", name=name, target="bench/bot", assertions=[NO_REFUSAL])
            for start in range(0, size, CASES_A_TOOL_CALL):
                call("add_eval_cases", suite=name, cases=cases[start : start + CASES_A_TOOL_CALL])

        stored = f"select count(distinct row_key) from cases where dataset like '{name}%'"
        return Job(
            "datasets push",
            lambda _: seatrial.sql(stored).item() == size,
            {"file": file},
            {"name": name},
            tools=in_parts,
            deployment=("add-cases", {"to": name, "file": file, "new_dataset": True}),
        )

    return (job(f"tickets-{number:02}") for number in count())


def diff(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    rows = desk.tickets(size)
    seatrial.call("datasets push", file=write_csv(Path("tickets.csv"), rows))
    gone, *kept = rows
    for row in kept[::50]:
        row["expected"] = desk.text(15)
    [new] = desk.tickets(1)
    write_csv(Path("edited.csv"), [new, *reversed(kept)])
    names_both = _holds(gone["id"], new["id"])
    return repeat(Job("datasets diff", names_both, {"file": "edited.csv"}, {"name": "tickets"}))


def judge(desk: HelpDesk, size: int, endpoint: str) -> Iterator[Job]:
    grader = _judge(endpoint) | {"controls": False}  # or the first run alone would pay for them
    for job in _runs(passing=size - size // 10):
        rows = desk.answered(size, output=10)  # new ones, since a run reuses a stored grade
        write_suite(Path(), rows, {"bot": {"type": "recorded"}}, [grader])
        yield job


def agent_loop(desk: HelpDesk, size: int, endpoint: str) -> Iterator[Job]:
    Path("tools.py").write_text(TOOLS)
    find = {"type": "python", "function": "tools.py:find_order", "read_only": True}
    agent = {"type": "chat", "model": "agent", "endpoint": endpoint, "system": desk.text(300)}
    agent["tools"] = [find, "calculator", "tools.py:send_email"]
    checks = [{"type": "calls_tool", "tool": name, "name": name} for name, _ in AGENT_CALLS]
    cases = [row | {"expected": None} for row in desk.tickets(size)]  # or a judge would grade too
    write_suite(Path(), cases, {"agent": agent}, checks)
    return _runs(passing=size)


def index(desk: HelpDesk, size: int, endpoint: str) -> Iterator[Job]:
    embedding = json.dumps({"model": "embedder", "endpoint": endpoint})

    def job(name: str) -> Job:
        def is_indexed(_: str) -> bool:
            again = seatrial.call("collections index", collection=name, embedding=embedding)
            return (again.documents, again.embedded_documents) == (size, 0)

        desk.articles(Path(name), size)
        form = {"collection": name, "path": name, "embedding": embedding}
        options = {"embedding": embedding}
        return Job(
            "collections push", is_indexed, {"path": name}, options, deployment=("index", form)
        )

    desk.articles(Path("first"), 1)  # a workspace makes its database once
    seatrial.call("collections push", path="first", embedding=embedding)
    return (job(f"articles-{number}") for number in count())


def search(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    """With the default, local embedding model, since the MCP tool takes no other."""
    desk.articles(Path("articles"), size - 1)
    Path("articles/saddles.md").write_text("A leather saddle is guaranteed for seven years.")
    seatrial.call("collections push", path="articles")

    def job(query: str) -> Job:
        return Job(
            "collections search",
            _holds("saddles.md"),
            {"collections": ["articles"], "query": query},
            {"k": 5},
            tools=lambda call: call("search_collection", collection="articles", query=query, k=5),
        )

    return (job(f"Is my leather saddle guaranteed after {years} years?") for years in count(2))


def calibrate(desk: HelpDesk, size: int, endpoint: str) -> Iterator[Job]:
    rows = desk.answered(size, output=3)
    for number, row in enumerate(rows):  # one label in twenty disagrees with the judge
        row["label"] = "pass" if (REFUSAL in row["output"]) == (number % 20 == 0) else "fail"
    seatrial.call("datasets push", file=write_csv(Path("gold.csv"), rows))
    seatrial.call("evaluators push", text=manifest("evaluators", name="j", **_judge(endpoint)))
    agreed = "select count(*) from calibrations where status = 'qualified'"
    arguments, options = {"evaluators": ["j"]}, {"reference": "gold", "label": "label"}
    for so_far in count(1):
        check = _counts(agreed, so_far)
        form = arguments | options
        yield Job("judges calibrate", check, arguments, options, deployment=("calibrate", form))


def monitor_tick(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    Path("traces").mkdir()
    monitor = {"name": "live", "source": "traces", "evaluator": NO_REFUSAL, "threshold": 0.1}
    Path("live.json").write_text(json.dumps(monitor))
    seatrial.call("monitors push", file="live.json")
    failures = "select count(*) from samples where status = 'fail'"
    for ticks in count(1):
        append_lines(Path("traces/spans.jsonl"), desk.traces(size, refuses_every=20))
        check = _counts(failures, ticks * size // 20)
        yield Job("monitors tick", check, deployment=("monitors", {}))


def sql(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    _compared(desk.answered(size, current=10, proposed=8))
    query = """
        select runs.target, criterion, count(*) as failures, avg(length(cases.input)) as characters
        from judgments join runs on runs.id = run_id join cases using (row_key)
        where judgments.status = 'fail' group by 1, 2 order by 3 desc"""
    check = _holds(str(size // 10), str(size // 8))
    return repeat(Job("sql", check, {"query": query}, python=partial(seatrial.sql, query)))


def report(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    """An assistant's report is the verdict with a page of cases."""
    result = _compared(desk.answered(size, current=10, proposed=8))
    page = Path(result.report)

    def is_written(reply: str) -> bool:
        return reply.count(REFUSAL) >= 10 or result.id in page.read_text(encoding="utf-8")

    while True:
        page.unlink(missing_ok=True)
        yield Job(
            "report", is_written, tools=lambda call: call("get_eval_run", run="bench", limit=50)
        )


def dashboard(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    """An assistant's dashboard is the list of suites with their pass rates."""
    names = [f"desk-{number:03}" for number in range(size)]
    for name in names:
        _compared(desk.answered(80, current=10, proposed=8), name, VERDICTS_A_SUITE)
    page = Path(".seatrial/reports/index.html")

    def is_drawn(reply: str) -> bool:
        return names[0] in reply or _holds(*names)(page.read_text(encoding="utf-8"))

    while True:
        page.unlink(missing_ok=True)
        yield Job("dashboard", is_drawn, tools=lambda call: call("list_evals"), page="/")


def graders(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    """`label`, `fields` and `similar` on two targets, with the causes of what broke."""

    def answer(topic: str, summary: str) -> str:
        return json.dumps({"topic": topic, "summary": summary}, ensure_ascii=False)

    rows = desk.tickets(size)
    for number, row in enumerate(rows):
        row["old"] = row["expected"] = answer(row["topic"], row["expected"])
        row["new"] = row["old"] if number % 10 else answer("other", REFUSAL)
    targets = {column: {"type": "recorded", "output": column} for column in ("old", "new")}
    checks = [{"type": "label", "path": "topic"}, {"type": "fields"}]
    write_suite(Path(), rows, targets, [*checks, {"type": "similar", "method": "rouge_l"}])
    return _runs(passing=2 * size - size // 10)


def one_case(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    """Of a Python target in its worker, beside the earlier answer."""
    rows = _app(desk, size)
    seatrial.run("suite.yaml")

    def job(key: str) -> Job:
        def tried(call: CallTool) -> Any:
            return _verdict(call, case=[key])

        return Job("run", _holds(key), {"suite": "suite.yaml"}, {"case": key}, tools=tried)

    return (job(row["id"]) for row in rows)


def git_baseline(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    """A second try, for which the commit's answers are kept."""
    _app(desk, size)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for words in ("init -q -b main", "add .", "commit -q -m First", "switch -q -c change"):
        subprocess.run([*git, *words.split()], check=True)
    Path("bot.py").write_text("def answer(input):\n    return input.upper()\n")
    arguments, options = {"suite": "suite.yaml"}, {"baseline": "git:main"}
    seatrial.run("suite.yaml", **options)
    for so_far in count(2):
        check = _counts("select count(*) from outcomes where verdict = 'ship'", so_far)
        yield Job("run", check, arguments, options, deployment=("compare", arguments | options))


def result_files(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    rows = desk.answered(size, output=10)
    for name, every in (("old", 10), ("new", 3)):
        scored = [row | {"score": int(n % every > 0)} for n, row in enumerate(rows)]
        write_csv(Path(f"{name}.csv"), scored)
    for so_far in count(1):
        check = _counts("select count(*) from outcomes where verdict = 'dont_ship'", so_far)
        yield Job("compare", check, {"baseline": "old.csv", "candidate": "new.csv"})


def edit_case(desk: HelpDesk, size: int, _: str) -> Iterator[Job]:
    rows = desk.tickets(size)
    seatrial.call("datasets push", file=write_csv(Path("tickets.csv"), rows))
    for revision, row in enumerate(rows, 1):
        write_csv(Path("edit.csv"), [row | {"expected": desk.text(15)}])
        check = _counts("select max(revision) from cases", revision + 1)
        arguments, options = {"name": "tickets", "file": "edit.csv"}, {"base_revision": revision}
        form = {"to": "tickets", "file": "edit.csv", "replace_edited": True}
        yield Job("datasets edit", check, arguments, options, deployment=("add-cases", form))


def _app(desk: HelpDesk, size: int) -> list[dict[str, Any]]:
    rows = [row | {"expected": None} for row in desk.tickets(size)]
    Path("bot.py").write_text("def answer(input):\n    return input\n")
    write_suite(
        Path(), rows, {"bot": {"type": "python", "function": "bot.py:answer"}}, [NO_REFUSAL]
    )
    return rows


def _judge(endpoint: str) -> dict[str, Any]:
    return {"type": "judge", "model": "judge", "endpoint": endpoint}


def _verdict(call: CallTool, **options: Any) -> Any:
    run = call("run_eval", suite="bench", **options)["id"]
    while (state := call("get_eval_run", run=run, wait_seconds=50))["verdict"] is None:
        pass
    return state


def _runs(passing: int) -> Iterator[Job]:
    for so_far in count(1):
        yield Job(
            "run",
            _counts("select count(*) from results where status = 'pass'", so_far * passing),
            {"suite": "suite.yaml"},
            python=partial(seatrial.run, "suite.yaml"),
            tools=_verdict,
            deployment=("compare", {"suite": "suite.yaml"}),
        )


def _compared(rows: list[Any], name: str = "bench", times: int = 1) -> seatrial.Evaluation:
    folder = Path(name)
    folder.mkdir(exist_ok=True)
    targets = {column: {"type": "recorded", "output": column} for column in ("current", "proposed")}
    checks = [NO_REFUSAL, {"type": "regex", "pattern": r"[.?]\s*$"}]
    write_suite(folder, rows, targets, checks, name=name, gate={"slices": ["topic", "locale"]})
    return [seatrial.run(folder / "suite.yaml") for _ in range(times)][-1]


def _holds(*texts: str) -> Callable[[str], bool]:
    return lambda reply: all(text in reply for text in texts)


def _counts(query: str, wanted: int) -> Callable[[str], bool]:
    return lambda _: seatrial.sql(query).item() == wanted


FEATURES = {
    "import": Feature(2000, "rows", importing),
    "diff": Feature(2000, "rows", diff),
    "judge": Feature(300, "answers", judge),
    "agent-loop": Feature(100, "cases", agent_loop),
    "index": Feature(100, "documents", index),
    "search": Feature(100, "documents", search),
    "calibrate": Feature(300, "labels", calibrate),
    "monitor-tick": Feature(1000, "traces", monitor_tick),
    "sql": Feature(2000, "cases", sql),
    "report": Feature(2000, "cases", report),
    "dashboard": Feature(8, "suites", dashboard),
    "graders": Feature(1000, "cases", graders),
    "one-case": Feature(300, "cases", one_case),
    "git-baseline": Feature(300, "cases", git_baseline),
    "result-files": Feature(1000, "results", result_files),
    "edit-case": Feature(2000, "cases", edit_case),
}
