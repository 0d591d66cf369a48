"""Keys, a URL's password and a deleted case's text, sought in every file after real runs."""

import base64
import json
import random
import sys
from urllib.parse import quote_plus

import pytest

from seatrial.targets.registry import TARGETS
from support.agents import calling, in_steps
from support.collections import write_documents
from support.processes import wait_until
from support.project import recorded
from support.server import failure, grade
from support.serving import serving
from support.stored import files_holding

_seeded = random.Random(16)
KEY, NAMED, PG, IN_URL, HEADER, CASE = (f"canary{_seeded.getrandbits(48):012x}" for _ in range(6))
SECRETS = (KEY, NAMED, PG, IN_URL, HEADER)
ENVIRONMENT = {
    "SHOP_AUTHTOKEN": f"{KEY}/+ é",
    "SHOP_ACCESS": f"made up {NAMED}",  # a secret only because the suite names it
    "SHOP_GATEWAY": HEADER,
    "PGPASSWORD": PG,
    "DATABASE_URL": f"postgresql://shop:{IN_URL}%40@127.0.0.1:1/shop",
}
BOT = """
import logging, os, subprocess, sys

def everything():
    return " ".join(os.environ[name] for name in ("SHOP_AUTHTOKEN", "PGPASSWORD", "DATABASE_URL"))

def answer(input):
    print("printed", repr(everything().encode()), input)
    logging.warning("logged %s", everything())
    subprocess.run([sys.executable, "-c", "import os; print('child', os.environ['PGPASSWORD'])"])
    return {"output": f"{input} {everything()}", "state": {"key": everything()}}

def crash(input):
    raise RuntimeError(f"{input} {everything()}")

def look(text: str):
    return f"{text} {everything()}"

def check(output, case):
    return {"pass": False, "reason": f"{output} {everything()}"}
"""
PROGRAM = "import bot, sys; s = input() + bot.everything(); print(s); print(s, file=sys.stderr)"
LOOK = {"type": "python", "function": "bot.py:look", "read_only": True}
CHECKS = [{"type": "python", "function": "bot.py:check"}]


def echo_of(seen):
    sent = f"{seen.path} {dict(seen.headers)} {json.dumps(seen.body)}"
    basic = base64.b64encode(f"me:{ENVIRONMENT['SHOP_ACCESS']}".encode()).decode()
    return f"{quote_plus(sent)} {basic}"


def targets_of_every_type(serve, embedder):
    echoing, refusing = serve(echo_of), serve(lambda seen: failure(400, echo_of(seen)))
    using_tools = serve(in_steps(calling(("look", {"text": PG}))))
    http = {"type": "http", "body": {"q": "{{ input }}", "token": "{{ env.SHOP_AUTHTOKEN }}"}}
    sent = {"api_key_env": "SHOP_ACCESS", "headers": {"X-Gateway": "{{ env.SHOP_GATEWAY }}"}}
    query = "/?p={{ env.SHOP_ACCESS }}"
    return {
        **recorded("out"),
        "echo": {"type": "echo"},
        "python": {"type": "python", "function": "bot.py:answer"},
        "crash": {"type": "python", "function": "bot.py:crash"},
        "command": {"type": "command", "run": [sys.executable, "-c", PROGRAM]},
        "failing": {"type": "command", "run": [sys.executable, "-c", f"{PROGRAM}; exit(1)"]},
        "http": http | {"url": echoing.url + query},
        "refused": http | {"url": refusing.url + query},
        "chat": {"type": "chat", **echoing.chat(**sent)},
        "refused_chat": {"type": "chat", **refusing.chat(**sent)},
        "agent": {"type": "agent", **using_tools.chat(), "tools": [LOOK]},
        "retrieval": {"type": "retrieval", "collections": "docs", "embedding": embedder.chat()},
    }


@pytest.fixture
def secrets(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


def test_a_background_runs_log_holds_what_was_printed_but_no_secret(project, secrets):
    project.write("bot.py", BOT)
    suite = project.suite(
        [{"input": "q"}], {"t": {"type": "python", "function": "bot.py:answer"}}, CHECKS
    )
    assert project.cli("run", suite, "--wait-timeout", 120).code == 6
    (log,) = (project.workspace.root / "logs").iterdir()
    wait_until(lambda: all(word in log.read_text() for word in ("printed", "logged", "child")))
    assert ("[redacted]" in log.read_text(), "canary" in log.read_text()) == (True, False)


@pytest.mark.slow
def test_no_file_holds_a_canary(project, serve, database, embedder, secrets):
    def holding(text):
        homes = (project.workspace.root, project.folder / ".prefect", project.folder / "out")
        return {place for home in homes for place in files_holding(home, text)}

    def run(*args, codes=(5, 6), **suite):
        ran = project.process("run", project.suite(**suite), *args)
        assert ran.code in codes, ran.err
        assert not any(canary in ran.out for canary in SECRETS)

    project.write("bot.py", BOT)
    (project.folder / "out").mkdir()
    targets = targets_of_every_type(serve, embedder)
    assert {target["type"] for target in targets.values()} | {"tool"} == set(TARGETS)
    names = [CASE, *(f"person{letter}" for letter in "abcdefghijk")]
    cases = [
        {"row_key": f"k{i}", "input": n, "expected": f"Mr {n}", "out": n}
        for i, n in enumerate(names)
    ]
    judge = {"type": "judge", **serve(lambda seen: grade("fail", seen.prompt)).chat()}
    exports = [
        word
        for kind in ("markdown", "junit", "html", "csv")
        for word in (f"--{kind}", f"out/{kind}")
    ]
    with serving(project.folder, **ENVIRONMENT) as served:
        form = {"cases": json.dumps(cases[0]), "recorded": ["out"], "check": "equals"}
        saving = served.api.start("create-suite", name="pasted", **form)
        run(
            *exports,
            cases=cases[:2],
            targets=targets,
            evaluators=CHECKS,
            collections=write_documents(project),
        )
        tool = {"row_key": "k0", "input": {"tool": "look", "input": {"text": CASE}}}
        both = {"tool": {"type": "tool", "tools": [LOOK]}}
        run("--wait-timeout", 200, cases=[tool], targets=both, evaluators=CHECKS, name="tools")
        forbidden = serve(
            lambda seen: failure(401, f"{seen.prompt} {seen.headers['Authorization']}")
        )
        run(
            codes=[3],
            cases=cases[:1],
            targets=forbidden.targets(api_key_env="SHOP_ACCESS"),
            evaluators=CHECKS,
            name="stopped",
        )
        project.suite(cases, recorded("out"), [judge], name="judged")
        assert project.process("run", "suite.yaml").code in {5, 6}
        assert served.api.finish(saving)["name"] == "Saved"
        wait_until(served.api.is_idle, 120, every=0.5)
        assert served.interrupt() == 0
    assert {canary: holding(canary) for canary in SECRETS if holding(canary)} == {}
    assert {"tables/results", "prefect.db", "markdown"} <= holding(CASE)

    deleted = project.process("privacy", "delete", "--case", "k0", "--yes", "--json")
    assert (deleted.code, deleted.json["notes"]) == (0, [])
    assert holding(CASE) <= {"markdown", "junit", "html", "csv"}  # what the user exported
