"""Each `label` check's confusion matrices, side by side."""

from collections import Counter
from collections.abc import Iterator, Mapping
from urllib.parse import urlencode

from markupsafe import Markup

from seatrial.core.outcome import Outcome
from seatrial.core.result import ACCURACY, MACRO_F1, RECALL
from seatrial.core.run import Run
from seatrial.core.workspace import Workspace
from seatrial.reports.format import percent
from seatrial.reports.html.page import section, table, tag
from seatrial.stats.macro_f1 import class_scores
from seatrial.store.classes import confusion

MOST_CLASSES = 15
Confusion = Mapping[tuple[str, str | None], int]


def matrices(workspace: Workspace, outcome: Outcome, names: dict[str, str]) -> Iterator[Markup]:
    for check in dict.fromkeys(check for run in outcome.runs for check in run.label_checks):
        counts = [confusion(workspace, run, check) for run in outcome.runs]
        mistakes = Counter[str]()
        for (truth, named), count in (cell for each in counts for cell in each.items()):
            mistakes[truth] += count * (named != truth)
        shown = sorted(sorted(mistakes, key=lambda name: (-mistakes[name], name))[:MOST_CLASSES])
        note = (
            "A row is the expected class, and a column the class named; (else) is any other answer."
        )
        if len(shown) < len(mistakes):
            note += f" Shown are the {len(shown)} classes of {len(mistakes)} with most mistakes."
        figures = (
            _matrix(run, place, names[run.id], check, counts[place], shown)
            for place, run in enumerate(outcome.runs)
            if counts[place]
        )
        yield section(f"Classes: {check}", tag("p.muted", note), tag("div.matrices", figures))


def _matrix(
    run: Run, place: int, name: str, check: str, counts: Confusion, shown: list[str]
) -> Markup:
    scores = class_scores(counts)

    def cell(truth: str, columns: list[str], *, is_rest: bool = False) -> Markup:
        count = sum(counts.get((truth, named), 0) for named in columns)
        if not (count := scores[truth].cases - count if is_rest else count):
            return tag("span.muted", "·")
        cases = {"run": place, "part": f"{check}.{RECALL}{truth}"}
        cases["other_than" if is_rest else "named"] = "\n".join(columns)
        return tag(
            f"a.cell.{'good' if columns == [truth] and not is_rest else 'bad'}",
            f"{count:,}",
            href="#" + urlencode({"show": "all", **cases}),
            style=f"--share:{8 + 32 * count / scores[truth].cases:.0f}%",
            title=f"expected {truth}, got {'none of these' if is_rest else columns[0]}",
        )

    rows = [
        (
            truth,
            *(cell(truth, [named]) for named in shown),
            cell(truth, shown, is_rest=True),
            percent(scores[truth].hits / scores[truth].cases),
            percent(scores[truth].precision) if scores[truth].guesses else "never named",
        )
        for truth in shown
        if truth in scores
    ]
    accuracy, f1 = (percent(run.metrics.get(f"{check}.{each}")) for each in (ACCURACY, MACRO_F1))
    title = tag("p", tag("b", name), " ", tag("span.muted", f"accuracy {accuracy}, macro-F1 {f1}"))
    return tag("div", title, table(["Expected", *shown, "(else)", "Recall", "Precision"], rows))
