"""How each suite stands: the one rule behind Home, the dashboard's file and /api/suites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from seatrial.analysis.doubts import FINISHED, Doubt, Doubts
from seatrial.core.outcome import Outcome, Verdict
from seatrial.core.run import Lineup, Run, RunStatus
from seatrial.core.spec.schedule import CRON_WORDS, Schedule
from seatrial.core.util.text import counted
from seatrial.core.workspace import Workspace
from seatrial.pipeline.liveness import record_deaths
from seatrial.pipeline.nightly import only_pinned
from seatrial.reports.format import age, moment
from seatrial.reports.outcome_text import reason_of
from seatrial.store.outcomes import list_outcomes, verdicts_by_id
from seatrial.store.runs import list_runs, started_here
from seatrial.store.suite_notes import FAILED_NIGHTS, FailedNight, archived_suites
from seatrial.suites.catalogue import Listed

TRIALS_READ = 30
LATE_AFTER = timedelta(hours=1)
CALM = {*FINISHED, RunStatus.RUNNING, "pinned", "never_run", "archived"}


@dataclass(frozen=True)
class Entry:
    """A trial in a suite's history."""

    runs: Sequence[Run]
    outcome: Outcome | None
    is_aside: bool = False  # of other targets than those that set the suite's state

    @classmethod
    def of(cls, runs: Sequence[Run], stored: Outcome | None, is_aside: bool = False) -> "Entry":
        """A verdict from before a resume no longer counts."""
        ends = {(run.id, run.finished_at) for run in stored.runs} if stored else ()
        return cls(runs, stored if (runs[0].id, runs[0].finished_at) in ends else None, is_aside)

    @property
    def id(self) -> str:
        return self.runs[0].trial_id

    @property
    def started_at(self) -> datetime:
        return self.runs[0].started_at

    @cached_property
    def state(self) -> str:
        return "pinned" if self.outcome and only_pinned(self.outcome) else self.runs[0].status

    @property
    def verdict(self) -> Verdict | None:
        return self.outcome.verdict if self.outcome and self.state != "pinned" else None

    @property
    def reason(self) -> str:
        run = self.runs[0]
        if run.status in FINISHED:
            return reason_of(self.outcome) if self.outcome else "It has no verdict yet."
        if run.status is RunStatus.RUNNING:
            return ""
        left = counted(sum(each.unanswered for each in self.runs), "answer")
        return f"It stopped with {left} to go" + (
            f": {run.stop_reason}" if run.stop_reason else "."
        )


@dataclass(frozen=True)
class Standing:
    name: str
    state: str  # of its newest trial, or else archived, broken, could_not_run, overdue or never_run
    reason: str  # for that state
    trials: Sequence[Entry]  # newest first
    doubts: Mapping[str, Doubt]  # by trial: the verdicts that stand

    @cached_property
    def history(self) -> list[Entry]:
        """The trials that set its state."""
        return [entry for entry in self.trials if not entry.is_aside]

    @cached_property
    def decided(self) -> Entry | None:
        """The trial whose verdict stands. The worst that nothing has lifted, or else the newest."""
        judged = [entry for entry in self.history if entry.outcome]
        standing = [entry for entry in judged if entry.id in self.doubts and entry.verdict]
        worst = [entry for entry in standing if entry.verdict is Verdict.DONT_SHIP]
        newest = [entry for entry in judged[:1] if entry.verdict not in {Verdict.SHIP, None}]
        return next(iter(worst or newest or standing or judged), None)

    @property
    def is_held_over(self) -> bool:
        """Whether a newer trial has an outcome, which did not lift the verdict."""
        return self.decided is not next((entry for entry in self.history if entry.outcome), None)

    @property
    def verdict(self) -> Verdict | None:
        return self.decided.verdict if self.decided else None

    @cached_property
    def regression(self) -> Entry | None:
        """Where the present Don't ship began."""
        if not self.decided or self.verdict is not Verdict.DONT_SHIP:
            return None
        doubt = self.doubts.get(self.decided.id)
        began = doubt and doubt.began.trial_id
        return next((entry for entry in self.history if entry.id == began), self.decided)

    @property
    def needs_attention(self) -> bool:
        is_in_doubt = self.verdict not in {Verdict.SHIP, None} and self.state != "archived"
        return is_in_doubt or self.state not in CALM


