"""Answers from two versions of a target, or grades from two of an evaluator, never mix."""

import json
import sqlite3
from contextlib import closing
from textwrap import dedent

import polars as pl
import pytest

import seatrial
from seatrial.pipeline import target_files
from seatrial.pipeline.execute import worker
from support.project import questions, recorded
from support.server import failure

EQUALS = [{"type": "equals"}]
BOT = """
    import pathlib

    HERE = pathlib.Path(__file__).parent
    START = (HERE / "data" / "start").read_text()

    def answer(input):
        (HERE / ".env").read_text()
        with open(HERE / "calls", "a+") as log:
            log.write(input)
        return START + (HERE / "prompts" / "secret-santa").read_text()
"""
FILES = {"data/start": "o", "prompts/secret-santa": "k", ".env": "MODEL=a\nAPI_KEY=first\n"}


def bot(project, **more):
    for name, text in {"bot.py": BOT, **FILES}.items():
        project.write(name, text)
    target = {"bot": {"type": "python", "function": "bot.py:answer", **more}}
    return project.suite(questions(4, expected="ok"), target, EQUALS)


def test_a_resume_is_refused_only_after_an_edit_to_a_file_that_was_read(project):
    run = project.ok("run", bot(project), "--max-calls", 2, code=6)["id"]
    for name in FILES:
        project.write(name, "MODEL=b")
        refused = project.cli("resume", run, "--max-calls", 9)
        assert (refused.code, f"{name} changed" in refused.err) == (4, True)
        project.write(name, FILES[name])
    project.write(".env", "MODEL=a\nAPI_KEY=second\n")
    project.write("data/unread", "new")
    project.ok("resume", run, "--max-calls", 9)
    assert len((project.folder / "calls").read_text()) == 4 * len("q00")


@pytest.mark.slow
def test_reuse_sees_a_file_that_depends_on_leaves_out(project):
    suite = bot(project, depends_on=".env")
    assert seatrial.run(suite)  # in this process
    assert seatrial.run(suite, reuse=True).outcome.runs[0].reused == 4
    project.write("prompts/secret-santa", "ld")
    again = seatrial.run(suite, reuse=True).outcome.runs[0]
    assert (again.reused, again.failed) == (0, 4)


@pytest.mark.slow
def test_a_baseline_is_graded_again_when_its_evaluators_data_changes(project):
    project.write("banned.txt", "rude")
    project.write("g.py", "def grade(output): return open('banned.txt').read() not in output")
    rows, check = questions(2, out="rude"), [{"type": "python", "function": "g.py:grade"}]
    strict = project.run(rows, recorded("out"), check).run
    project.write("banned.txt", "vile")
    ran = project.run(rows, recorded("out"), check, args=["--baseline", strict["id"]])
    assert [run["passed"] for run in ran.json["runs"]] == [2, 2]


def service(project, server, cases, **more):
    target = {"app": {"type": "http", "url": server.url, "output": "reply", **more}}
    gate, settings = {"min_pass_rate": 0.7}, {"retries": 0}
    rows = questions(cases, expected="ok")
    return project.suite(rows, target, EQUALS, gate=gate, settings=settings)


@pytest.mark.parametrize(
    ("errors", "then", "pause", "more", "code"),
    [
        (4, "ok", True, {}, 6),
        pytest.param(4, "ok", False, {}, 0, marks=pytest.mark.slow),
        pytest.param(4, "ok", True, {"version": 1}, 0, marks=pytest.mark.slow),
        pytest.param(20, "ok", True, {}, 0, marks=pytest.mark.slow),
        pytest.param(8, "no", False, {"version": 1}, 6, marks=pytest.mark.slow),
    ],
)
def test_old_answers_do_not_carry_a_service_that_may_have_changed(
    project, serve, monkeypatch, errors, then, pause, more, code
):
    def reply(seen):
        return failure(500) if int(seen.body["input"][1:]) < errors else {"reply": "ok"}

    server = serve(reply)
    first = project.cli("run", service(project, server, 40, **more), "--json").json
    server.reply = lambda seen: {"reply": then}
    if pause:
        monkeypatch.setattr(worker, "LONGEST_WAIT_S", 0)
    again = project.ok("resume", first["id"], "--retry-errors", code=code)
    assert [each["condition"] for each in again["withheld"]] == ["mixed_versions"] * bool(code)
    if code and pause:
        project.ok("regrade", again["id"], code=6)
        project.ok("regrade", again["id"], "--accept", "mixed_versions")
    assert len(server.seen) == 40 + errors


