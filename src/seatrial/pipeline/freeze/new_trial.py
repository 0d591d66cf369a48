"""Storing the runs of a new trial, with all that they depend on."""

from collections.abc import Callable, Sequence
from dataclasses import replace as copy_with
from datetime import UTC, datetime
from typing import Any
from zlib import crc32

from msgspec.structs import replace

from seatrial.clients.component import refuse_unpriced
from seatrial.core.errors import BadInput, Undecided
from seatrial.core.run import BY_ASSISTANT, Lineup, Run, RunStatus, new_id
from seatrial.core.util.process import log
from seatrial.core.util.text import as_text, quoted
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import freeze_cases
from seatrial.judges.qualification_file import read_qualifications
from seatrial.pipeline.baselines.git.kept import paired_with_commit
from seatrial.pipeline.baselines.git.repository import state_of
from seatrial.pipeline.baselines.own_suite import as_committed, gate_of, is_same_suite, no_looser
from seatrial.pipeline.baselines.pin import is_another_suites, stored_baselines
from seatrial.pipeline.baselines.regrade import origin
from seatrial.pipeline.baselines.regrader import grading_of
from seatrial.pipeline.compare.compare import count_candidates
from seatrial.pipeline.compare.compatibility import changed_cases, question_changes
from seatrial.pipeline.compare.macro_f1 import is_macro_f1
from seatrial.pipeline.freeze.advice import about_baselines, too_small
from seatrial.pipeline.freeze.load import Loaded
from seatrial.pipeline.freeze.part import earlier_answers
from seatrial.pipeline.freeze.reuse import earlier_trial, reused_results, sources_for
from seatrial.pipeline.liveness import expect
from seatrial.pipeline.request import RunRequest
from seatrial.pipeline.target_files import has_stale_grades, prompt_files
from seatrial.pipeline.trial import Trial
from seatrial.store.ledger.ledger import Ledger
from seatrial.store.runs import find_run, find_trial, save_runs, save_suite
from seatrial.suites.collections import prepare_collections
from seatrial.suites.reads import columns_read
from seatrial.suites.validate import check_prerequisites

OF_ANSWERS = {"unreliable", "mixed_versions"}  # once accepted, they hold for any grading


