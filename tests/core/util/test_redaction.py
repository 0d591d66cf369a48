import base64
import html
import json
import random
import string
import textwrap
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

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
    assert (ran.code, "you sent [redacted]" in ran.out) == (6 if refused == 1 else 3, True)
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


def in_base64(text):
    return base64.b64encode(text.encode()).decode()


ENCODERS = [
    str,
    quote,
    quote_plus,
    lambda text: quote(text, safe="").replace("%2F", "%2f"),
    json.dumps,
    lambda text: json.dumps(text, ensure_ascii=False).replace("/", "\\/"),
    repr,
    lambda text: repr(text.encode()),
    html.escape,
]


@given(st.text(" /+&\"'\\<%=\né😀-_.", min_size=1, max_size=5), st.sampled_from(ENCODERS))
def test_a_secret_is_hidden_however_it_is_escaped(odd, encode):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redaction, "_spellings", ())
        redaction.remember(value := f"left0{odd}right1")
        assert redaction.redact_answer(encode(f"a{value}z")) == encode("aMARKz").replace(
            "MARK", "[redacted]"
        )


@pytest.mark.parametrize("outer", [quote_plus, json.dumps, html.escape])
@pytest.mark.parametrize("inner", [quote_plus, json.dumps, html.escape])
def test_a_secret_that_was_escaped_twice_is_hidden(inner, outer):
    redaction.remember(value := "left0 \"/&\\é' right1")
    assert "right1" not in redaction.redact(outer(inner(value)))


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_password_is_hidden_inside_basic_authentication(user):
    redaction.remember(SECRET)
    sent = in_base64(f"{user}:{SECRET}!")
    for echo in (sent, quote_plus(sent)):
        assert len(redaction.redact(echo).replace("[redacted]", "")) < 16 < len(sent) - 16


def test_a_word_is_hidden_in_errors_and_where_it_is_used_as_a_secret(monkeypatch):
    monkeypatch.setattr(redaction, "_spellings", ())
    for name, value in {"A_KEY": "sunshine", "B_PASS": "pw12", "DB_PASSWORD": "password"}.items():
        monkeypatch.setenv(name, value)
    redaction.remember_environment()
    prose = "Expect sunshine at gate pw12. Reset password: sunshine follows."
    assert redaction.redact_answer(prose) == prose
    assert redaction.redact("bad password sunshine") == "bad password [redacted]"
    for used in ("db://u:{}@host", "/chat?p={}", "Bearer {}", '{{"token": "{}"}}', "password={}"):
        for value in ("sunshine", "pw12"):
            assert redaction.redact_answer(used.format(value)) == used.format("[redacted]")
    assert redaction.redacted_json({"token": "sunshine"}) == '{"token":"[redacted]"}'


@pytest.mark.parametrize(
    "alphabet", [string.ascii_letters + string.digits + "-_", "0123456789abcdef"]
)
def test_a_key_that_is_cut_short_or_wrapped_is_hidden_in_logs_but_not_in_answers(alphabet):
    chance = random.Random(0)
    for _ in range(50):
        redaction.remember(key := "sk-" + "".join(chance.choices(alphabet, k=57)))
        assert redaction.redact(f"using {key[:24]}...") == "using [redacted]..."
        wrapped = textwrap.fill(key, 20, break_on_hyphens=False)
        assert redaction.redact(wrapped).split() == ["[redacted]"] * 3
        answer = {"text": wrapped, "api_key": key[:24]}
        assert json.loads(redaction.redacted_json(answer)) == answer


@pytest.mark.parametrize(
    ("secret", "text"),
    [
        ("https://hooks.example.com/services/T04QX7/B9zK2mW81", "hooks.example.com/services/ down"),
        ("https://app-7f3k2q9z.example.dev:8443/x/9fK2mQ7zL0", "app-7f3k2q9z.example.dev:8443"),
        ("production-postgres-9fK2mQ7zL0", "production-postgres is up"),
        ("CorrectHorseBatteryStaple", "CorrectHorse"),
        ("gpt-4o-mini-2024-07-18", "gpt-4o-mini on 2024-07-18"),
        ("meta-llama/Llama-3.1-70B-Instruct", "Llama-3.1-70B"),
        ("sk-1234567890abcdef", "a score of 0.1234567890"),
    ],
)
def test_the_words_hosts_and_numbers_in_a_secret_stay_readable(secret, text):
    redaction.remember(secret)
    assert redaction.redact(text) == text
