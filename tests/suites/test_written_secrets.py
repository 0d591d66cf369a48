"""A suite is stored and exported, so a key that is written in it is refused."""

import json

import pytest

from seatrial.core.util.credentials import refuse_written_secrets
from support.project import questions
from support.stored import files_holding

KEY = "made-up-0123456789"
URL = "http://127.0.0.1:1/chat"
CHAT = {"type": "chat", "model": "m", "endpoint": URL}


@pytest.mark.parametrize(
    "target",
    [
        {"type": "http", "url": f"{URL}?q={{{{ input }}}}&api_key={KEY}"},
        {"type": "http", "url": f"{URL}?key={KEY}"},
        {"type": "http", "url": f"{URL}/sk-{KEY}-abcdef"},
        {"type": "http", "url": f"http://me:{KEY}@{{{{ env.HOST }}}}/"},
        {"type": "http", "url": URL, "body": {"auth": [{"accessToken": KEY}]}},
        {"type": "http", "url": URL, "headers": {"Ocp-Apim-Subscription-Key": KEY}},
        CHAT | {"endpoint": f"{URL}?api-key={KEY}"},
        CHAT | {"tools": [{"type": "http", "name": "t", "url": URL, "body": {"password": KEY}}]},
        CHAT | {"tools": [{"type": "mcp", "command": ["server", "--api-key", KEY]}]},
        CHAT | {"tools": [{"type": "mcp", "command": "s", "env": {"DB": f"db://u:{KEY}@h"}}]},
    ],
)
def test_it_is_refused_and_not_repeated(project, target):
    suite = project.suite(questions(1), {"t": target}, [{"type": "contains", "text": "x"}])
    for command in (("run", suite), ("suites", "push", suite)):
        ran = project.cli(*command)
        assert (ran.code, "would be stored as written" in ran.err) == (2, True), ran.err
        assert KEY not in ran.out + ran.err
    assert files_holding(project.workspace.root, KEY) == set()


def test_a_saved_tool_may_not_hold_one(project):
    tool = {"type": "http", "name": "t", "url": f"{URL}?token={KEY}"}
    project.write("t.yaml", json.dumps({"schema_version": 1, "kind": "tools", "spec": tool}))
    assert "stored as written" in project.cli("tools", "push", "t.yaml").err


def test_named_secrets_identifiers_and_test_data_are_let_through():
    body = {"api_key": "{{ env.KEY }}", "max_tokens": 200, "key": "order-status", "token": ""}
    target = {"url": f"{URL}?api_key={{{{ env.KEY }}}}&page_token={KEY}", "body": body}
    command = {"run": ["bot", "--api-key", "{{ env.KEY }}", "--no-auth", "--port", "80"]}
    cases = [{"body": {"api_key": KEY}}]
    assert (
        refuse_written_secrets({"targets": {"url": target, "c": command}, "cases": cases}) is None
    )
