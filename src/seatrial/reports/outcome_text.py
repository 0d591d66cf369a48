"""A verdict in words, the same in every format."""

from collections import Counter
from collections.abc import Iterator

from seatrial.core.outcome import Comparison, GateCheck, Outcome
from seatrial.core.run import Run
from seatrial.core.util.text import counted, some
from seatrial.reports.format import percent, points

EVIDENCE_ONLY = "This is evidence about these cases, not approval to roll out."


def tally(run: Run) -> str:
    counts = f"{run.passed:,} passed, {run.failed:,} failed, {counted(run.errors, 'error')}"
    waiting = f", {run.unanswered:,} not run" if run.unanswered else ""
    return f"{counts}{waiting} of {run.cases:,}"


def names_of(comparison: Comparison) -> tuple[str, str]:
    """The baseline's name and the candidate's, told apart if they are the same target."""
    same = comparison.baseline == comparison.candidate
    return "its baseline" if same else comparison.baseline, comparison.candidate


def run_names(outcome: Outcome) -> dict[str, str]:
    """By run ID. Sides that come from different commits, or branches, are named by them."""
    by_version = len({version_of(run) for run in outcome.runs}) > 1
    names = {
        run.id: f"{run.target} ({version_of(run)})" if by_version and run.commit else run.target
        for run in outcome.runs
    }
    shared = Counter(run.target for run in outcome.runs)
    candidates = {run.id for run in candidates_of(outcome)}
    for run in outcome.runs:
        if shared[run.target] > 1 and run.id not in candidates:
            when = version_of(run) if by_version and run.commit else f"{run.started_at:%Y-%m-%d}"
            names[run.id] = f"{run.target} (baseline of {when})"
    return names


def version_of(run: Run) -> str:
    """Such as "main 1a2b3c4, dirty". A git baseline has its ref in its name."""
    branch = f"{run.branch} " if run.branch and not run.git else ""
    return f"{branch}{run.commit[:7]}{', dirty' * bool(run.dirty)}" if run.commit else ""


def details(comparison: Comparison) -> Iterator[str]:
    """What changed, a line each."""
    if comparison.broke:
        yield f"{comparison.losses:,} broke: {some(comparison.broke)}"
    if comparison.fixed:
        yield f"{comparison.gains:,} fixed: {some(comparison.fixed)}"
    if 0 < comparison.units < comparison.pairs:
        why = "those in one cluster, or that ask the same thing, are averaged"
        yield f"{comparison.pairs:,} cases count as {comparison.units:,}: {why}"
    if comparison.exclusions:
        kinds = {"unknown": comparison.unknown, "not in the baseline": comparison.added}
        why = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        yield f"{counted(comparison.exclusions, 'exclusion')} ({why}): {some(comparison.excluded)}"
    for part in comparison.slices:
        if part.column == "synthetic":
            scores = f"{percent(part.baseline_score)} to {percent(part.candidate_score)}"
            interval = f"{points(part.interval[0])} to {points(part.interval[1])} points"
            yield f"On {counted(part.pairs, part.value + ' case')}: {scores} ({interval})"
    yield from (warning for _, warning in slice_warnings(comparison))


def slice_warnings(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Each slice that is worse, or has nothing to compare, as "column=value" and a line."""
    for part in (part for part in comparison.slices if part.flagged):
        size = f"{points(part.difference)} points on {counted(part.pairs, 'case')}"
        yield part.name, f"Worse where {part.column} is {part.value}: {size}"
    if names := unknown_slices(comparison):
        yield names[0], f"No case is known where {some(names)}"


def unknown_slices(comparison: Comparison) -> list[str]:
    known = {part.name for part in comparison.slices}
    return [name for name in comparison.unknown_in_slices if name not in known]


def decisions_of(outcome: Outcome) -> list[Comparison | GateCheck]:
    """A check that only repeats a comparison is left out."""
    said = {comparison.reason for comparison in outcome.comparisons}
    return [*outcome.comparisons, *(check for check in outcome.checks if check.reason not in said)]


def is_restated(part: Comparison | GateCheck, outcome: Outcome) -> bool:
    """Whether it is only a missed condition, with which the summary or a comparison ends."""
    said = (outcome.summary, *(comparison.reason for comparison in outcome.comparisons))
    is_missed = isinstance(part, GateCheck) and part.reason in {m.reason for m in outcome.withheld}
    return is_missed and any(text.endswith(part.reason) for text in said)


def reason_of(outcome: Outcome) -> str:
    """The summary, less the verdict that it starts with."""
    return outcome.summary.removeprefix(f"{outcome.verdict.label}: ")


def candidates_of(outcome: Outcome) -> list[Run]:
    """The runs that the verdict is about."""
    baselines = {comparison.baseline_id for comparison in outcome.comparisons}
    return [run for run in outcome.runs if run.id not in baselines] or [outcome.runs[-1]]


def first_errors(outcome: Outcome) -> Iterator[str]:
    names = run_names(outcome)
    for run in outcome.runs:
        if run.first_error:
            yield f"First error of {names[run.id]}: {run.first_error}"
