"""Traces that are new to a monitor: which are whole, which are sampled, and their grades."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

import polars as pl
from msgspec.structs import replace

from seatrial.clients.calls import Attempt, Caller
from seatrial.core.case import Case
from seatrial.core.cost import UNKNOWN_COST, Basis, Cost
from seatrial.core.errors import BadInput, CaseError, Problem
from seatrial.core.result import Judgment, Status
from seatrial.core.spec.selector import holds
from seatrial.core.trace import Trace
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.json import without
from seatrial.core.util.redaction import redact, redacted_json
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.grading.case import grade_answer
from seatrial.grading.stored import check_ready, grade_stored, models_of
from seatrial.monitors.manage import LoadedMonitor
from seatrial.monitors.source import Cursor, SourceReading
from seatrial.monitors.spec import MonitorSpec
from seatrial.monitors.tables import EXCLUDED, NO_ANSWER, OUTSIDE, SAMPLES, UNSAMPLED, Bookmark
from seatrial.store.ledger.ledger import Ledger
from seatrial.traces.langfuse import is_langfuse_export
from seatrial.traces.messages import read_passages, read_tool_calls
from seatrial.traces.observed import Observed
from seatrial.traces.read import is_conversation, observed_traces
from seatrial.traces.spans import error_in, first

UNREADABLE_KEPT = 50
_OF_SPANS = {"spanId", "span_id", "traceId", "observations", "context.span_id"}
_READ = {"trace_id", "id", "request_id", "input", "output", "tool_calls", "passages", "error"}

Document = tuple[str, Any]
Row = dict[str, Any]


def new_traces(
    workspace: Workspace, spec: MonitorSpec, bookmark: Bookmark, now: datetime
) -> tuple[list[Observed], Bookmark]:
    """In order of time, with the bookmark to keep once they are stored."""
    reading = SourceReading(spec.source, bookmark.cursors if bookmark.source == spec.source else {})
    traces, malformed = _traces(reading.documents)
    by_id = {trace.trace_id: trace for trace in reversed(traces)}
    seen = SAMPLES.scan(workspace, monitor=spec.name).select("row_key")
    ids = pl.LazyFrame({"row_key": list(by_id)}, schema={"row_key": pl.String})
    unseen = set(ids.join(seen, on="row_key", how="anti").collect()["row_key"]) if by_id else set()
    ready, waiting = [], {}
    for trace in traces:
        if by_id[trace.trace_id] is not trace or trace.trace_id not in unseen:
            continue
        since = bookmark.waiting.get(trace.trace_id, now)
        is_whole = trace.has_root and (trace.output is not None or trace.error)
        if is_whole or now - since >= timedelta(minutes=spec.wait_minutes):
            ready.append(trace)
        else:
            waiting[trace.trace_id] = since
            reading.hold(trace.sources)
    ready.sort(key=lambda trace: trace.started_at or now)
    # A file that was half written, and has been read since, is no longer a problem.
    read = {reading.file_of(place) for place, _ in reading.documents}
    whole = {name for name in read if not bookmark.cursors.get(name, Cursor()).offset}
    earlier = {problem: bookmark.files.get(problem, "") for problem in bookmark.unreadable}
    files = {problem: name for problem, name in earlier.items() if name not in whole}
    files |= reading.unreadable | {str(each): reading.file_of(each.place) for each in malformed}
    files = dict(list(files.items())[-UNREADABLE_KEPT:])
    return ready, Bookmark(
        source=spec.source,
        cursors=reading.cursors,
        waiting=waiting,
        unreadable=list(files),
        files=files,
        tick_at=now,
    )


def _traces(documents: Sequence[Document]) -> tuple[list[Observed], list[Problem]]:
    """One malformed document must not stop a monitor, so it is named and passed over."""
    with suppress(BadInput, CaseError):
        return _read(documents), []
    sound, apart, malformed = [], [], []
    for document in documents:
        try:
            apart += _read([document])
            sound.append(document)
        except (BadInput, CaseError):
            malformed.append(Problem(document[0], "this is not a trace."))
    with suppress(BadInput):
        return _read(sound), malformed
    return apart, malformed


def _read(documents: Sequence[Document]) -> list[Observed]:
    rows = [_of_row(place, row) for place, row in documents if _is_row(row)]
    return [*rows, *observed_traces(d for d in documents if not _is_row(d[1]))]


def _is_row(document: Any) -> bool:
    """A plain log of requests. A line for one that failed may have no output."""
    if not isinstance(document, dict) or is_conversation(document) or is_langfuse_export(document):
        return False
    has_failed = "error" in document or ("input" in document and error_in(document) is not None)
    return ("output" in document or has_failed) and _OF_SPANS.isdisjoint(document)


def _of_row(place: str, row: dict[str, Any]) -> Observed:
    started_at = None
    with suppress(ValueError):
        written = as_text(first(row, "started_at", "timestamp", "created_at"))
        moment = datetime.fromisoformat(written)
        started_at = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    return Observed(
        trace_id=as_text(first(row, "trace_id", "id", "request_id")) or fingerprint(row),
        input=row.get("input"),
        output=row.get("output"),
        tool_calls=read_tool_calls(row.get("tool_calls")),
        passages=read_passages(row.get("passages")),
        started_at=started_at,
        error=error_in(row),
        attributes=row,
        extras=without(row, *_READ),
        sources=(place,),
    )


def case_of(trace: Observed) -> Case:
    """A log may hold a reference, such as what the user went on to choose."""
    case = trace.case()
    columns = without(case.columns, "trace_expected")
    return replace(case, expected=trace.extras.get("expected"), columns=columns)


def ledger_name_of(loaded: LoadedMonitor) -> str:
    """Replies outlive a kill under this name, so the next tick does not pay for them again."""
    return f"monitor:{fingerprint([loaded.monitor.name, loaded.identity.version])}"


def why_passed_over(loaded: LoadedMonitor, trace: Observed) -> Row | None:
    if not holds(partial(_attribute, trace), loaded.spec.where):
        return {"status": OUTSIDE}
    # By the ID alone, so that the choice is the same after a kill, and blind to the content.
    if int(fingerprint([loaded.spec.name, trace.trace_id]), 16) >= loaded.spec.sample * 2**64:
        return {"status": UNSAMPLED}
    evaluator, case = loaded.evaluator, case_of(trace)
    if _ended_in_an_error(trace):
        exclusion = None
    elif trace.output is None:
        exclusion = NO_ANSWER
    elif evaluator.reads_expected and case.expected is None:
        exclusion = "no reference"
    elif not evaluator.is_meant_for(case) or evaluator.problem_with(case):
        exclusion = "not for this evaluator"
    else:
        exclusion = None
    return {"status": EXCLUDED, "exclusion": exclusion} if exclusion else None


def _ended_in_an_error(trace: Observed) -> bool:
    """Loggers write a missing answer as "", {} or [] as often as they leave it out."""
    return bool(trace.error) and as_text(trace.output).strip() in {"", "{}", "[]"}


def _attribute(trace: Observed, name: str) -> Any:
    return trace.attributes.get(name, trace.model if name == "model" else None)


def grade_traces(
    workspace: Workspace, loaded: LoadedMonitor, traces: Sequence[Observed], now: datetime
) -> list[Judgment | None]:
    evaluator, ledger_name = loaded.evaluator, ledger_name_of(loaded)
    check_ready(workspace, evaluator, loaded.settings)

    async def grade(caller: Caller, seen: Observed) -> Judgment:
        if _ended_in_an_error(seen):
            return evaluator.failed(f"the request ended in an error: {seen.error}")
        trace = Trace(
            seen.output,
            latency_s=seen.latency_s,
            cost=UNKNOWN_COST if seen.cost_usd is None else Cost(seen.cost_usd, Basis.PROVIDER),
            model=seen.model,
            tool_calls=seen.tool_calls,
            passages=seen.passages,
        )
        attempt = Attempt(caller, ledger_name, loaded.monitor.name, seen.trace_id)
        judgment = await grade_answer(evaluator, case_of(seen), trace, attempt)
        if loaded.qualification and (
            others := set(models_of([judgment])) - set(loaded.qualification.models)
        ):
            why = f"the reply came from {others.pop()}, which is not the model that was qualified"
            return replace(judgment, status=Status.ERROR, score=None, reason=why)
        return judgment

    budget_id = f"monitor:{loaded.monitor.name}:{now:%Y-%m-%d}"
    with Ledger(workspace) as ledger:
        if ledger.spent(budget_id) == (0, 0):  # the day is new, or the ledger is
            ledger.restore_spending(budget_id, *_spent_on(workspace, loaded.monitor.name, now))
    return grade_stored(workspace, loaded.settings, traces, grade, budget_id)[0]


def _spent_on(workspace: Workspace, monitor: str, day: datetime) -> tuple[int, float]:
    """By its samples, a call for each that was graded."""
    samples = SAMPLES.scan(workspace, monitor=monitor).filter(
        pl.col("seen_at").dt.date() == day.date(), pl.col("status").is_in(list(Status))
    )
    calls, usd = samples.select(pl.len(), pl.col("cost_usd").sum()).collect().row(0)
    return calls, usd


def graded_row(trace: Observed, judgment: Judgment | None) -> Row:
    if judgment is None:
        return {"status": EXCLUDED, "exclusion": "over budget"}
    row: Row = {"status": judgment.status, "score": judgment.score, "cost_usd": judgment.cost.usd}
    if judgment.status is not Status.PASS:
        row["reason"] = redact(judgment.reason)
    if judgment.status is Status.FAIL:
        row["draft"] = redacted_json(case_of(trace))
    return row