def test_a_resume_tells_a_redeployed_service_by_its_version_or_its_answers(project, serve):
    server = serve(lambda seen: {"reply": "ok"})
    run = project.ok("run", service(project, server, 40, version=1), "--max-calls", 32, code=6)
    server.reply = lambda seen: {"reply": "no"}
    service(project, server, 40, version=2)
    assert project.cli("resume", run["id"], "--max-calls", 40).code == 4
    service(project, server, 40, version=1)
    ended = project.ok("resume", run["id"], "--max-calls", 40, code=6)
    assert "8 cases in a later sitting" in ended["summary"]


def app(project, code, cases=4):
    project.write("bot.py", code)
    target = {"bot": {"type": "python", "function": "bot.py:answer", "version": 1}}
    rows, settings = questions(cases, expected="ok"), {"concurrency": 1}
    return project.suite(rows, target, EQUALS, settings=settings)


def test_a_file_that_is_edited_during_a_run_withholds_ship(project):
    project.write("prompt.txt", "ok")
    code = """
        import subprocess

        def answer(input):
            if input == "q01":
                subprocess.run("echo ' ' >> prompt.txt", shell=True)
            return open("prompt.txt").read().strip()
    """
    mixed = project.ok("run", app(project, code, cases=8), code=6)
    assert "prompt.txt changed while bot was answering" in mixed["summary"]
    accepted = project.ok(*mixed["next_step"].partition("seatrial ")[2].split())
    assert project.ok("regrade", accepted["id"])["accepted"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["delete", "wal"])
def test_reuse_sees_a_database_that_is_only_read(project, mode):
    def execute(name, script):
        with closing(sqlite3.connect(project.folder / name)) as database:
            database.executescript(f"PRAGMA journal_mode = {mode}; {script}")

    execute("facts.db", "CREATE TABLE t AS SELECT 'ok' AS a")
    execute("calls.db", "CREATE TABLE t (q)")
    code = """
        import sqlite3

        calls = sqlite3.connect("calls.db", check_same_thread=False, isolation_level=None)

        def answer(input):
            if input == "q01":
                calls.execute("INSERT INTO t VALUES (1)")
            facts = sqlite3.connect("file:facts.db", uri=True)
            return facts.execute("SELECT * FROM t").fetchone()[0]
    """
    project.ok("run", suite := app(project, code))
    assert project.ok("run", suite, "--reuse")["runs"][0]["reused"] == 4
    execute("facts.db", "UPDATE t SET a = 'no'")
    assert "facts.db changed" in project.cli("run", suite, "--reuse").err
    assert project.ok("result", "latest", code=5)["runs"][0]["failed"] == 4


@pytest.mark.slow
def test_a_resume_outlasts_a_cache_and_sees_past_many_files(project, monkeypatch):
    monkeypatch.setattr(target_files, "MOST_IN_A_FOLDER", 2)
    for name in ("llm_cache.json", "state.json", *(f"docs/{n}" for n in range(9))):
        project.write(name, "")
    code = """
        import atexit, glob

        for name in glob.glob("*.json") + glob.glob("docs/*"):
            open(name).close()
        atexit.register(lambda: open("llm_cache.json", "a").write("more"))

        def answer(input):
            return "ok"
    """
    run = project.ok("run", app(project, code), "--max-calls", 1, code=6)["id"]
    project.ok("resume", run, "--max-calls", 2, code=6)
    project.write("state.json", "new")
    project.write("docs/8", "new")
    refused = project.cli("resume", run, "--max-calls", 9)
    assert (refused.code, "docs" in refused.err, "state.json" in refused.err) == (4, True, True)
    ended = project.ok("resume", run, "--max-calls", 9, "--accept", "mixed_versions")
    assert [each["condition"] for each in ended["accepted"]] == ["mixed_versions"]
    assert project.cli("resume", run, "--accept", "unreliable").code == 2


