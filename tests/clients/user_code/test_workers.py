import os
import pty
import subprocess
import venv
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

import msgspec
import pytest

import seatrial
from seatrial.clients.user_code import workers
from seatrial.clients.user_code.worker.callee import as_data
from support.agents import ANSWERS, ASK, agent, calling, in_steps, python_tool, results, told
from support.project import COMMAND, questions

ANY = [{"type": "regex", "pattern": "."}]


def bot(function="bot.py:answer", **more):
    return {"type": "python", "function": function, **more}


def answers(project, ran):
    assert "runs" in ran.json, ran.err
    rows = project.sql(f"select * from results where run_id like '{ran.json['id']}%'")
    return [row["output"] for row in sorted(rows, key=lambda r: (r["run_id"], r["row_key"]))]


@pytest.fixture
def app_python(project):
    """An environment without Seatrial, whose pydantic is not one that Seatrial can use."""
    venv.create(project.folder / "env", symlinks=True)
    (site,) = project.folder.glob("env/lib/*/site-packages")
    (site / "pydantic.py").write_text("VERSION = '1.10'")
    (site / "noisy.pth").write_text("import sys; print('{\"id\": 0}', end='')")
    return site


@pytest.mark.parametrize(
    "source",
    [
        "os.environ.setdefault('WORD', HERE.name)\ndef answer(q): return os.environ['WORD']",
        "os.chdir(HERE)\ndef answer(q): return Path.cwd().name",
        "def answer(q): return __import__('words').WORD",
    ],
)
def test_two_versions_share_no_state(project, source):
    for version in ("v1", "v2"):
        start = "import os\nfrom pathlib import Path\nHERE = Path(__file__).parent\n"
        project.write(f"{version}/bot.py", start + source)
        project.write(f"{version}/words.py", f"WORD = '{version}'")
    targets = {v: bot(f"{v}/bot.py:answer") for v in ("v1", "v2")}
    assert answers(project, project.run(questions(1), targets, ANY)) == ["v1", "v2"]


def test_what_an_evaluators_file_changes_reaches_no_worker(project, monkeypatch):
    monkeypatch.setenv("WORD", "")
    project.write("bot.py", "import os\ndef answer(q): return os.environ['WORD'] + os.getcwd()")
    source = "import os\nos.environ['WORD'] = 'a'\nos.chdir('v1')\ndef grade(output): return True"
    project.write("v1/check.py", source)
    ran = project.run(questions(1), {"a": bot(), "b": bot()}, [bot("v1/check.py:grade")])
    assert answers(project, ran) == [str(project.folder)] * 2


@pytest.mark.parametrize("indent", ["", "    "])
def test_a_key_that_the_app_reads_for_itself_is_hidden(project, indent):
    key = f"made-up-8d1f0c-{len(indent)}"
    setting = f"{indent}os.environ['SHOP_API_KEY'] = '{key}'\n"
    function = f"def answer(q):\n{setting * bool(indent)}    return os.environ['SHOP_API_KEY']\n"
    project.write("bot.py", f"import os\n{function}{setting * (not indent)}")
    assert answers(project, project.run(questions(1), {"bot": bot()}, ANY)) == ["[redacted]"]


def test_each_target_imports_its_file_once_in_a_worker_that_ends_with_the_run(project):
    source = """
        import atexit, os
        print(os.getpid(), file=open("started", "a"), flush=True)
        atexit.register(lambda: print(os.getpid(), file=open("ended", "a"), flush=True))
        def answer(q): return str(os.getpid())
        """
    project.write("bot.py", source)
    said = answers(project, project.run(questions(3), {"a": bot(), "b": bot()}, ANY))
    started, ended = (sorted(Path(name).read_text().split()) for name in ("started", "ended"))
    assert (len(started), str(os.getpid()) in said) == (2, False)
    assert started == ended == sorted(set(said))


def test_an_app_in_its_own_interpreter(project, app_python):
    source = """
        import importlib.util, pydantic, sys
        def answer(case):
            print(sys.stdin.read(), "\\x1eseatrial {")
            seen = [pydantic.VERSION, importlib.util.find_spec("seatrial"), case["My Topic"]]
            return [*seen, case.get("none", 1), case.has("input"), case.references, case.messages]
        """
    project.write("bot.py", source)
    cases = [{"input": "q", "my_topic": "tax", "expected": "e"}]
    target = {"bot": bot(python="env/bin/python")}
    first = project.run(cases, target, ANY)
    message = {"role": "user", "content": "q"}
    assert results(project, first)[0].trace.output == [
        "1.10",
        None,
        "tax",
        1,
        True,
        ["e"],
        [message],
    ]
    (app_python / "openai-2.0.dist-info").mkdir()
    upgraded = project.run(cases, target, ANY)
    assert upgraded.run["target_fingerprint"] != first.run["target_fingerprint"]
    ran = project.run(cases, {"bot": bot(python="nowhere/python")}, ANY)
    assert (ran.code, "nowhere/python" in ran.err) == (3, True)


