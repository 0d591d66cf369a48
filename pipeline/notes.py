"""What an outcome says beside its verdict."""

from collections.abc import Iterator

from msgspec.structs import replace

from seatrial.core.outcome import Outcome
from seatrial.core.run import Run
from seatrial.core.text import counted, some
from seatrial.reports.figures import percent
from seatrial.reports.sentences import run_names


def notes_on(outcome: Outcome) -> Iterator[str]:
    if outcome.calls_saved:
        planned = sum(run.cases * run.repeats for run in outcome.runs if run.live)
        share = percent(outcome.calls_saved / planned)
        yield f"Stopping early saved {outcome.calls_saved:,} of {planned:,} calls ({share})."
    if outcome.tied_with_best:
        best, *others = outcome.tied_with_best
        yield f"These cases cannot tell {best}, the best, apart from {some(others, 20)}."
    if outcome.cheapest:
        yield f"The cheapest candidate that may ship is {outcome.cheapest}."
    names, baseline_ids = run_names(outcome), {c.baseline_id for c in outcome.comparisons}
    for run in outcome.runs:
        if run.id in baseline_ids and run.metrics.get("pass") == 0:
            yield f"The baseline {names[run.id]} passes no case. Is it broken?"
        yield from _run_notes(replace(run, target=names[run.id]))


def _run_notes(run: Run) -> Iterator[str]:
    answered = run.cases - run.unanswered
    for criterion in run.criteria:
        if criterion.name in run.graders and criterion.cases < answered and not run.unanswered:
            yield f"{criterion.name} judged {criterion.cases:,} of {answered:,} cases."
    if not run.sandbox:
        yield f"The sandbox was off for {run.target}: its tools ran for real."
    if run.unread_references:
        yield f"No evaluator reads `expected` on {counted(run.unread_references, 'case')}."
    if run.left_out:
        yield f"Left out: {counted(run.left_out, 'case')} that the regraded run was never asked."
    if run.reused:
        answers = counted(run.reused, "answer")
        yield f"{run.target} took {answers} from {run.source_id}: in its cost, but not paid again."
    if run.flaky:
        yield f"{run.target} is flaky on {counted(len(run.flaky), 'case')}: {some(run.flaky)}"
    if ks := [name[5:] for name in run.metrics if name.startswith("pass^")][1:]:
        every, any_one = (percent(run.metrics[f"pass{sign}{ks[-1]}"]) for sign in "^@")
        yield f"{run.target} passes all of {ks[-1]} tries on {every}, and any one on {any_one}."