@pytest.mark.parametrize("name", ["cache/prompt.txt", "cache_advisor/system.json"])
def test_a_prompt_counts_though_it_is_named_like_a_cache(project, name):
    project.write(name, "ok")
    code = f"def answer(input): return open({name!r}).read()"
    run = project.ok("run", app(project, code), "--max-calls", 1, code=6)["id"]
    project.write(name, "spoilt")
    assert project.cli("resume", run, "--max-calls", 9).code == 4


LISTED = """
    def grade(output, language="en"):
        with open("grades.log", "a") as log:
            log.write(output)
        return output not in open(f"banned-{language}.txt").read()
"""


@pytest.mark.slow
def test_grades_follow_a_file_whose_name_an_evaluator_computes(project):
    project.write("banned-en.txt", "rude")
    project.write("g.py", LISTED)
    rows, check = questions(2, out="rude"), [{"type": "python", "function": "g.py:grade"}]
    rows[0]["out"] = "kind"
    strict = project.run(rows, recorded("out"), check).run["id"]
    project.ok("baseline", "export", "baseline.json", "--run", strict, "--force")
    project.write("banned-en.txt", "vile")
    loose = project.run(rows, recorded("out"), check).run["id"]
    assert "banned-en.txt changed" in project.ok("compare", strict, loose, code=6)["summary"]
    for baseline in (strict, strict, "baseline.json"):
        ran = project.run(rows, recorded("out"), check, args=["--baseline", baseline]).json
        assert [run["passed"] for run in ran["runs"]] == [2, 2]
    assert "suite_changed" in [each["condition"] for each in ran["withheld"]]
    # Five runs, and the baseline once more.
    assert len((project.folder / "grades.log").read_text()) == 6 * 2 * len("rude")


@pytest.mark.slow
def test_a_service_that_breaks_near_the_end_of_a_run_does_not_ship(project, serve):
    server = serve(lambda seen: {"reply": "ok" if len(server.seen) <= 190 else "no"})
    targets = recorded("out") | {"app": {"type": "http", "url": server.url, "output": "reply"}}
    rows, gate = questions(200, expected="ok", out="ok"), {"margin": 0.12}
    ran = project.run(rows, targets, EQUALS, gate=gate, settings={"concurrency": 1})
    assert [each["condition"] for each in ran.json["withheld"]] == ["mixed_versions"]