def new_trial(
    workspace: Workspace, request: RunRequest, loaded: Loaded, make_id: Callable[[], str]
) -> Trial:
    sources = loaded.regraded or sources_for(workspace, request, loaded.suite)
    baselines, gates = baselines_for(workspace, request, loaded)
    recorded = _provenance(loaded, [baselines[name] for name in gates if name in baselines])
    called = {} if loaded.regraded else loaded.suite.targets
    check_prerequisites(workspace, called, loaded.assignment)
    refuse_unpriced(loaded.suite.settings, [*called.values(), *loaded.assignment.evaluators])
    trial_id = make_id()
    if called:
        prepare_collections(loaded.bind_context, loaded.suite, trial_id)

    frozen_as = f"{loaded.suite.name}{'.part' * loaded.partial}.cases"
    dataset = loaded.saved or freeze_cases(workspace, frozen_as, loaded.cases)
    suite = loaded.suite.frozen(dataset.name, dataset.revision)
    suite = suite.replace(gate=no_looser(suite.gate, list(gates.values()))) if gates else suite
    folder = str(loaded.bind_context.folder)
    suite_fingerprint = save_suite(workspace, suite.definition(folder))
    started_at, lineup, runs = datetime.now(UTC), _lineup(workspace, request, loaded), []
    for number, (name, target) in enumerate(suite.targets.items(), 1):
        stored, regraded = baselines.get(name), loaded.regraded.get(name)
        within = f"{trial_id}-1" if number > 1 and not baselines and not request.baseline else None
        run = Run(
            id=f"{trial_id}-{number}",
            target=name,
            cases=len(dataset.cases),
            trial_id=trial_id,
            suite=suite.name + BY_ASSISTANT * request.by_assistant,
            suite_source=loaded.source,
            suite_fingerprint=suite_fingerprint,
            target_fingerprint=regraded.target_fingerprint if regraded else target.fingerprint,
            prompt_files={}
            if regraded
            else prompt_files(target, loaded.bind_context.folder, loaded.suite.cases.file),
            dataset=dataset.name,
            revision=dataset.revision,
            dataset_fingerprint=dataset.fingerprint,
            **grading_of(loaded.assignment, dataset.cases, name),
            asked_columns=regraded.asked_columns
            if regraded
            else columns_read([target], dataset.cases),
            baseline_gate=gates.get(name),
            output_columns=loaded.output_columns,
            unread_references=loaded.assignment.unread_references,
            sandbox=target.sandboxed,
            repeats=regraded.repeats
            if regraded
            else target.answers_per_case(suite.settings.repeats),
            live=target.live,
            seed=suite.settings.seed or 0,
            early_stop=suite.settings.early_stop and not regraded,
            baseline_id=stored.id if stored else within,
            regraded=regraded is not None,
            accepted=request.accept,
            partial=loaded.partial,
            lineup=lineup,
            by_question=True,
            left_out=loaded.left_out,
            retried=request.retry_errors is not None,
            started_at=started_at,
            **recorded,
        )
        if regraded:  # its answers are still those of that version
            run = replace(run, commit=regraded.commit, branch=regraded.branch, dirty=regraded.dirty)
            carried = OF_ANSWERS.intersection(regraded.accepted)
            run = replace(run, accepted=tuple(sorted({*run.accepted, *carried})))
        runs.append(_reusing(workspace, run, sources.get(name)))
        if stored and not (regraded or loaded.partial) and name not in gates:
            changes = question_changes(stored, run, changed_cases(workspace, stored, run))
            if why := "; ".join(changes):
                log.warning(f"This run cannot be compared with {stored.id}: {why}.")
    if loaded.commit:
        runs = paired_with_commit(workspace, runs, loaded.commit, folder, request.fresh_baseline)
        runs = [_reusing(workspace, run, None) if run.git else run for run in runs]
    elif not baselines and any(run.git for run in loaded.regraded.values()):
        runs = _paired_as_before(runs, loaded.regraded)
    by_id = {run.id: run for run in (*runs, *baselines.values())}
    if runs[0].early_stop and any(is_macro_f1(runs[0], metric) for metric in suite.gate.metrics):
        log.warning("A gate on macro-F1 needs every case, so this will not stop early.")
        runs = [replace(run, early_stop=False) for run in runs]
    if runs[0].early_stop and suite.settings.seed is None:
        # Or every change would be tried on the same first cases.
        versions = sorted(run.target_fingerprint for run in runs if run.baseline_id)
        runs = [replace(run, seed=crc32("".join(versions).encode())) for run in runs]
    if runs[0].early_stop and not all(
        gates[run.target] == suite.gate.spec()
        and is_same_suite(workspace, as_committed(by_id[run.baseline_id or ""]), run)
        for run in runs
        if run.target in gates
    ):  # a look asks only this suite's question
        runs = [replace(run, early_stop=False) for run in runs]
    if not loaded.partial:
        if advice := too_small(loaded.suite, dataset.cases, count_candidates(runs)):
            log.warning(advice)
        for advice in about_baselines(workspace, suite, dataset.cases, baselines, request.accept):
            log.warning(advice)
    return _opened(Trial(workspace, suite, dataset, loaded.assignment, runs), request)


def _lineup(workspace: Workspace, request: RunRequest, loaded: Loaded) -> Lineup:
    earlier = find_trial(workspace, request.regrade) if request.regrade else []
    if earlier and earlier[0].lineup is not Lineup.OWN:
        return earlier[0].lineup
    if request.models:
        return Lineup.OTHER
    return Lineup.SOME if request.targets or len(loaded.regraded) < len(earlier) else Lineup.OWN


def _provenance(loaded: Loaded, binding: Sequence[Run]) -> dict[str, Any]:
    """Against another branch's suite, only that suite's file can qualify a judge."""
    folder, earlier = loaded.bind_context.folder, [r for r in loaded.regraded.values() if r.git]
    if theirs := next(filter(None, [loaded.commit, *binding, *earlier]), None):
        qualifications = theirs.qualifications
    else:
        qualifications = read_qualifications(folder, loaded.suite.qualifications)
    return state_of(folder) | {"qualifications": qualifications}


def _paired_as_before(runs: Sequence[Run], earlier: dict[str, Run]) -> list[Run]:
    """For a trial against a commit that is graded again."""
    ids = {earlier[run.target].id: run.id for run in runs}
    return [
        replace(run, git=old.git, baseline_id=ids.get(old.baseline_id or ""))
        for run, old in ((run, earlier[run.target]) for run in runs)
    ]


