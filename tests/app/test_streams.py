"""The command with streams and a locale that are not the usual ones."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.project import COMMAND, paired_rows, recorded

KEY = "sk-proj-Zq81LmT4vXw09RbKd7Hs2NcY5fGj3PaE"
needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def shell(redirection, *args, **options):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", *COMMAND, *args]
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, timeout=240, **options)
    return done.returncode, done.stderr


@pytest.fixture
def dont_ship(project):
    ran = project.run(paired_rows(0, 20, 40), recorded("old", "new"), [{"type": "score"}])
    return "result", ran.json["id"]


def test_a_closed_pipe_or_stream_keeps_the_verdicts_exit_code(dont_ship):
    reader, writer = os.pipe()
    os.close(reader)
    assert shell("", *dont_ship, stdout=writer) == (5, "")
    assert shell("<&- >&- 2>&-", *dont_ship, "--json") == (5, "")
    os.close(writer)


@needs_full_device
def test_a_full_disk_is_told_and_fails_only_a_command_with_no_verdict(dont_ship):
    code, said = shell(">/dev/full", *dont_ship, "--json")
    assert (code, "No space left" in said, "Traceback" in said) == (5, True, False)
    assert shell(">/dev/full", "runs", "list")[0] == 3


def test_an_env_file_and_output_that_an_ascii_locale_cannot_spell(project):
    project.write("app.env", "SHOP_NAME=Zoë\n")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    ran = project.process(
        "sql", "select 'Zo' || chr(235) as name", "--env-file", "app.env", env=ascii_only
    )
    assert (ran.code, ran.err, "Zo\\xeb" in ran.out) == (0, "", True)


def test_an_env_file_that_no_environment_can_hold(project):
    ran = project.cli("runs", "list", "--env-file", project.write("app.env", "NAME=a\0b\n"))
    assert (ran.code, "app.env" in ran.err) == (2, True)


def test_what_users_code_prints_reaches_a_log_in_order_and_with_no_secret(project):
    key = "sk-" + "7Qx" * 8
    project.write("app.env", f"SHOP_API_KEY={key}\n")
    project.write(
        "app.py",
        """
import atexit, os, subprocess, time
KEY = os.environ["SHOP_API_KEY"]
atexit.register(print, "at exit", KEY)

def set_and_print(text):
    os.environ["OWN_API_KEY"] = f"{text}-{os.getpid()}-4Rt9Zk"  # as load_dotenv() does
    print("own", os.environ["OWN_API_KEY"], flush=True)
    time.sleep(0.1)

def answer(input):
    set_and_print("first")
    os.write(1, f"target {KEY[:9]}".encode())
    subprocess.run(["echo", KEY[9:]])
    return input

def check(output):
    set_and_print("second")
    print("evaluator", KEY, end="")
    return True
""",
    )
    project.write("cases.csv", "input\nhello\n")
    suite = project.write(
        "suite.yaml",
        """
name: prints
cases: cases.csv
targets: {app: {type: python, function: "app.py:answer"}}
evaluators: [{type: python, function: "app.py:check"}]
gate: {min_pass_rate: 0.01}
""",
    )
    _, log = shell(">&2", "run", str(suite), "--env-file", "app.env")
    assert key[9:] not in log and "\0" not in log and log.count("at exit [redacted]") == 2
    assert "4Rt9Zk" not in log and log.count("own [redacted]\n") == 2
    assert log.index("target [redacted]") < log.index("evaluator [redacted]") < log.index("Report")


def log_of(project, code, target, check="def check(output):\n    return True\n"):
    project.write("app.env", f"SHOP_API_KEY={KEY}\n")
    project.write("app.py", f"import asyncio, ctypes, os, sys, time\n{code}\n{check}")
    project.write("cases.csv", "input\na\nb\nc\nd\n")
    suite = f"""
name: prints
cases: cases.csv
targets: {{app: {{type: python, function: "app.py:{target}"}}}}
evaluators: [{{type: python, function: "app.py:check"}}]
"""
    return shell(">&2", "run", str(project.write("suite.yaml", suite)), "--env-file", "app.env")[1]


STREAMING = """
def tokens(name):
    text = f"{name} says {os.environ['SHOP_API_KEY']}."
    return [text[start : start + 3] for start in range(0, len(text), 3)]

def in_threads(input):
    for token in tokens(input):
        print(token, end="", flush=True)
        time.sleep(0.01)
    return input

async def in_tasks(input):
    for token in tokens(input):
        await asyncio.to_thread(print, token, end="", flush=True)
        await asyncio.sleep(0.01)
    print()
    return input

def as_bytes(input):
    for token in tokens(input):
        sys.stdout.buffer.write(token.encode())
        time.sleep(0.01)
    return input

def in_colour(input):
    for token in tokens(input):
        print(f"\\033[32m{token}\\033[0m", end="", flush=True)
    return input
"""


@pytest.mark.parametrize("target", ["in_threads", "in_tasks", "as_bytes", "in_colour"])
def test_calls_that_stream_at_once_each_keep_their_own_line(project, target):
    check = "def check(output):\n    return bool(in_threads(output.upper()))"
    lines = log_of(project, STREAMING, target, check).splitlines()
    assert {f"{name} says [redacted]." for name in "abcdABCD"} <= set(lines)


@pytest.mark.parametrize("crashes", ["answer", "check"])
def test_the_last_line_before_a_segfault_is_in_the_log(project, crashes):
    code = "def answer(input):\n    return input\ndef check(output):\n    return True"
    crash = f"""
def {crashes}(input):
    print("last words", os.environ["SHOP_API_KEY"])
    ctypes.string_at(0)
"""
    assert "last words [redacted]\n" in log_of(project, code, "answer", crash)


@pytest.mark.parametrize("shown", ["(Pdb) ", "ipdb> ", ">>> ", "\r\x1b[32m 25%\x1b[0m\r"])
def test_a_debuggers_prompt_and_a_progress_bar_need_no_end_of_line(shown):
    code = "from seatrial.clients import streams; import os; streams.redact_standard_error()\n"
    code += f"os.write(2, {shown.encode()}); os.read(0, 1)"
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as child:
        assert select.select([child.stderr], [], [], 60)[0]
        assert child.stderr.read1().decode() == shown


@pytest.mark.slow
def test_a_slow_reader_gets_all_that_was_printed():
    code = "from seatrial.clients import streams; import sys; streams.redact_standard_error()\n"
    code += "print('x' * 99_999, file=sys.stderr)"  # more than one pipe holds
    child = subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.PIPE, bufsize=0)
    first = child.stderr.read(1)
    time.sleep(2.5)
    assert len(first + child.communicate()[1]) == 100_000
