"""The official MCP client, as an assistant that a test drives one call at a time."""

import json
import os
import sys
from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

from seatrial.app.assistant.context import AssistantContext
from seatrial.app.assistant.permissions import Permissions
from seatrial.app.assistant.server import server_for
from seatrial.core.workspace import Workspace
from support.project import COMMAND


class Assistant:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def raw(self, tool, **arguments):
        return self._portal.call(self._client.call_tool, tool, arguments)

    def __call__(self, tool, **arguments):
        result = self.raw(tool, **arguments)
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def error(self, tool, **arguments):
        result = self.raw(tool, **arguments)
        assert result.is_error, result.structured_content
        return result.content[0].text

    def finished(self, run, **arguments):
        for _ in range(5):
            if (reply := self("get_eval_run", run=run, wait_seconds=50, **arguments))["verdict"]:
                return reply
        raise AssertionError(f"{run} did not end")


@contextmanager
def _connected(target):
    with start_blocking_portal() as portal:
        connection = portal.wrap_async_context_manager(Client(target))
        client = connection.__enter__()
        try:
            yield Assistant(portal, client)
        finally:  # a test's own failure would come back wrapped in the client's task groups
            connection.__exit__(None, None, None)


def over_stdio(*options):
    program, *args = COMMAND
    command = StdioServerParameters(
        command=program, args=[*args, "mcp", *map(str, options)], env=dict(os.environ)
    )
    return _connected(stdio_client(command, sys.__stderr__))


def in_process(**permissions):
    """The same server and client with no process between them, which is quick."""
    return _connected(server_for(AssistantContext(Workspace.current(), Permissions(**permissions))))
