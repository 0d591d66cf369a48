"""Mock models that call tools, and reading back what a run's agent did."""

import json

from seatrial.store.results import load_results
from support.server import completion

ANSWERS = [{"type": "contains", "text": "done"}]
ANYTHING = [{"type": "tool_call_count", "equals": 1}]
ASK = [{"row_key": "k", "input": "Go on."}]


def calling(*calls, text=None, **message):
    """A reply in OpenAI's format. Each call is (name, arguments), and text goes as it is."""
    listed = [
        {
            "id": f"id{number}",
            "type": "function",
            "function": {
                "name": name,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for number, (name, arguments) in enumerate(calls)
    ]
    return completion(text, finish_reason="tool_calls", tool_calls=listed, **message)


def in_steps(*replies):
    """A model that gives these replies in each turn, and then says "done"."""

    def reply(seen):
        roles = [message["role"] for message in reversed(seen.body["messages"])]
        taken = roles[: roles.index("user")].count("assistant")
        return replies[taken] if taken < len(replies) else "done"

    return reply


def agent(server, *tools, **more):
    return {"a": {"type": "chat", **server.chat(), "tools": list(tools), **more}}


def python_tool(name, /, **more):
    return {"type": "python", "function": f"tools.py:{name}", **more}


def results(project, ran):
    """The last run's results, by key and repeat."""
    found = load_results(project.workspace, [ran.run["id"]])
    return sorted(found, key=lambda result: (result.row_key, result.repeat))


def trace(project, ran):
    (result,) = results(project, ran)
    return result.trace


def told(seen):
    """The tool results in a request to the model."""
    return [message["content"] for message in seen.body["messages"] if message["role"] == "tool"]


def use(project, tools, *calls, **more):
    """The results of a tool suite with these calls, in their order."""
    cases = [
        {"row_key": f"k{number:02}", "input": {"tool": name, "input": arguments}, "plan": "gold"}
        for number, (name, arguments) in enumerate(calls)
    ]
    ran = project.run(cases, {"t": {"type": "tool", "tools": tools, **more}}, ANYTHING)
    return results(project, ran)
