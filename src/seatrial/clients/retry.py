"""The one retry policy, for every transport."""

import random
import time
from email.utils import parsedate_to_datetime

from seatrial.core.errors import CallFailed

FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 60.0


def worth_retrying(failure: CallFailed) -> bool:
    status = failure.status
    return not failure.permanent and (status is None or status in {408, 409, 429} or status >= 500)


def cause_of(failure: CallFailed) -> str:
    return f"HTTP {failure.status}" if failure.status else "no reply"


def may_be_billed(failure: CallFailed) -> bool:
    """Whether the server may have done the work, though no answer arrived."""
    return failure.status in {None, 408, 504}


def wait_before(retry: int, failure: CallFailed) -> float:
    """Seconds before retry 0, 1, 2...: never sooner than the server asked, and jittered."""
    backoff = FIRST_WAIT_S * 2.0**retry * random.uniform(0.5, 1.5)
    asked = (asked_wait(failure) or 0.0) * random.uniform(1, 1.05)
    return min(max(backoff, asked), LONGEST_WAIT_S)


def asked_wait(failure: CallFailed) -> float | None:
    """Retry-After is either seconds or a date."""
    header = (failure.retry_after or "").strip()
    try:
        if header.replace(".", "", 1).isdecimal():
            return float(header)
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0.0)
    except ValueError:
        return None
