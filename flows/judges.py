"""Calibration and pairwise judging as flows. An empty field or a zero in a form means none."""

from typing import Any, Literal

from prefect import State, flow
from prefect.states import Completed
from prefect.utilities.annotations import quote

from seatrial.core.errors import BadInput
from seatrial.core.settings import Calls, Dollars
from seatrial.judges.calibrate import CalibrationRequest
from seatrial.judges.pairwise import PairwiseRequest
from seatrial.judges.tables import Calibration, Ranking
from seatrial.judges.text import STATUS_LABELS, ranking_summary
from seatrial.tasks.judges import grade_reference, judge_pairs, rank, read_reference
from seatrial.tasks.support.states import plain_refusals


def calibration_steps(request: CalibrationRequest) -> Calibration | Ranking:
    jobs = read_reference(request)
    return rank([grade_reference(request, quote(job)) for job in jobs])  # type: ignore[call-overload]


@flow(flow_run_name="{reference}", persist_result=False)
@plain_refusals
def calibrate(
    evaluators: list[str],
    reference: str,
    label: str = "label",
    output: str = "output",
    label_source: Literal["as recorded", "human", "model"] = "as recorded",
    max_cost: Dollars = 0,
    max_calls: Calls = 0,
) -> State[Any]:
    """Measure judges against labelled answers: Qualified, Need more labels or Failed.

    Args:
        evaluators: Saved evaluators, as NAME or NAME@VERSION. Several are ranked.
        reference: A dataset of labelled answers, as NAME or NAME@REVISION.
        label: Its column of labels: pass or fail.
        output: Its column of answers.
        label_source: Who gave the labels: people, a model, or whoever the dataset records.
        max_cost: A hard cap in US dollars. 0 is no cap.
        max_calls: A hard cap on calls. 0 is no cap.
    """
    if not "".join(evaluators).strip():
        raise BadInput("Name at least one saved evaluator.")
    found = calibration_steps(
        CalibrationRequest(
            evaluators=tuple(evaluators),
            reference=reference.strip(),
            label=label.strip(),
            output=output.strip(),
            label_source=None if label_source == "as recorded" else label_source,
            max_cost=max_cost or None,
            max_calls=max_calls or None,
        )
    )
    if isinstance(found, Ranking):
        return Completed(name="Ranked", message=ranking_summary(found))
    return Completed(name=STATUS_LABELS[found.status], message=found.summary)


@flow(flow_run_name="{baseline} and {candidate}", persist_result=False)
@plain_refusals
def pairwise(
    baseline: str, candidate: str, evaluator: str = "", rubric: str = "", max_cost: Dollars = 0
) -> State[Any]:
    """Ask a judge which of two runs' answers is better, in both orders.

    Args:
        baseline: A run's ID.
        candidate: Another run's ID.
        evaluator: Optional. A saved judge, in place of the suite's own.
        rubric: Optional. What makes an answer better.
        max_cost: A hard cap in US dollars. 0 is no cap.
    """
    request = PairwiseRequest(
        baseline=baseline.strip(),
        candidate=candidate.strip(),
        evaluator=evaluator.strip() or None,
        rubric=rubric.strip() or None,
        max_cost=max_cost or None,
    )
    return Completed(name="Judged", message=judge_pairs(request).summary)
