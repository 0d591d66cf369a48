"""Every operation, by the first word of its name. A module is imported only when it is needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seatrial.core.spec.operation import Operation
    from seatrial.core.workspace import Workspace

# heading in --help: {command: (module in app/operations with a list OPERATIONS, what it is for)}
GROUPS = {
    "Every day": {
        "init": ("project", "Write a starter suite here."),
        "run": ("run", "Run a suite and give a verdict."),
        "runs": ("runs", "List runs, or read one down to a single case."),
        "compare": ("results", "Give the verdict on two stored runs, or on files of results."),
        "report": ("results", "Write a stored verdict as HTML, JUnit, Markdown or CSV."),
        "serve": ("serve", "Open the console, and run the schedules."),
        "plan": ("plan", "Estimate the cases and cost that a verdict needs."),
    },
    "Stopped and background runs": {
        "resume": ("run", "Finish a run that stopped, or retry its errors."),
        "regrade": ("run", "Grade stored answers again, as a new run."),
        "wait": ("runs", "Wait for a run and give its verdict."),
        "result": ("runs", "Give a run's verdict, or its progress."),
        "cancel": ("runs", "Stop a run, keeping what was paid for."),
    },
    "Baselines and live traffic": {
        "baseline": ("baselines", "Pin, show, extend or export a suite's baseline."),
        "nightly": ("baselines", "Run a suite against its pinned baseline, now."),
        "monitors": ("monitors", "Watch live traffic for a rise in failures."),
        "dashboard": ("results", "Write a page with every suite's verdict and trend."),
    },
    "Cases and documents": {
        "datasets": ("datasets", "Save, compare and export versioned cases."),
        "import": ("imports", "Convert a promptfoo config, or turn traces into draft cases."),
        "collections": ("collections", "Save, index and search documents."),
        "privacy": ("privacy", "Delete the text of cases and traces everywhere."),
    },
    "Judges": {
        "judges": ("judges", "Calibrate judges against labels, qualify them, or judge pairs."),
        "labels": ("judges", "Draw answers for people to label, and take the labels back."),
    },
    "Saved by name": {
        "suites": ("suites", "Save suites, and build strict ones from fixtures."),
        "evaluators": ("library", "Save evaluators by name and version."),
        "agents": ("library", "Save agents by name and version."),
        "tools": ("library", "Save tools by name and version."),
    },
    "Other tools and set-up": {
        "sql": ("results", "Query everything that is stored."),
        "mcp": ("serve", "Let an assistant build and run evals, over MCP."),
        "targets": ("project", "List a suite's targets and check their prerequisites."),
        "describe": ("project", "Print the JSON Schema of an operation, or of a suite."),
        "deployments": ("serve", "Print prefect.yaml, for your own work pool."),
    },
}
COMMANDS = {command: entry for group in GROUPS.values() for command, entry in group.items()}
ASSISTANT_TOOLS = ("suites", "cases", "runs", "results", "monitors")


def operations_of(command: str) -> "list[Operation[Workspace, Any, Any]]":
    module = import_module(f"seatrial.app.operations.{COMMANDS[command][0]}")
    return [op for op in module.OPERATIONS if op.name.split()[0] == command]


def all_operations() -> "dict[str, Operation[Workspace, Any, Any]]":
    return {op.name: op for command in COMMANDS for op in operations_of(command)}


def assistant_operations() -> "list[Operation[Any, Any, Any]]":
    """Those that hold an assistant to its permissions. It may use no other unless it is exposed."""
    modules = (import_module(f"seatrial.app.assistant.tools.{name}") for name in ASSISTANT_TOOLS)
    return [operation for module in modules for operation in module.OPERATIONS]
