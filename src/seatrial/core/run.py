"""A run: a frozen suite and one target."""

import secrets
import time
from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct

from seatrial.core.cost import Basis
from seatrial.core.qualification import EvaluatorVersion

# Follows the suite's name in what an assistant asked of a person's suite. All that is "latest"
# goes by that name, and so stays the person's.
BY_ASSISTANT = " (assistant)"
# In place of a file's version: the code writes it, or has read two versions of it.
OWN, MIXED = "own", "mixed"
BRANCHS = "the branch's"  # likewise: a git baseline read it as edited, and not as in its commit
CHECKOUTS = "commits"  # the workspace's folder for the files of git baselines
# What the code did with a file that holds its answers.
WROTE, SHARED, READ, READ_CACHE = "wrote", "read as it changed", "read", "read as a cache"
TOPPED_UP = "read before it changed"
LATEST = "latest"  # stands for an ID
_ID_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"


class RunStatus(StrEnum):
    RUNNING = "running"
    COMPLETE = "complete"
    STOPPED_EARLY = "stopped_early"
    CANCELLED = "cancelled"
    CAPPED = "capped"
    INTERRUPTED = "interrupted"


class Stop(Struct, frozen=True):
    """Why a trial ends before its last case."""

    status: RunStatus
    reason: str = ""
    is_fatal: bool = False  # a failed prerequisite, which the user must fix before resuming


class Lineup(StrEnum):
    """Whose targets a trial has."""

    OWN = "own"
    SOME = "some"  # of its suite's, chosen by the request
    OTHER = "other"  # models that the request named


class Halt(StrEnum):
    """Why a run stopped at an interim look."""

    SHIP = "ship"
    DONT_SHIP = "dont_ship"
    NOT_NEEDED = "not_needed"  # a cheaper candidate may ship
    BEHIND = "behind"  # another candidate is plainly better
    CURTAILED = "curtailed"  # stored without a cause: by stochastic curtailment


class InterimLook(Struct, frozen=True):
    """A place in the seeded order at which a run may stop."""

    cases: int
    share: float  # of the units
    why: Halt = Halt.CURTAILED


class EvaluatorTotal(Struct, frozen=True, kw_only=True):
    """One evaluator over a run: an item of its `criteria`. `cases` are those that it applies to."""

    name: str
    cases: int
    passed: int
    failed: int
    errors: int
    score: float | None


class BaselineSuite(Struct, frozen=True, kw_only=True):
    """A candidate as its baseline's own suite sees it. Each pair is a baseline's ID and its own."""

    unchanged: tuple[str, str] | None  # on the cases that the two suites share, if there are any
    whole: tuple[str, str] | None = None  # on that suite's cases and evaluators, if they differ
    problem: str = ""  # why those could not be run


class Continued(Struct, frozen=True):
    """A run whose target was asked in more than one sitting."""

    keys: tuple[str, ...]  # of the first cases that were left for the last sitting
    after_pause: bool  # long enough for a service to have been redeployed


class GitBaseline(Struct, frozen=True, kw_only=True):
    """What a run adds whose target is a commit's."""

    key: str | None  # under which its answers are kept; None if the commit does not decide them
    kept: tuple[str, ...] = ()  # the runs whose answers it takes, in order
    kept_since: datetime | None = None
    judge_models: tuple[str, ...] = ()  # whose kept judgments stand
    shared: str = ""  # what it has in common with its candidate, and should not
    lacks: tuple[str, ...] = ()  # ignored files that its code names, and only its candidate read
    suite: dict[str, Any]  # the run's fields, were it on the commit's own cases and evaluators
    problem: str = ""  # why those cannot be run