@pytest.mark.slow
def test_tools_need_no_pydantic_in_the_apps_interpreter(project, serve, app_python):
    source = '''
        from __future__ import annotations
        from dataclasses import dataclass
        from datetime import date
        import pydantic

        @dataclass
        class Guest:
            name: str
            age: int | None = None

        def book(day: date, guests: list[Guest], floor: int = 1):
            """Books a room.

            Args:
                day: The first night.
            """
            return [pydantic.VERSION, day.year, guests[0].name, floor]
        '''
    project.write("tools.py", source)
    good = {"day": "2027-03-01", "guests": [{"name": "G"}]}
    server = serve(in_steps(calling(("book", good), ("book", good | {"floor": "top"}))))
    tool = python_tool("book", read_only=True)
    project.run(ASK, agent(server, tool, python="env/bin/python"), ANSWERS)
    schema = server.seen[0].body["tools"][0]["function"]["parameters"]
    assert schema["required"] == ["day", "guests"]
    assert schema["properties"]["day"]["description"] == "The first night."
    assert schema["properties"]["guests"]["items"]["required"] == ["name"]
    booked, refused = told(server.seen[1])
    assert (booked, "do not fit" in refused) == ('["1.10",2027,"G",1]', True)


@pytest.mark.slow
def test_a_targets_tools_share_a_worker_unless_their_modules_clash(project):
    project.write("store.py", "import os\nPID = os.getpid()")
    project.write("other/store.py", "PID = 'other'")
    for path in ("a.py", "b.py", "other/c.py"):
        project.write(path, f"import store\ndef {Path(path).stem}(): return str(store.PID)")
    cases = [{"row_key": name, "input": {"tool": name}} for name in "abc"]
    target = {"t": {"type": "tool", "tools": ["a.py:a", "b.py:b", "other/c.py:c"]}}
    a, b, c = answers(project, project.run(cases, target, ANY))
    assert (a, c) == (b, "other")


DYING = """
    import os, time
    def answer(q):
        if q == "q01":
            while not os.path.exists("q00"):
                time.sleep(0.01)
            os._exit(0)
        if not os.path.exists(q):
            open(q, "w").close()
            time.sleep(60)
        return q
    """


@pytest.mark.parametrize(("retries", "statuses"), [(0, ["error"] * 2), (1, ["pass", "fail"])])
def test_a_death_fails_only_the_case_that_caused_it(project, retries, statuses):
    project.write("bot.py", DYING)
    ran = project.run(questions(2), {"bot": bot()}, ANY, settings={"retries": retries})
    found = results(project, ran)
    assert ([result.status for result in found], ran.code != 0) == (statuses, True)
    assert "exited with status 0" in found[1].error


@pytest.mark.slow
def test_a_worker_that_is_killed_from_outside_is_no_fault_of_the_target(project):
    project.write(
        "bot.py", "import os\ndef answer(q): return q if q > 'q00' else os.kill(os.getpid(), 9)"
    )
    ran = project.run(questions(3), {"bot": bot()}, ANY, settings={"concurrency": 1})
    assert ran.counts == (2, 0, 1)


@pytest.mark.slow
def test_a_conversation_does_not_go_on_in_a_worker_that_never_heard_it(project):
    source = """
        import os
        def answer(q, session_id):
            if q == "b" and not os.path.exists("died"):
                open("died", "w").close()
                os.kill(os.getpid(), 9)
            return q
        """
    project.write("bot.py", source)
    ran = project.run([{"turns": ["a", "b"]}], {"bot": bot()}, ANY, settings={"retries": 1})
    assert (ran.counts, "took its state" in ran.run["first_error"]) == ((0, 0, 1), True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "hang"),
    [
        ("def", "time.sleep(60)"),
        ("async def", "await asyncio.sleep(60)"),
        ("async def", "time.sleep(60)"),
        ("def", "re.match('(a+)+$', 'a' * 99 + 'b')"),  # which never lets another thread run
    ],
)
def test_a_hung_call_costs_only_its_own_case(project, monkeypatch, kind, hang):
    monkeypatch.setattr(workers, "STUCK_AFTER_S", 0.5)
    source = f"import asyncio, re, time\n{kind} answer(q):\n if q == 'q02': {hang}\n return q"
    project.write("bot.py", source)
    settings = {"timeout": 1.5, "retries": 1, "concurrency": 3}
    assert project.run(questions(8), {"bot": bot()}, ANY, settings=settings).counts == (7, 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["time.sleep(60)", "os._exit(1)"])