def test_so_does_a_function_whose_service_breaks(project):
    code = """
        import itertools

        calls = itertools.count()

        def answer(input):
            return "ok" if next(calls) < 190 else "no"
    """
    project.write("bot.py", code)
    targets = recorded("out") | {"app": {"type": "python", "function": "bot.py:answer"}}
    rows, gate = questions(200, expected="ok", out="ok"), {"margin": 0.12}
    ran = project.run(rows, targets, EQUALS, gate=gate, settings={"concurrency": 1})
    assert [each["condition"] for each in ran.json["withheld"]] == ["mixed_versions"]


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("data/facts.parquet", 'pathlib.Path(__file__).parent / "data" / "facts.parquet"'),
        pytest.param("cache/facts.parquet", '"cache/facts.parquet"', marks=pytest.mark.slow),
        pytest.param("facts.csv", '"facts.csv"', marks=pytest.mark.slow),
        pytest.param("facts.parquet", 'open("app.cfg").read()', marks=pytest.mark.slow),
        pytest.param("../facts.parquet", '"../facts.parquet"', marks=pytest.mark.slow),
    ],
)
def test_resume_and_reuse_see_a_file_that_a_native_library_reads(project, name, path):
    def write(fact):
        (file := project.folder / name).parent.mkdir(exist_ok=True)
        getattr(pl.DataFrame({"a": [fact]}), f"write_{kind}")(file)

    kind = name.rpartition(".")[2]
    project.write("app.cfg", name)
    write("ok")
    code = f"""
        import pathlib, polars

        def answer(input):
            return polars.read_{kind}({path}).item()
    """
    run = project.ok("run", suite := app(project, code), "--max-calls", 2, code=6)["id"]
    write("no")
    refused = project.cli("resume", run, "--max-calls", 9)
    assert (refused.code, f"facts.{kind} changed" in refused.err) == (4, True)
    write("ok")
    project.ok("resume", run, "--max-calls", 9)
    assert project.ok("run", suite, "--reuse")["runs"][0]["reused"] == 4
    write("no")
    assert project.ok("run", suite, "--reuse", code=5)["runs"][0]["failed"] == 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "code"),
    [('os.system("cp other.pq facts.parquet")', 6), ('facts.write_parquet("facts.parquet")', 0)],
)
def test_such_a_file_may_change_in_a_run_only_if_the_code_writes_it(project, change, code):
    for name in ("facts.parquet", "other.pq"):
        pl.DataFrame({"a": ["ok"], "from": [name]}).write_parquet(project.folder / name)
    source = f"""
        import os, polars

        def answer(input):
            facts = polars.read_parquet("facts.parquet")
            if len(calls) == 2:
                {change}
            calls.append(input)
            return facts.item(0, 0)

        calls = []
    """
    project.ok("run", app(project, source), code=code)


CACHED = """
    import pathlib, sqlite3

    def in_database(name, input, fresh):
        with sqlite3.connect(name) as kept:
            kept.execute("CREATE TABLE IF NOT EXISTS t (q PRIMARY KEY, a)")
            kept.execute("INSERT OR IGNORE INTO t VALUES (?, ?)", (input, fresh))
            return kept.execute("SELECT a FROM t WHERE q = ?", (input,)).fetchone()[0]

    def in_folder(name, input, fresh):
        pathlib.Path(name).mkdir(exist_ok=True)
        if not (file := pathlib.Path(name, input)).exists():
            file.write_text(fresh)
        return file.read_text()

    def logged(name, input, fresh):
        with open(name, "a") as log:
            log.write(fresh)
        return fresh

    def looked_up(name, input, fresh):
        return open("faq.txt").read()

    def from_hub(name, input, fresh):
        return open("cache/models--a--b/labels.txt").read()

    def old(input):
        return {old}, input, "all is well")

    def new(input):
        return {new}, input, "{fresh}")
"""


def cached(project, old, new, fresh, *sides):
    project.write("faq.txt", "all is well")
    project.write("cache/models--a--b/labels.txt", "all is well")
    project.write("bot.py", CACHED.format(old=old, new=new, fresh=fresh))
    targets = {side: {"type": "python", "function": f"bot.py:{side}"} for side in sides}
    rows, gate = questions(20, expected="all is well"), {"margin": 0.3}
    return project.suite(rows, targets, EQUALS, gate=gate, settings={"concurrency": 1})


@pytest.mark.parametrize(
    "store",
    [
        "in_database('seen.db'",
        pytest.param("in_folder('.cache'", marks=pytest.mark.slow),
        pytest.param("in_folder('seen'", marks=pytest.mark.slow),
    ],
)
def test_answers_from_the_other_versions_cache_do_not_ship(project, store):
    both = project.ok("run", cached(project, store, store, "broken", "old", "new"), code=6)
    assert "word for word" in both["summary"]
    project.ok("regrade", both["id"], code=6)
    alone = cached(project, store, store, "broken", "new")
    later = project.ok("run", alone, "--baseline", both["runs"][0]["id"], code=6)
    assert [each["condition"] for each in later["withheld"]] == ["mixed_versions"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("in_database('old-cache.db'", "in_database('new-cache.db'"),
        ("logged('log'", "logged('log'"),
        ("looked_up(''", "looked_up(''"),
        ("from_hub(''", "from_hub(''"),
    ],
)
def test_the_same_answers_ship_if_no_cache_is_shared(project, old, new):
    project.ok("run", cached(project, old, new, "all is well", "old", "new"))


