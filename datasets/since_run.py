"""What has become of a run's cases since it ran, in the columns that anything reads."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from seatrial.core.case import Case, column_key, column_names
from seatrial.core.run import Run
from seatrial.core.util.fingerprint import fingerprint
from seatrial.core.util.text import as_text
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of

# Columns that a target is given whatever it names, and those that only sort cases into groups.
GIVEN = ("turns", "simulated_user", "state", "tool_results", "files")
LABELS = ("tags", "critical")


class CaseChanges(NamedTuple):
    """What became of a run's cases. Each mapping gives, by key, the first column that differs."""

    gone: list[str]
    asked: dict[str, str]  # in what its target read, so its answer is to another question
    graded: dict[str, str]  # only in what evaluators read, so its answer can be graded again

    @property
    def unanswered(self) -> set[str]:
        return {*self.gone, *self.asked}


def changes_since(
    run: Run,
    then: Sequence[Case],
    now: Sequence[Case],
    graded_columns: Sequence[str] | None,
    outputs: Iterable[str] = (),
) -> CaseChanges:
    """`then` are the run's cases. A column that nothing reads makes no change."""
    stored = set(map(column_key, (*run.output_columns, *outputs)))
    before, after = (set(map(column_key, column_names(each))) - stored for each in (then, now))
    shared = before & after
    given = (before | after if run.live else shared).intersection(GIVEN)
    if run.asked_columns is None:
        asked = shared.difference(LABELS)
    else:  # a column that has gone altogether was renamed, or is no longer part of any question
        asked = set(run.asked_columns) - (before - after) - stored
    graded = shared if graded_columns is None else set(graded_columns) - stored
    questions, gradings = ["input", *sorted(given | asked)], ["expected", *sorted(graded)]
    places, changes = {case.row_key: at for at, case in enumerate(now)}, CaseChanges([], {}, {})
    for old in then:
        if old.row_key not in places:
            changes.gone.append(old.row_key)
        elif column := changed_column(old, new := now[places[old.row_key]], questions):
            changes.asked[old.row_key] = column
        elif old.assertions != new.assertions:
            changes.graded[old.row_key] = "assertions"
        elif column := changed_column(old, new, gradings):
            changes.graded[old.row_key] = column
    return changes


def changes_between(workspace: Workspace, baseline: Run, candidate: Run) -> CaseChanges:
    if baseline.dataset_fingerprint == candidate.dataset_fingerprint:
        return CaseChanges([], {}, {})
    cases = cases_of(workspace, baseline), cases_of(workspace, candidate)
    return changes_since(baseline, *cases, candidate.graded_columns, candidate.output_columns)


def case_changes(workspace: Workspace, baseline: Run, candidate: Run) -> dict[str, str]:
    """For each baseline case that the candidate lacks or holds changed: "" or the column."""
    changes = changes_between(workspace, baseline, candidate)
    return dict.fromkeys(changes.gone, "") | changes.asked | changes.graded


def changed_column(before: Case, after: Case, columns: Iterable[str]) -> str | None:
    """Values compare as text, so the same cases in another file format are the same cases."""
    for name in columns:
        old, new = before.get(name), after.get(name)
        if as_text(old) != as_text(new) and fingerprint(old) != fingerprint(new):
            return name
    return None
