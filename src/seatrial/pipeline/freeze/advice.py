"""What will stand in the way of Ship, as far as can be known before any call is paid for."""

from collections.abc import Mapping, Sequence

from seatrial.core.case import Case
from seatrial.core.run import Run
from seatrial.core.util.text import counted
from seatrial.core.workspace import Workspace
from seatrial.datasets.revisions import cases_of
from seatrial.pipeline.compare.objections.answers import weakness
from seatrial.pipeline.compare.objections.cases import too_few_paired
from seatrial.stats.verdict import FLOOR
from seatrial.suites.reads import count_units
from seatrial.suites.suite import Suite
from seatrial.targets.recorded import Recorded


def too_small(suite: Suite, cases: Sequence[Case], candidates: int) -> str | None:
    gate = suite.gate
    if not (candidates and gate.is_statistical):
        return None
    units, rule = count_units(cases, suite), gate.rule(candidates)
    size, needed = counted(units, "cluster" if gate.cluster else "case"), rule.cases_for_a_tie()
    alone = ", or use gate: {no_new_failures: true}, which passes a suite of any size"
    margin_key, cluster_key = "gate.margin", "set gate.cluster: row_key"
    if any(isinstance(target, Recorded) and target.logged for target in suite.targets.values()):
        alone, margin_key, cluster_key = "", "--margin", "add --cluster row_key"  # no gate to edit
    if units < len(cases) and not gate.cluster:
        size = f"{counted(units, 'distinct question')} in {len(cases):,} cases"
        alone += f". If they do ask different things, {cluster_key}"
    if units < FLOOR:
        return (
            f"{size} can never reach Ship, which needs at least {FLOOR}. "
            f"Add cases ({needed or FLOOR} or more){alone}."
        )
    if needed and units < needed:
        margin = rule.margin_for_a_tie(units)
        return (
            f"With {size}, only a better candidate can ship: an equal one needs {needed}. "
            f"Add cases, or widen {margin_key} to {margin:.3f}{alone}."
        )
    return None


def about_baselines(
    workspace: Workspace,
    suite: Suite,
    cases: Sequence[Case],
    baselines: Mapping[str, Run],
    accepted: Sequence[str],
) -> list[str]:
    """The conditions that the stored baselines miss as they are now, each said once."""
    gate, advice = suite.gate, []
    for run in {run.id: run for run in baselines.values()}.values():
        known = {case.row_key for case in cases_of(workspace, run)}
        added = sum(case.row_key not in known for case in cases)
        weak = gate.min_pass_rate is None and weakness(workspace, run, gate)
        missed = {
            "weak_baseline": weak and f"the baseline {run.id} {weak}.",
            "unpaired_cases": too_few_paired(added, len(cases)),
        }
        for name, why in missed.items():
            if why and name not in (*gate.accept, *accepted):
                advice.append(f"As it stands, Ship will need --accept {name}: {why}")
    return list(dict.fromkeys(advice))