WARM = """
    import json, sqlite3

    FILE = "answers.json"

    def save(answers):
        json.dump(answers, open(FILE, "w"))

    def in_json(input):
        return json.load(open(FILE))[input]

    def in_table(input):
        kept = sqlite3.connect("kept.db")
        found = kept.execute("SELECT a FROM t").fetchone()
        return found[0] if found else kept.execute("INSERT INTO t VALUES ('new')")

    def in_memory(input):
        _cache = json.load(open("faq.json"))
        return _cache[input]

    def in_database(input):
        return sqlite3.connect("app.db").execute("SELECT a FROM full_llm_cache").fetchone()[0]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "then"), [("in_json", 6), ("in_database", 6), ("in_table", 6), ("in_memory", 0)]
)
def test_a_cache_that_was_filled_beforehand_is_known_by_more_than_its_name(project, function, then):
    rows = questions(20, expected="all is well")
    for name in ("answers.json", "faq.json"):
        project.write(name, json.dumps({row["input"]: row["expected"] for row in rows}))
    for name, table in (("app.db", "full_llm_cache"), ("kept.db", "t")):
        with closing(sqlite3.connect(project.folder / name)) as database:
            database.executescript(f"CREATE TABLE {table} AS SELECT 'all is well' AS a")
    project.write("bot.py", WARM)
    for version, code in enumerate((0, then)):
        target = {"type": "python", "function": f"bot.py:{function}", "version": version}
        ran = project.ok("run", project.suite(rows, {"bot": target}, EQUALS), code=code)
    assert [each["condition"] for each in ran["withheld"]] == ["mixed_versions"] * bool(then)


@pytest.mark.slow
def test_a_cache_that_serves_most_answers_does_not_ship(project):
    code = dedent(CACHED).format(old="logged('log'", new="logged('log'", fresh="")
    code += """
def first(input):
    return in_database("seen.db", input, f"all is well with {input}")

def second(input):
    kept = in_database("seen.db", input, "well, no")
    return "well enough" if next(calls) < 3 else kept

calls = iter(range(99))
"""
    project.write("bot.py", code)
    rows, check = questions(20, expected="well"), [{"type": "contains"}]
    one_by_one = {"concurrency": 1}
    for name, exits in (("first", 0), ("second", 6)):
        target = {"bot": {"type": "python", "function": f"bot.py:{name}"}}
        ran = project.ok("run", project.suite(rows, target, check, settings=one_by_one), code=exits)
    assert "word for word" in ran["summary"]


def test_a_lone_target_does_not_ship_on_an_earlier_versions_cache(project):
    store = "in_database('seen.db'"
    project.ok("run", cached(project, store, store, "all is well", "new"))
    later = project.ok("run", cached(project, store, store, "broken", "new"), code=6)
    assert [each["condition"] for each in later["withheld"]] == ["mixed_versions"]


@pytest.mark.parametrize("added", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_nor_do_answers_that_an_earlier_version_left_in_a_cache(project, added):
    def run(fresh, cases, code):
        store = "in_database('seen.db'"
        project.write("bot.py", CACHED.format(old=store, new=store, fresh=fresh))
        targets = recorded("out") | {"app": {"type": "python", "function": "bot.py:new"}}
        rows = questions(cases, expected="well", out="well, in other words")
        how = {"gate": {"margin": 0.3}, "settings": {"concurrency": 1, "seed": 1}}
        return project.ok(
            "run", project.suite(rows, targets, [{"type": "contains"}], **how), code=code
        )

    first = run("all is well", 30, code=0)
    second = run("all is well", 30, code=0)  # its own answers
    later = run("broken", 30 + added, code=6)
    earlier = first if added else second  # a cache that grows is traced to the run that wrote it
    assert f"the answers of {earlier['runs'][1]['id']} word for word" in later["summary"]
