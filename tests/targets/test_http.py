import json
from urllib.parse import parse_qsl
from xml.etree import ElementTree

import pytest
from aiohttp import web

from support.agents import results
from support.project import questions
from support.server import anthropic_message, completion, failure, free_port

HELLO = [{"type": "equals", "text": "hello"}]
SSE, NDJSON = "text/event-stream", "application/x-ndjson"
PIECES = 'data: {"t": "hel"}\n\n: keep-alive\n\ndata: {"t": "lo"}\r\n\r\n'


def app(server, **more):
    return {"app": {"type": "http", "url": server.url, **more}}


def test_case_text_stays_text_in_every_part_of_the_request(project, serve, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", "made-up-token")
    usage = {"input_tokens": 3, "output_tokens": 4}
    server = serve(lambda seen: {"r": [{"text": "hello"}], "use": usage, "usd": 0.5})
    text = 'a/b?c=1&d "{{ env.APP_TOKEN }}"\n'
    target = app(
        server,
        url=server.url + "/ask/{{ input }}?m={{ model }}",
        model="m 1",
        headers={"Authorization": "Bearer {{ env.APP_TOKEN }}"},
        body={
            "q": "Q: {{ input }}",
            "log": "{{ messages }}",
            "id": "{{ session_id }}",
            "n": "{{ n }}",
        },
        output="r[0].text",
        usage="use",
        cost="usd",
    )
    ran = project.run([{"input": text, "n": 2}], target, HELLO, settings={"repeats": 2})
    assert (ran.code, ran.run["cost_usd"], ran.run["output_tokens"]) == (0, 1.0, 8)
    first, second = server.seen
    assert first.request.match_info["path"].startswith("ask/a") and "%2Fb" in first.path
    assert dict(first.request.query) == {"m": "m 1"}
    assert first.headers["Authorization"] == "Bearer made-up-token"
    assert first.body.pop("id") != second.body["id"]
    assert first.body == {"q": f"Q: {text}", "log": [{"role": "user", "content": text}], "n": 2}


@pytest.mark.parametrize(
    ("content_type", "body", "options", "status"),
    [
        (SSE, PIECES + "data: [DONE]\n\n", {}, "pass"),
        (SSE, PIECES + "event: finish\n\n", {"done": "finish"}, "pass"),
        (SSE, PIECES, {"done": "close"}, "pass"),
        (SSE, "data: hel\n\ndata: lo\n\ndata: [DONE]\n\n", {"output": None}, "pass"),
        (NDJSON, '{"t": "hel"}\n{"t": "lo", "done": true}\n', {}, "pass"),
        (SSE, PIECES, {}, "error"),
        (SSE, PIECES + 'data: {"t"', {"done": "close"}, "error"),
        (SSE, PIECES + "event: error\ndata: {}\n\ndata: [DONE]\n\n", {}, "error"),
        (NDJSON, '{"t": "hello", "done": false}\n', {}, "error"),
        (NDJSON, '{"t": "hello"}\n{"t": "', {"done": "close"}, "error"),
        ("application/json", '{"other": "hello"}', {}, "error"),
        ("text/html", "<h1>hello</h1>", {}, "error"),
        ("text/plain", "hello", {"output": None}, "pass"),
    ],
)
def test_replies_and_streams(project, serve, content_type, body, options, status):
    server = serve(lambda seen: web.Response(text=body, content_type=content_type))
    project.run(questions(1), app(server, **{"output": "t", **options}), HELLO)
    assert project.sql("select status from results") == [{"status": status}]


def test_a_dropped_connection_is_an_error(project, serve):
    async def reply(seen):
        response = web.StreamResponse(headers={"Content-Type": SSE})
        await response.prepare(seen.request)
        await response.write(PIECES.encode())
        seen.request.transport.close()
        return response

    ran = project.run(questions(1), app(serve(reply), output="t", done="close"), HELLO)
    assert ran.counts == (0, 0, 1)


def test_an_outage_does_not_pass_a_negated_check(project, serve):
    server = serve(lambda seen: failure(503))
    ran = project.run(questions(2), app(server), [{"type": "not_contains", "text": "sorry"}])
    assert (ran.code, ran.counts, ran.run["metrics"]["pass"]) == (6, (0, 0, 2), None)


def test_a_redirect_is_not_followed(project, serve):
    elsewhere = serve(lambda seen: "hello")
    server = serve(lambda seen: failure(307, Location=elsewhere.url))
    assert (project.run(questions(1), app(server), HELLO).counts, elsewhere.seen) == ((0, 0, 1), [])


def test_refusals_come_before_any_request(project, serve):
    server = serve(lambda seen: "hello")

    def code(**options):
        return project.run([{"input": "a\r\nX-Evil: 1"}], app(server, **options), HELLO).code

    assert code(headers={"X-Question": "{{ input }}"}) == 2
    assert code(headers={"Authorization": "Bearer written-out"}) == 2
    assert code(body={"q": "{{ inptu }}"}) == 2
    assert code(body={"q": "{{ input.__class__.__mro__ }}"}) == 2
    assert code(headers={"X-Key": "{{ env.NOT_SET_ANYWHERE }}"}) == 3
    assert code(url=f"http://127.0.0.1:{free_port()}/{{{{ input }}}}") == 3
    assert server.seen == []


FORM = "application/x-www-form-urlencoded"
AWKWARD = 'a&b=1 "c" <d>\n\\é'


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        (FORM, "q={{ input }}"),
        (FORM, "q={{ input | urlencode }}"),
        (FORM, {"q": "{{ input }}"}),
        (None, '{"q": {{ input | tojson }}}'),
        (None, '{"q": "{{ input }}"}'),
        ("application/xml", "<q>{{ input }}</q>"),
        ("text/plain; charset=utf-8", "q:{{ input }}"),
    ],
)
def test_a_body_is_sent_as_its_content_type_says(project, serve, content_type, body):
    async def reply(seen):
        sent = await seen.request.text()
        read = {
            FORM: lambda: dict(parse_qsl(sent)),
            "application/json": lambda: json.loads(sent),
            "application/xml": lambda: {"q": ElementTree.fromstring(sent).text},
            "text/plain": lambda: dict([sent.split(":")]),
        }
        return {"t": "hello" if read[seen.request.content_type]() == {"q": AWKWARD} else sent}

    headers = {"Content-Type": content_type} if content_type else {}
    target = app(serve(reply), output="t", headers=headers, body=body)
    assert project.run([{"input": AWKWARD}], target, HELLO).counts == (1, 0, 0)