def standings(
    workspace: Workspace,
    served: Mapping[str, Listed | str],
    only: str | None = None,
    most: int = TRIALS_READ,
) -> list[Standing]:
    """Of the served suites, each listed or with what is wrong with it, and any other that ran."""
    record_deaths(workspace)
    runs = list_runs(workspace, suite=only) if only else list_runs(workspace)
    verdicts, archived = verdicts_by_id(workspace), archived_suites(workspace)
    trials = _own_trials(runs, {*verdicts, *started_here(workspace)})
    aside = {each for own in trials.values() for each in _aside(own, verdicts)}
    verdicts = {key: verdict for key, verdict in verdicts.items() if key not in aside}
    unlifted = Doubts(workspace, runs, verdicts)
    doubts = {name: unlifted.among(own) for name, own in trials.items()}
    read = {name: own[: _worth_reading(own, most, doubts[name])] for name, own in trials.items()}
    ids = [trial[0].trial_id for own in read.values() for trial in own]
    outcomes = {outcome.id: outcome for outcome in list_outcomes(workspace, id=ids)}
    nights = {night.suite: night for night in FAILED_NIGHTS.load(workspace)}
    passed_over = aside - {night.after for night in nights.values()}
    newest = {r.suite: r for r in reversed(runs) if not (r.partial or r.trial_id in passed_over)}
    found = []
    for name in [only] if only else sorted({*served, *trials, *nights}):
        by_id = {own[0].trial_id: own for own in read.get(name, ())}
        entries = [Entry.of(own, outcomes.get(key), key in aside) for key, own in by_id.items()]
        history = [entry for entry in entries if not entry.is_aside]
        night = nights[name] if name in nights and nights[name].follows(newest.get(name)) else None
        state = ("archived", "") if name in archived else _state(history, served.get(name), night)
        found.append(Standing(name, *state, entries, doubts.get(name, {})))
    return found


def _state(
    history: Sequence[Entry], listed: Listed | str | None, night: FailedNight | None
) -> tuple[str, str]:
    if isinstance(listed, str):
        return "broken", listed
    if night:
        return "could_not_run", f"The night of {moment(night.created_at)} failed. {night.cause}"
    if not history:
        return "never_run", ""
    last, now = max(entry.started_at for entry in history), datetime.now(UTC)
    due = _next_night(listed.schedule, last) if listed and listed.schedule else None
    if due and now - due > LATE_AFTER and history[0].state != RunStatus.RUNNING:
        return "overdue", f"Nothing has run for {age(now - last)}; a night was due {moment(due)}."
    return history[0].state, history[0].reason


def _next_night(schedule: Schedule, after: datetime) -> datetime | None:
    """None for the rare forms that only Prefect reads."""
    cron = CRON_WORDS.get(schedule.cron) or " ".join(schedule.cron.split()[:5])
    try:
        return next(CronSim(cron, after.astimezone(ZoneInfo(schedule.timezone))), None)
    except CronSimError:
        return None


def _own_trials(runs: Sequence[Run], own: set[str]) -> dict[str, list[list[Run]]]:
    """By suite, newest answers first. Left out are parts, imports and runs made unasked."""
    trials: dict[str, list[Run]] = {}
    for run in runs:
        if run.trial_id in own and not (run.partial or run.made_from):
            trials.setdefault(run.trial_id, []).append(run)
    places: dict[str, int] = {}
    for place, trial in reversed([*enumerate(trials.values())]):
        # An old trial that is graded again, or retried, is still about old answers.
        sources = [(run.regraded or run.retried) and run.source_id for run in trial]
        own_place = min(places.get(source or "", place) for source in sources)
        places |= {run.id: own_place for run in trial}
    by_suite: dict[str, list[list[Run]]] = {}
    for trial in sorted(trials.values(), key=lambda trial: places[trial[0].id]):
        by_suite.setdefault(trial[0].suite, []).append(trial)
    return by_suite


def _aside(trials: list[list[Run]], verdicts: Mapping[str, str]) -> set[str]:
    """Those of targets that the request chose, unless the suite has no others. Such a trial does
    count if it finds one of the suite's own wanting, or has those of the last that counted."""
    aside, last = set(), None
    for trial in reversed(trials):
        run, targets = trial[0], [each.target for each in trial]
        is_wanting = run.lineup is Lineup.SOME and verdicts.get(run.trial_id) == Verdict.DONT_SHIP
        if run.lineup is Lineup.OWN or is_wanting or targets == last:
            last = targets
        else:
            aside.add(run.trial_id)
    return aside if last else set()


def _worth_reading(trials: list[list[Run]], most: int, doubts: Mapping[str, Doubt]) -> int:
    """How many: as far back as the oldest doubt began."""
    places = {trial[0].trial_id: place for place, trial in enumerate(trials, 1)}
    return max([most, *(places[doubt.began.trial_id] for doubt in doubts.values())])
