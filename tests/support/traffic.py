"""Traces as a collector writes them, and a monitor that reads them."""

import json

GOOD, BAD = "Here you are.", "Sorry, no."
NO_APOLOGY = {"type": "not_contains", "text": "sorry"}


def requests(start, stop, failing=lambda i: False, **columns):
    """Rows of a plain log."""
    return [
        {"id": f"r{i:05}", "input": f"q{i}", "output": BAD if failing(i) else GOOD, **columns}
        for i in range(start, stop)
    ]


def export(trace, span, parent="", service="shop", status=None, **attributes):
    """One span in OTLP JSON."""

    def pairs(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    body = {
        "traceId": f"{trace:032x}",
        "spanId": f"{span:016x}",
        "parentSpanId": parent and f"{parent:016x}",
        "name": "step",
        "status": status or {},
        "attributes": pairs({name.replace("_", "."): v for name, v in attributes.items()}),
    }
    resource = {"attributes": pairs({"service.name": service})}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [body]}]}]}


def push_monitor(project, source="traces", **spec):
    (project.folder / "traces").mkdir(exist_ok=True)
    spec = {"name": "live", "source": source, "evaluator": NO_APOLOGY, "threshold": 0.1} | spec
    return project.cli(
        "monitors", "push", project.write("monitor.json", json.dumps(spec)), "--json"
    )


def tick(project):
    return project.cli("monitors", "tick", "--json").json["ticks"][0]


def status(project):
    return project.cli("monitors", "status", "live", "--json").json
