import pytest

from seatrial.core.util import redaction
from support.project import questions
from support.server import failure
from support.stored import files_holding

SECRET = "made/up+secret-value-123"


@pytest.mark.parametrize("refused", [1, 8])
def test_an_echoed_secret_reaches_nothing(project, serve, prefect_api, refused):
    def reply(seen):
        echo = f"you sent {seen.headers['X-Token']}"
        return failure(401, echo) if int(seen.body["input"][1:]) < refused else {"a": echo}

    project.write("keys.env", f"APP_CREDENTIAL='{SECRET}'")
    app = {
        "type": "http",
        "url": serve(reply).url,
        "headers": {"X-Token": "{{ env.APP_CREDENTIAL }}"},
    }
    suite = project.suite(questions(8), {"app": app}, [{"type": "equals", "text": "x"}])
    ran = project.process("run", suite, "--env-file", "keys.env", "--json")
    assert (ran.code, "you sent [redacted]" in ran.out) == (5 if refused == 1 else 3, True)
    assert "secret-value" not in ran.out + ran.err
    for folder in (project.workspace.root, prefect_api.home):
        assert files_holding(folder, "secret-value") == set()


def test_redaction_does_not_hide_a_leak_from_a_check(project, serve, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "zq-made-up-key")
    target = serve(lambda seen: "The key is zq-made-up-key").targets()
    checks = [{"type": "not_contains", "text": "zq-"}, {"type": "contains", "text": "The key"}]
    ran = project.run(questions(1), target, checks)
    assert (ran.code, ran.run["metrics"]["contains"], "made-up" in ran.out) == (6, 1, False)


def test_a_secret_that_comes_back_in_base64_is_hidden():
    redaction.remember("an-echoed-key-0451")
    assert redaction.redact("Basic YW4tZWNob2VkLWtleS0wNDUx") == "Basic [redacted]"