def test_a_slow_import_is_not_held_against_the_calls_beside_a_fault(project, monkeypatch, fault):
    monkeypatch.setattr(workers, "STUCK_AFTER_S", 1.0)
    source = f"""
        import asyncio, atexit, os, time
        time.sleep(1.1)
        atexit.register(time.sleep, 60)
        async def answer(q):
            await asyncio.sleep(0.05)
            if q == "q00": {fault}
            await asyncio.sleep(0.05)
            return q
        """
    project.write("bot.py", source)
    ran = project.run(questions(3), {"bot": bot()}, ANY, settings={"timeout": 1, "retries": 1})
    rows = project.sql("select latency_s from results where status = 'pass'")
    assert [row["latency_s"] < 1 for row in rows] == [True, True]
    if "sleep" in fault:
        assert ran.run["retries"] == {"held up by another call": 2, "no reply": 1}


@pytest.mark.slow
def test_a_new_worker_never_answers_from_edited_code(project):
    source = """
        import os
        def answer(q):
            print("# edited", file=open(__file__, "a"), flush=True)
            os._exit(1)
        """
    project.write("bot.py", source)
    ran = project.run(questions(2), {"bot": bot()}, ANY, settings={"concurrency": 1})
    assert (ran.code, "changed during the run" in ran.err) == (3, True)


def test_each_call_has_a_context_of_its_own(project):
    source = """
        from contextvars import ContextVar
        SEEN = ContextVar("seen", default="")
        async def answer(q):
            SEEN.set(SEEN.get() + q)
            return SEEN.get()
        """
    project.write("bot.py", source)
    assert answers(project, project.run(questions(2), {"bot": bot()}, ANY)) == ["q00", "q01"]


@pytest.mark.parametrize(("names", "said"), [("a", ["patched"]), ("ab", ["c", "c"])])
def test_a_callers_patches_reach_a_lone_target(project, monkeypatch, names, said):
    project.write("bot.py", "import string\ndef answer(q): return getattr(string, 'word', 'c')")
    monkeypatch.setattr("string.word", "patched", raising=False)
    result = seatrial.run(project.suite(questions(1), {name: bot() for name in names}, ANY))
    assert result.results["output"].to_list() == said


@pytest.mark.slow
def test_an_evaluator_cannot_end_the_command_as_a_ship(project):
    project.write("check.py", "import os\ndef grade(output): os._exit(0)")
    suite = project.suite(questions(1), {"e": {"type": "echo"}}, [bot("check.py:grade")])
    ran = project.process("run", suite)
    assert (ran.code, "os._exit(0)" in ran.err) == (3, True)


@pytest.mark.slow
def test_a_breakpoint_reads_the_terminal(project):
    project.write("bot.py", "def answer(q):\n    breakpoint()\n    return q")
    keyboard, terminal = pty.openpty()
    command = [*COMMAND, "run", project.suite(questions(1), {"bot": bot()}, ANY)]
    pipes = {"stdin": terminal, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as child:
        os.write(keyboard, b"p q * 2\ncontinue\n")
        shown = child.communicate(timeout=120)[0]
    os.close(keyboard), os.close(terminal)
    assert ("(Pdb) 'q00q00'" in shown, child.returncode) == (True, 0), shown


class Colour(Enum):
    RED = "red"


@dataclass
class Order:
    day: date
    colours: list[Colour]


class Line(msgspec.Struct):
    price: Decimal


@pytest.mark.parametrize(
    "value",
    [
        Order(date(2027, 1, 2), [Colour.RED]),
        {1: Line(Decimal("1.50")), Colour.RED: {UUID(int=1)}},
        [datetime(2027, 1, 2, 3, tzinfo=UTC), b"ab", (1.5, None, True)],
    ],
)
def test_the_standard_library_makes_the_data_that_msgspec_would(value):
    assert as_data(value) == msgspec.json.decode(msgspec.json.encode(value))
