"""A loopback HTTP server whose replies each test scripts."""

import asyncio
import inspect
import json
import socket
import threading
import time
from dataclasses import dataclass

from aiohttp import web

USAGE = {"prompt_tokens": 1000, "completion_tokens": 100}


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: object
    at: float
    request: web.Request

    @property
    def prompt(self):
        """The last chat message's text."""
        content = self.body["messages"][-1]["content"]
        return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def completion(text, *, model="mock-1", usage=USAGE, finish_reason="stop", **message):
    """A reply in OpenAI's format."""
    message = {"role": "assistant", "content": text, **message}
    body = {
        "id": "reply",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
    }
    return body | ({"usage": usage} if usage else {})


def anthropic_message(content, *, model="claude-haiku-4-5", stop_reason="end_turn"):
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {
        "id": "reply",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": stop_reason,
        "usage": {"input_tokens": 1000, "output_tokens": 100},
    }


def grade(verdict, reason="because"):
    return json.dumps({"reason": reason, "verdict": verdict, "confidence": 0.9})


def failure(status, message="it went wrong", **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """`reply(seen)`, sync or async, returns chat text, a JSON body or an aiohttp response."""

    def __init__(self, reply, tls=None):
        self.reply = reply
        self.seen = []
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.port = asyncio.run_coroutine_threadsafe(self._start(tls), self._loop).result()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def chat(self, **more):
        """The keys that point a chat target or a judge here."""
        return {"model": "mock", "endpoint": f"{self.url}/v1", **more}

    def targets(self, **more):
        """A suite's targets: one chat model, served here."""
        return {"m": {"type": "chat", **self.chat(**more)}}

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _start(self, tls):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", "/{path:(?s:.*)}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024, ssl_context=tls).start()
        return self._runner.addresses[0][1]

    async def _handle(self, request):
        raw = await request.read()
        body = json.loads(raw) if raw and request.content_type.endswith("json") else None
        seen = Seen(request.method, request.raw_path, request.headers, body, time.time(), request)
        self.seen.append(seen)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.reply(seen)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if isinstance(reply, web.StreamResponse):
            return reply
        if isinstance(reply, str):  # as providers do, it names a dated version of the model
            asked = body.get("model", "mock") if isinstance(body, dict) else "mock"
            reply = completion(reply, model=f"{asked}-1")
        return web.json_response(reply)


def point_providers_at(server, monkeypatch):
    """Sends OpenAI's and Anthropic's models to a loopback server."""
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_API_BASE", server.url)
        monkeypatch.setenv(f"{provider}_API_KEY", "made-up-provider-key")
    return server
