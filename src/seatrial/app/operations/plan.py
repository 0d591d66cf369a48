"""Sizing a suite before it runs."""

from typing import Annotated

from pydantic import Field
from rich.console import Console

from seatrial.core.cost import dollars
from seatrial.core.settings import Margin
from seatrial.core.spec.base import Names, Spec
from seatrial.core.spec.operation import Operation, Positional
from seatrial.core.workspace import Workspace
from seatrial.pipeline.freeze.advice import too_small
from seatrial.pipeline.freeze.forecast import forecast
from seatrial.pipeline.freeze.load import load
from seatrial.pipeline.freeze.plan import POWER, USUAL_DISCORDANCE, Plan, observed_discordance, plan
from seatrial.pipeline.request import RunRequest
from seatrial.reports.format import points
from seatrial.reports.terminal.console import line, table
from seatrial.suites.gate import Gate
from seatrial.suites.reads import count_units


class PlanSuite(Spec):
    """How many cases a margin needs, each verdict's chance, and the cost. Nothing is called."""

    suite: Annotated[str | None, Positional] = Field(
        None, description="A suite file, or a saved suite. With none, just the sums."
    )
    models: Names = Field((), description="As for run.")
    margin: Margin | None = Field(None, description="Overrides gate.margin.")
    cases: int | None = Field(None, ge=1, le=10**7, description="Suppose this many cases.")
    change: float | None = Field(
        None, ge=-1, le=1, description="Suppose this true change: -0.05 is 5 points worse."
    )
    discordance: float | None = Field(
        None, ge=0, le=1, description="The share of cases on which the two sides differ."
    )


def make_plan(workspace: Workspace, request: PlanSuite) -> Plan:
    given = None if request.discordance is None else (request.discordance, "given")
    if request.suite is None:
        discordance = given or (USUAL_DISCORDANCE, "assumed")
        return plan(
            Gate(margin=request.margin), 1, request.cases, request.change, discordance, None, None
        )
    asked = RunRequest(suite=request.suite, models=request.models, margin=request.margin)
    loaded = load(workspace, asked)
    suite, cases = loaded.suite, loaded.cases
    units, candidates = count_units(cases, suite), max(len(suite.targets) - 1, 1)
    return plan(
        suite.gate,
        candidates,
        request.cases or units,
        request.change,
        given or observed_discordance(workspace, suite.name),
        (forecast(workspace, suite, cases, loaded.assignment), units),
        None if request.cases else too_small(suite, cases, candidates),
    )


def show_plan(console: Console, found: Plan) -> None:
    who = f"{points(found.change)} points from" if found.change else "as good as"
    if found.cases_needed is None:
        line(
            console, f"No size gives a candidate that is {who} the baseline a good chance of Ship."
        )
    else:
        needs = f"{found.cases_needed:,} cases give a candidate that is {who} the baseline"
        line(console, f"{needs} an {POWER:.0%} chance of Ship.", "bold")
    if found.calls_needed:
        cost, now = dollars(found.cost_needed_usd), dollars(found.cost_usd)
        line(
            console, f"That is {found.calls_needed:,} calls. Cost: {cost}; as the suite is, {now}."
        )
    line(
        console,
        f"This is for a margin of {found.margin * 100:g} points, with the two sides differing on "
        f"{found.discordance:.0%} of cases ({found.discordance_basis}).",
    )
    if found.chances:
        line(console, f"\nWith {found.cases:,} cases:")
        rows = (
            (points(o.change), *(f"{p:.1%}" for p in (o.ship, o.dont_ship, o.need_more_data)))
            for o in found.chances
        )
        table(console, ("true change", "Ship", "Don't ship", "Need more data"), rows)
    if early := found.early_stop:
        runs = f"With --early-stop, a candidate that is {who} the baseline runs"
        runs += f" {early.mean_cases:,} of them on average"
        costs = f", but ships {early.ship:.0%} of the time instead of {early.ship_in_full:.0%}"
        line(console, f"\n{runs}{costs * (early.ship_in_full - early.ship >= 0.03)}.")
    if found.advice:
        line(console, f"\n{found.advice}", "yellow")


OPERATIONS = [Operation("plan", PlanSuite, make_plan, show_plan)]
