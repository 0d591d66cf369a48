"""Writes the pages in this folder from the code. Run it after changing a command, key or table."""

import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from meanings import EXIT_CODES, ROWS, VARIABLES, check_described
from pages import WORDS, Pages, anchor, prose, table

import seatrial
from seatrial.analysis.sql import VIEWS, query
from seatrial.app.registry import all_operations
from seatrial.core import errors
from seatrial.core.outcome import Verdict
from seatrial.core.workspace import Workspace
from seatrial.datasets.manifests import Manifest
from seatrial.datasets.transfer import DatasetSpec
from seatrial.evaluators.base import Evaluator
from seatrial.evaluators.registry import EVALUATORS
from seatrial.monitors.spec import MonitorSpec
from seatrial.retrieval.saved import NamedSource
from seatrial.suites.suite import Suite
from seatrial.targets.agent import SavedAgent
from seatrial.targets.base import Target
from seatrial.targets.registry import TARGETS
from seatrial.targets.tools.base import Tool
from seatrial.targets.tools.registry import TOOLS

FOLDER = Path(__file__).parent


def variables_read() -> Iterator[str]:
    for folder in Path(seatrial.__file__).parent.iterdir():  # a glob follows no symlink
        for file in folder.glob("**/*.py"):
            source = file.read_text(encoding="utf-8")
            yield from re.findall(r'"(SEATRIAL_[A-Z_]+)"', source)
            yield from re.findall(r'(?:environ\.get|getenv)\(\s*"(\w+)"', source)


def commands(pages: Pages) -> None:
    operations = all_operations()
    first = {name.split()[0]: anchor(name) for name in reversed(operations)}
    pages.start(
        "commands.md",
        "Commands",
        ", ".join(f"[`{command}`](#{first[command]})" for command in sorted(first)),
        "Every command takes `--json`, to print one JSON document, and `--env-file FILE`, to set "
        "the [variables](environment.md) that are not yet set. Repeat an option to give a list, "
        "and write a map as `a=x,b=y`. Where a command takes a target's keys, `chunk_size` is "
        "`--chunk-size`. `seatrial --version` prints the version.",
        "## Each command",
    )
    for name, operation in operations.items():
        pages.options(name, operation.input, prose(operation.summary))
    pages.add("## Shared options")
    pages.finish()


def suite(pages: Pages) -> None:
    pages.start(
        "suite.md",
        "Suite keys",
        "The keys of a [suite file](../suites.md). Here and in [targets](targets.md), "
        "[tools](tools.md) and [evaluators](evaluators.md), one item may stand for a list of one. "
        "`seatrial describe suite` prints the same as a JSON Schema.",
    )
    pages.keys("Suite", Suite)
    pages.finish()


def saved(pages: Pages) -> None:
    pages.start(
        "saved.md",
        "Keys of manifests and monitors",
        "A manifest is the file that `push` reads and `pull` writes. Its `spec` is a "
        "[suite](suite.md), a named [evaluator](evaluators.md) or [tool](tools.md), or a dataset, "
        "agent or collection as below. A [monitor's](../monitors.md) file has no manifest.",
    )
    for title, model in {
        "Manifest": Manifest,
        "Dataset": DatasetSpec,
        "Agent": SavedAgent,
        "Collection": NamedSource,
        "Monitor": MonitorSpec,
    }.items():
        pages.keys(title, model)
    pages.finish()


def environment(pages: Pages) -> None:
    check_described("VARIABLES", VARIABLES, variables_read())
    endings = [*Verdict, errors.SeatrialError, *errors.SeatrialError.__subclasses__()]
    check_described("EXIT_CODES", EXIT_CODES, (ending.exit_code for ending in endings))
    pages.start(
        "environment.md",
        "Exit codes and environment variables",
        "## Exit codes",
        table(("Exit", "Meaning"), ((str(n), why) for n, why in sorted(EXIT_CODES.items()))),
        "## Variables",
        table(("Variable", "Meaning"), ((f"`{name}`", why) for name, why in VARIABLES.items())),
        "A hosted model's key is its provider's usual variable, such as `OPENAI_API_KEY` or "
        "`ANTHROPIC_API_KEY`, and S3 takes the usual `AWS_*` ones. For variables that a suite "
        "names, see [secrets](../running.md#secrets).",
    )


def tables(pages: Pages) -> None:
    check_described("ROWS", ROWS, VIEWS)
    pages.start(
        "tables.md",
        "SQL tables",
        "What [`seatrial sql`](../results.md#sql) can query. Times are in UTC, and `record` holds "
        "all that is stored of its row, as JSON text.",
    )
    with TemporaryDirectory() as folder:
        for name, row in ROWS.items():
            by_type: dict[str, list[str]] = {}
            for column, kind in query(Workspace.at(folder), f"select * from {name}").schema.items():
                by_type.setdefault(column_type(kind), []).append(f"`{column}`")
            columns = table(("Type", "Columns"), ((k, ", ".join(c)) for k, c in by_type.items()))
            pages.add(f"## {name}", f"A row for each {row}.", columns)


def column_type(kind: Any) -> str:
    if kind.to_python() is list:
        return f"list of {column_type(kind.inner)}"
    return "time" if kind.is_temporal() else WORDS[kind.to_python()]


def reference() -> dict[Path, str]:
    pages = Pages()
    suite(pages)
    pages.types(TARGETS, Target, "[Targets](../targets.md) says how to use them.")
    pages.types(TOOLS, Tool, "[Tools](../tools.md) says how to use them, and gives short forms.")
    pages.types(EVALUATORS, Evaluator, "[Evaluators](../evaluators.md) says how to use them.")
    for write in (saved, commands, environment, tables):
        write(pages)
    return {FOLDER / page: "\n\n".join(blocks) + "\n" for page, blocks in pages.blocks.items()}


if __name__ == "__main__":
    for path, text in reference().items():
        path.write_text(text, encoding="utf-8")
