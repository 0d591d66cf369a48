"""Bringing in what other tools hold: promptfoo configs and traces."""

import shlex
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from msgspec import Struct
from pydantic import Field
from rich.console import Console

from seatrial.core.case import Case
from seatrial.core.errors import BadInput, Problem
from seatrial.core.spec.base import Spec, Texts
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.util.files import replacing_text
from seatrial.core.util.text import counted, some
from seatrial.core.workspace import Workspace
from seatrial.datasets import to_rows
from seatrial.datasets.diff import Pushed
from seatrial.datasets.formats.detect import FORMATS, open_cases
from seatrial.pipeline.rehearse import add_drafts_to
from seatrial.reports.terminal.console import line
from seatrial.reports.terminal.datasets import show_cases, show_pushed
from seatrial.suites.promptfoo.config import Converted, import_promptfoo
from seatrial.traces.observed import draft_cases
from seatrial.traces.read import exported_text, observed_traces, trace_documents

SPAN_COLUMNS = ("trace_id", "traceid", "input", "output")
DRAFTS_SHOWN = 20


class Promptfoo(Spec):
    """Write the suite that equals a promptfoo config, and list what could not be carried over."""

    config: Annotated[Path, Positional] = Field(
        Path("promptfooconfig.yaml"), description="The promptfoo config to read."
    )
    output: Path = Field(Path("seatrial.yaml"), description="The suite file to write.")
    drop_unsupported: bool = Field(
        False, description="Leave out checks that cannot be carried over, instead of erring."
    )
    force: bool = Field(False, description="Overwrite the files if they exist.")


class Traces(Spec):
    """Turn OpenTelemetry, OpenInference, Langfuse or OpenAI-message exports into draft cases."""

    files: Annotated[Texts, Positional] = Field(min_length=1, description='Exports, or "-".')
    name: str | None = Field(None, description="Add the drafts to this dataset.")
    output: Path | None = Field(None, description="Write the drafts to this .jsonl file.")


class Drafts(Struct, frozen=True):
    traces: int
    missing: dict[str, list[str]]  # what was not recorded, and in which traces
    cases: list[Case]  # all of them, unless they went to a dataset or a file
    saved: Pushed | None
    file: str | None


def promptfoo(workspace: Workspace, request: Promptfoo) -> Converted:
    return import_promptfoo(
        request.config.expanduser(),
        request.output.expanduser(),
        drop_unsupported=request.drop_unsupported,
        force=request.force,
    )


def _documents(file: str) -> list[tuple[str, object]]:
    """Langfuse and Phoenix also export tables, with a span in each row."""
    with open_cases(file) as opened:
        if opened.name.lower().endswith(".csv.gz"):
            with open_cases(file, "csv", exported_text(opened.path, opened.name)) as plain:
                plain.name = opened.name
                rows = list(plain.rows(SPAN_COLUMNS))
        elif FORMATS.get(opened.path.suffix.lower()) in {"csv", "tsv", "excel", "parquet"}:
            rows = list(opened.rows(SPAN_COLUMNS))
        else:
            return list(trace_documents(opened.path, opened.name))
    if problems := [Problem(row.source, row.problem) for row in rows if row.problem]:
        raise BadInput.listing(problems)
    return [(row.source, row.values) for row in rows]


def traces(workspace: Workspace, request: Traces) -> Drafts:
    if request.output and (request.output.suffix != ".jsonl" or request.output.exists()):
        raise BadInput(f"--output should be a new file that ends in .jsonl; got {request.output}.")
    documents = [document for file in request.files for document in _documents(file)]
    observed = [trace for trace in observed_traces(documents) if not trace.is_blank]
    if not (cases := draft_cases(observed)):
        raise BadInput(
            f"There are no traces of a model, a tool or a text in {some(request.files)}."
        )
    missing = defaultdict(list)
    for trace in observed:
        for payload in trace.missing:
            missing[payload].append(trace.trace_id)
    saved = None if request.name is None else add_drafts_to(workspace, request.name, cases)
    if request.output:
        with replacing_text(request.output) as written:
            rows = (
                {"row_key": c.row_key, "input": c.input, "expected": None} | c.columns
                for c in cases
            )
            to_rows.write_json_lines(written, rows)
    shown = cases[:DRAFTS_SHOWN] if saved or request.output else cases
    return Drafts(len(cases), missing, shown, saved, str(request.output or "") or None)


def show_converted(console: Console, converted: Converted) -> None:
    sizes = f"{counted(converted.cases, 'case')}, {counted(len(converted.targets), 'target')}"
    line(console, f"Wrote {' and '.join(converted.files)}: {sizes}.", "bold")
    for title, entries in (("Not carried over", converted.not_carried), ("Notes", converted.notes)):
        if entries:
            line(console, "\n".join([f"\n{title}:", *(f"  {each}" for each in entries)]), "yellow")
    line(console, f"\nNext: seatrial run {shlex.quote(converted.suite)}")


def show_drafts(console: Console, drafts: Drafts) -> None:
    line(console, f"{counted(drafts.traces, 'draft case')}, with no expected answer yet.", "bold")
    show_cases(console, drafts.cases[:DRAFTS_SHOWN], ("input", "output", "tool_calls"))
    for payload, ids in drafts.missing.items():
        line(console, f"No {payload} in {counted(len(ids), 'trace')}: {some(ids, 3)}", "yellow")
    if drafts.saved:
        show_pushed(console, drafts.saved)
    if drafts.file:
        line(console, f"Wrote {drafts.file}.")
    elif not drafts.saved:
        line(console, "Nothing was stored. To keep them, give --name DATASET or --output FILE.")


OPERATIONS = [
    Operation("import promptfoo", Promptfoo, promptfoo, show_converted),
    Operation("import traces", Traces, traces, show_drafts),
]