class FrozenRun(Struct, frozen=True, kw_only=True):
    """All that is settled before a run's first result."""

    id: str
    target: str
    cases: int
    trial_id: str  # shared by the runs that one command made
    suite: str
    suite_source: str = ""  # the file or saved name that it was read from
    suite_fingerprint: str
    target_fingerprint: str
    prompt_files: dict[str, str] = {}  # versions of files that it may read and does not declare
    files_read: dict[str, str] = {}  # versions of the project's files that its code opened
    graders_read: dict[str, str] = {}  # and of those that its evaluators' code opened
    answer_files: dict[str, str] = {}  # its code's use of each file that holds its answers
    dataset: str
    revision: int
    dataset_fingerprint: str
    graders: dict[str, str] = {}  # the suite's evaluators: name -> version
    assertion_graders: dict[str, str] = {}  # versions of assertions that rest on code or a model
    output_columns: tuple[str, ...] = ()  # columns that hold answers, not parts of a case
    unread_references: int = 0  # cases whose `expected` no evaluator reads
    sandbox: bool = True
    repeats: int = 1
    live: bool = False  # whether its target is asked, and so can be asked again
    seed: int = 0
    early_stop: bool = False
    baseline_id: str | None = None
    source_id: str | None = None  # the run whose answers it reuses or grades again
    answers_from: str | None = None  # the first run in that chain
    continued: Continued | None = None
    regraded: bool = False  # it never asks its target
    left_out: int = 0  # the suite's cases that a regrade has no answer to
    retried: bool = False  # it keeps its source's judgments too, all but the errors
    accepted: tuple[str, ...] = ()  # conditions that the request, not the suite, set aside
    partial: bool = False  # it has only some of its suite's cases, chosen by the request
    lineup: Lineup = Lineup.OWN
    made_from: str | None = None  # the run that Seatrial made it from, unasked
    asked_columns: tuple[str, ...] | None = None  # those that its target reads; None: any
    graded_columns: tuple[str, ...] | None = None  # those that its evaluators read; None: any
    baseline_gate: dict[str, Any] | None = None  # of another branch's suite, which also binds it
    text_checks: tuple[str, ...] = ()  # evaluators that read an answer's words
    reference_checks: tuple[str, ...] = ()  # those whose pass shows that the words were right
    own_thresholds: tuple[str, ...] = ()  # those whose `threshold` the suite chose
    label_checks: dict[str, tuple[str, ...]] = {}  # those that sort answers, with their classes
    by_question: bool = False  # whether its order keeps cases that ask the same thing together
    judges: tuple[EvaluatorVersion, ...] = ()
    qualifications: dict[str, Any] | None = None  # from a file, beside those of the workspace
    commit: str | None = None
    branch: str | None = None
    dirty: bool | None = None  # whether tracked files differed from the commit
    git: GitBaseline | None = None
    started_at: datetime


class Run(FrozenRun, frozen=True, kw_only=True):
    status: RunStatus = RunStatus.RUNNING
    stopped_at: InterimLook | None = None
    after_looks: bool = False  # it could have shipped early, which makes its last look stricter
    could_skip: int = 0  # the cases of a whole run that stopping early would have left out
    stop_reason: str = ""
    baseline_suite: BaselineSuite | None = None

    # Totals. A case fails if any repeat fails; cases with no result yet are in none of the three.
    passed: int = 0
    failed: int = 0
    errors: int = 0
    answers: int = 0  # one for each case and repeat
    metrics: dict[str, float | None] = {}
    interval: tuple[float, float] | None = None  # of the pass rate
    criteria: tuple[EvaluatorTotal, ...] = ()
    cost_usd: float | None = None  # the target's alone; None if any part is unknown
    cost_basis: Basis = Basis.UNKNOWN
    judge_cost_usd: float | None = None
    judge_cost_basis: Basis = Basis.UNKNOWN
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    latency_p50_s: float | None = None
    latency_p95_s: float | None = None
    error_rate: float | None = None  # the share that neither passed nor failed
    error_causes: dict[str, int] = {}  # answers with an error, also those that failed another check
    first_error: str | None = None  # or crash; its start, so that the cause is seen at once
    endings: dict[str, int] | None = None  # answers that were blank, cut off and so on, by cause
    needed_retry: int | None = None  # answers
    retries: dict[str, int] | None = None  # failed calls that were made again, by cause
    field_faults: dict[str, dict[str, int]] = {}  # by `fields` check, and then by kind
    flaky: tuple[str, ...] = ()  # cases that both passed and failed
    reused: int = 0  # answers taken from another run, and not paid for again
    models: tuple[str, ...] = ()  # as the replies name them
    judge_models: tuple[str, ...] = ()
    finished_at: datetime | None = None

    @property
    def unanswered(self) -> int:
        return self.cases - self.passed - self.failed - self.errors

    @property
    def error_share(self) -> float:
        """Also of a run that was stored without its `error_rate`."""
        if self.error_rate is None:
            return self.errors / max(self.cases - self.unanswered, 1)
        return self.error_rate

    @property
    def was_passed_over(self) -> bool:
        return bool(self.stopped_at and self.stopped_at.why in {Halt.NOT_NEEDED, Halt.BEHIND})

    @property
    def cost_per_answer_usd(self) -> float | None:
        return None if self.cost_usd is None or not self.answers else self.cost_usd / self.answers

    def as_frozen(self) -> "Run":
        return Run(**{name: getattr(self, name) for name in FrozenRun.__struct_fields__})


def new_id() -> str:
    """Sorts by time, so that file statistics still find a run once its files are merged."""
    number = int(time.time()) << 25 | secrets.randbits(25)
    return "t" + "".join(_ID_DIGITS[number >> shift & 31] for shift in range(55, -1, -5))