def baselines_for(
    workspace: Workspace, request: RunRequest, loaded: Loaded
) -> tuple[dict[str, Run], dict[str, dict[str, Any]]]:
    """By target: its stored baseline, and the gate of that one's suite if it binds the target."""
    baselines = stored_baselines(workspace, request, loaded.suite)
    if commit := loaded.commit:
        return {}, {} if loaded.partial else dict.fromkeys(
            commit.baseline_of, commit.suite.gate.spec()
        )
    if request.baseline is None and any(run.git for run in loaded.regraded.values()):
        return {}, {
            n: r.baseline_gate for n, r in loaded.regraded.items() if r.baseline_gate is not None
        }
    bound = set(baselines) if is_another_suites(request) else set()
    if request.baseline is None and (request.retry_errors or loaded.regraded):
        # The same question is asked again, so of the same baseline.
        earlier = list(loaded.regraded.values()) or earlier_trial(workspace, request, loaded.suite)
        not_stored = {None, *(run.id for run in earlier)}
        kept = [run for run in earlier if run.baseline_id not in not_stored]
        baselines = {
            r.target: origin(workspace, find_run(workspace, r.baseline_id or "")) for r in kept
        }
        bound = {run.target for run in kept if run.baseline_gate is not None}
    if request.part and request.baseline is None:
        baselines = baselines or earlier_answers(workspace, request, loaded.suite)
    for run in baselines.values():
        if run.partial and not loaded.partial:
            raise BadInput(f"{run.id} has only part of its suite, so it is no baseline.")
        if run.status is not RunStatus.COMPLETE:
            raise Undecided(
                f"The run {run.id} is {run.status.replace('_', ' ')}, so it is no baseline. "
                f"Nothing was run. Finish it with: seatrial resume {run.id}"
            )
    bound &= set() if loaded.partial else loaded.suite.targets.keys()
    return baselines, {name: gate_of(workspace, baselines[name], request.margin) for name in bound}


def _reusing(workspace: Workspace, run: Run, source: Run | None) -> Run:
    if source is None and not (run.git and run.git.kept):
        return run
    if source and source.errors and not (source.sandbox or run.regraded):
        log.warning(
            f"The cases of {quoted(run.target)} that erred start afresh, so their tool calls are "
            f"made again for real. To see what already ran: seatrial runs show {source.id}"
        )
    if source:
        run = replace(run, source_id=source.id, continued=source.continued)
    kept = [find_run(workspace, key) for key in run.git.kept] if run.git else []
    origins = [source] if source else kept
    sound = [each for each in origins if not has_stale_grades(workspace, each, run)]
    run = replace(
        run,
        files_read={k: v for each in origins for k, v in each.files_read.items()},
        answer_files={k: v for each in origins for k, v in each.answer_files.items()},
        graders_read={k: v for each in sound for k, v in each.graders_read.items()},
    )
    reused = sum(repeat < run.repeats for _, repeat in reused_results(workspace, run))
    first = (source.answers_from or source.id) if source and reused else run.answers_from
    return replace(run, reused=reused, answers_from=first if reused else None)


def retry_of(trial: Trial, request: RunRequest) -> Trial:
    """The same frozen suite as new runs, which reuse all that did not err.

    With `repeats` it is a top-up, in which the request's targets give that many answers in all.
    """
    trial_id, started_at = new_id(), datetime.now(UTC)
    sources = [run for run in trial.runs if run.target in (request.targets or [run.target])]
    ids = {run.id: f"{trial_id}-{number}" for number, run in enumerate(sources, 1)}
    runs = []
    for source in sources:
        run = replace(
            source.as_frozen(),
            **grading_of(trial.assignment, trial.dataset.cases, source.target),
            id=ids[source.id],
            trial_id=trial_id,
            baseline_id=ids.get(source.baseline_id or "", source.baseline_id),
            retried=True,
            accepted=tuple(sorted({*source.accepted, *request.accept})),
            started_at=started_at,
        )
        if request.repeats:
            repeats = max(request.repeats if run.live else 1, run.repeats)
            run = replace(run, repeats=repeats, early_stop=False, made_from=source.id)
        runs.append(_reusing(trial.workspace, run, source))
    return _opened(copy_with(trial, runs=runs), request)


def _opened(trial: Trial, request: RunRequest) -> Trial:
    with Ledger(trial.workspace) as ledger:
        ledger.note(trial.id, settings=as_text(request.limits()))
        expect(ledger, trial.id)
    save_runs(trial.workspace, trial.runs)
    return trial
