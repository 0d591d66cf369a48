"""Which of a log's scores to compare, and each as a number from 0, the worst, to 1."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from seatrial.core.case import column_key
from seatrial.core.errors import BadInput
from seatrial.core.util.text import as_text, did_you_mean, quoted, some, yes_or_no
from seatrial.datasets.columns import TWO_WAYS
from seatrial.result_logs.log import Log

ERRED = re.compile(r"(?i)error(ed)?|timed? ?out|cancell?ed|skipped|crashed")
_BLANK = {"", "-", "n/a", "na", "nan", "none", "null"}
_SCALE = re.compile(r"(.+)=([-+]?\d*\.?\d+):([-+]?\d*\.?\d+)")
# The whole name must say so: `risk_score` and `attack.success` are better low.
_PLAINLY_GOOD = re.compile(
    r"(?i)((scores?|metrics)\.)?(is_?)?(score|grade|reward|pass(ed)?|success|correct(ness)?|solved"
    r"|acc(uracy|_norm)?|(exact_?)?match|em|f1|precision|recall|bleu|rouge_?[12l]?)"
    r"(_?(score|rate)|(@|_at_)\d+)?"
)


def is_blank(value: Any) -> bool:
    return as_text(value).strip().lower() in _BLANK


def number_in(value: Any) -> float | None:
    """None if it is unknown. Raises ValueError for what is no score."""
    if type(value) in {float, int, bool}:
        return float(value) if math.isfinite(value) else None
    text = as_text(value).strip()
    if is_blank(text) or ERRED.fullmatch(text):
        return None
    if (passes := yes_or_no(text)) is not None:
        return float(passes)
    if "," in text and TWO_WAYS.fullmatch(text):
        raise ValueError
    number = float(text.replace(",", ".", 1).removesuffix("%"))
    return number_in(number / 100 if text.endswith("%") else number)


def unlike_mean(totals: Mapping[str, Any], cases: Iterable[Iterable[Any]]) -> str:
    """A tool's totals, if none is the mean of the cases. A total's name would prove nothing."""
    given = {name: total for name, total in totals.items() if isinstance(total, int | float)}
    try:
        mean = _mean_of(map(_mean_of, cases))
    except ValueError:  # they are no scores, which is said if they are chosen
        return ""
    if mean is None or any(math.isclose(mean, total, rel_tol=1e-6) for total in given.values()):
        return ""
    return ", ".join(f"{name} {total:.4g}" for name, total in [*given.items()][:5])


def _mean_of(values: Iterable[Any]) -> float | None:
    known = [number for number in map(number_in, values) if number is not None]
    return fmean(known) if known else None


class Scale(NamedTuple):
    name: str
    worst: float = 0.0
    best: float = 1.0

    def of(self, log: Log, key: str, value: Any) -> float | None:
        try:
            number = number_in(value)
        except ValueError:
            raise BadInput(
                f"{log.file}: the {self.name} of {quoted(key)} is {quoted(value)}. A score is "
                "true, false or one number, such as 0.75 or 1250."
            ) from None
        if number is None:
            return None
        if not 0 <= (score := round((number - self.worst) / (self.best - self.worst), 12)) <= 1:
            raise BadInput(
                f"{log.file}: the {self.name} of {quoted(key)} is {number:g}, which is not from "
                f"{self.worst:g} to {self.best:g}. Give the worst and the best that it can be: "
                f"--score {shlex.quote(self.name)}=WORST:BEST"
            )
        return score + 0.0  # never -0.0


def chosen_scores(logs: Sequence[Log], asked: Sequence[str]) -> list[Scale]:
    """Those that were asked for, as NAME or NAME=WORST:BEST, or else the only one there is."""
    if len({log.reduction for log in logs}) > 1:
        ways = "; ".join(f"{log.file} takes the {log.reduction}" for log in logs)
        raise BadInput(f"The scores measure different things: {ways}. Run both the same way.")
    each = [dict.fromkeys(name for entry in log.entries for name in entry.scores) for log in logs]
    shared = [name for name in each[0] if all(name in names for names in each)]
    if not shared:
        has = (f"{log.file} has {some([*n]) or 'none'}" for log, n in zip(logs, each, strict=True))
        raise BadInput(f"The results share no score: {'; '.join(has)}.")
    if not asked and logs[0].usual_score in shared:
        asked = [logs[0].usual_score or ""]
    if not asked and len(shared) > 1:
        raise BadInput(
            f"There are several scores: {'; '.join(shared[:30])}. Choose one, or several "
            f"that must all hold, as in: --score {shlex.quote(shared[0])}"
        )
    scales = {}
    for text in asked or shared:
        ranged = _SCALE.fullmatch(text)
        name = ranged[1] if ranged else text
        if (name := name if name in shared else column_key(name)) not in shared:
            raise BadInput(
                f"The results share no score {quoted(name)}.{did_you_mean(name, shared)}"
            )
        if ranged and float(ranged[2]) == float(ranged[3]):
            raise BadInput(f"In --score {text}, the worst and the best are the same.")
        ends = (float(ranged[2]), float(ranged[3])) if ranged else _worst_and_best(name, logs)
        scales[name] = Scale(name, *ends)
    return list(scales.values())


def other_totals(name: str, logs: Sequence[Log]) -> str:
    """Empty if the mean, which is all that a verdict is on, is a total that the tool gave."""
    totals = "; ".join(f"{log.file} has {t}" for log in logs if (t := log.other_totals.get(name)))
    return totals and f"The tool's own total of {name} is not the mean of its cases: {totals}."


def _worst_and_best(name: str, logs: Sequence[Log]) -> tuple[float, float]:
    """From the tool or from a plain name. A wrong guess would ship what got worse."""
    option = f"--score {shlex.quote(name)}"
    ways = f"{option}=0:1 if higher is better, or {option}=1:0 if lower is."
    if note := other_totals(name, logs):
        raise BadInput(f"{note} To compare the mean instead, give its worst and its best: {ways}")
    metric = name.partition(",")[0]  # without lm-eval's filter, or Inspect's reducer
    said = {higher for log in logs for of, higher in log.directions if of in {name, metric}}
    if said == {False}:
        return 1, 0
    if said == {True} or (not said and _PLAINLY_GOOD.fullmatch(metric)):
        return 0, 1
    raise BadInput(
        f"The results do not say whether a higher {name} is better. Give its worst and its best: "
        f"{ways}"
    )