def test_a_body_that_cannot_be_sent_is_refused(project, serve):
    server = serve(lambda seen: "hello")
    multipart = {"headers": {"Content-Type": "multipart/form-data"}}
    for options, why in [({"body": '{"q": {{ input }}}'}, "not JSON"), (multipart, "multipart")]:
        ran = project.run(questions(1), app(server, **options), HELLO)
        assert (ran.code, why in ran.err, server.seen) == (2, True, [])


def sets_a_cookie(seen):
    response = web.json_response({"t": "hello"})
    if seen.body["input"] != "again":
        response.headers.add("Set-Cookie", f"sid={seen.body['input']}/made+up==; Path=/; HttpOnly")
        response.headers.add("Set-Cookie", "other=1; Path=/elsewhere")
    return response


def test_cookies_last_for_one_conversation_and_are_never_stored(project, serve):
    server = serve(sets_a_cookie)
    cases = [{"row_key": name, "turns": [name, "again", "again"]} for name in ("ada", "bo")]
    checks = [HELLO[0] | {"turn": "last"}]
    ran = project.run(cases, app(server, output="t"), checks, settings={"concurrency": 1})
    sent = [
        (seen.body["messages"][0]["content"], seen.headers.get("Cookie")) for seen in server.seen
    ]
    assert ran.counts == (2, 0, 0)
    assert sorted(sent, key=lambda pair: pair[0]) == [
        (name, cookie)
        for name in ("ada", "bo")
        for cookie in [None, *[f"sid={name}/made+up=="] * 2]
    ]
    assert "made+up" not in str(project.sql("select * from results"))


def test_a_conversation_that_lost_its_cookies_is_an_error(project, serve):
    server = serve(sets_a_cookie)
    suite = project.suite([{"turns": ["ada", "again"]}], app(server, output="t"), HELLO)
    capped = project.cli("run", suite, "--max-calls", "1", "--json")
    resumed = project.cli("resume", capped.json["id"], "--max-calls", "9", "--json")
    assert (resumed.counts, len(server.seen)) == ((0, 0, 1), 1)


def events(*data):
    lines = "".join(f"data: {json.dumps(item)}\n\n" for item in data)
    return web.Response(text=lines + "data: [DONE]\n\n", content_type=SSE)


TEXT = {"type": "text-delta", "id": "1", "delta": "hello"}
THOUGHT = {"type": "reasoning-delta", "id": "0", "delta": "Hmm."}
CONTENT = "choices[0].message.content"
BROKEN = {"choices": [{"message": {"content": "hello"}, "error": {"code": 502}}]}


@pytest.mark.parametrize(
    ("reply", "output", "status", "ending"),
    [
        ([THOUGHT, TEXT, {"type": "finish", "finishReason": "stop"}], "delta", "pass", None),
        ([THOUGHT, {"type": "finish", "finishReason": "length"}], "delta", "fail", "cut_off"),
        ([TEXT, {"type": "finish", "finishReason": "content-filter"}], "delta", "pass", "filtered"),
        ([TEXT, {"type": "finish", "finishReason": "error"}], "delta", "error", None),
        ([TEXT, {"type": "error", "errorText": "overloaded"}], "delta", "error", None),
        ([TEXT, {"type": "abort"}], "delta", "error", None),
        ([{"type": "response.refusal.delta", "delta": "No."}], "delta", "fail", "refused"),
        ([{"choices": [{"delta": {"refusal": "No."}}]}], CONTENT, "fail", "refused"),
        ([BROKEN], CONTENT, "error", None),
        (BROKEN, CONTENT, "error", None),
        (completion("hello", finish_reason="length"), CONTENT, "pass", "cut_off"),
        (completion(None, refusal="No."), CONTENT, "fail", "refused"),
        (
            anthropic_message("hello", stop_reason="max_tokens"),
            "content[0].text",
            "pass",
            "cut_off",
        ),
        ({"t": "<think>Hmm.</think>hello"}, "t", "pass", None),
    ],
)
def test_what_a_reply_says_of_its_own_ending(project, serve, reply, output, status, ending):
    server = serve(lambda seen: events(*reply) if isinstance(reply, list) else reply)
    [result] = results(project, project.run(questions(1), app(server, output=output), HELLO))
    assert (result.status, result.trace.ending) == (status, ending)
