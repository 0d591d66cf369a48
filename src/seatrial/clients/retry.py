"""What a failed call means, and the one retry policy, for every transport."""

import json
import random
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from seatrial.core.errors import CallFailed
from seatrial.core.spec.json_paths import at
from seatrial.core.util.text import as_text

FIRST_WAIT_S = 0.25
LONGEST_WAIT_S = 60.0
_NO_CREDIT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance is too low")
_FILTER_CODES = ("content_filter", "content_policy_violation", "invalid_prompt")
# About one case's length, or about a part of the request that is then asked in another way.
_PASSING_COMPLAINT = re.compile(r"context|too long|format|schema|max_completion_tokens")


class ErrorReply(CallFailed):
    """A server's own error, read from its whole body, of which `message` holds only the start."""

    def __init__(
        self, message: str, status: int | None, headers: Mapping[str, str], body: Any
    ) -> None:
        error = _error_in(body)
        super().__init__(message, status, _delay(headers, error))
        self.complaint = as_text(at(error, "message", error))
        codes = [at(error, "code"), at(error, "type")]
        is_spent = _NO_CREDIT.search(as_text([*codes, self.complaint]))
        self.is_out_of_credit = status in {400, 429} and bool(is_spent)
        self.is_filtered = status in {400, 403} and (
            codes[0] in _FILTER_CODES or at(error, "metadata.flagged_input") is not None
        )


class FailedMidAnswer(ErrorReply):
    """An error inside a reply whose status was 200."""


def _error_in(body: Any) -> Any:
    try:
        document = json.loads(body) if isinstance(body, str) else body
    except (ValueError, RecursionError):
        return body
    # Google's OpenAI-compatible server puts it in a list.
    return at(document, "error") or at(document, "[0].error") or document


def _delay(headers: Mapping[str, str], error: Any) -> str | None:
    """As Retry-After would give it."""
    named = {name.lower(): value for name, value in headers.items()}
    if (milliseconds := named.get("retry-after-ms", "")).replace(".", "", 1).isdecimal():
        return f"{float(milliseconds) / 1000:f}"
    details = at(error, "details")
    for detail in details if isinstance(details, list) else ():
        if delay := at(detail, "retryDelay"):  # Google's RetryInfo
            return as_text(delay).removesuffix("s")
    return named.get("retry-after")


def is_fatal(failure: CallFailed) -> bool:
    """A wrong key, model or address, or an empty account: no retry or other case will do better."""
    if isinstance(failure, ErrorReply) and (failure.is_out_of_credit or failure.is_filtered):
        return failure.is_out_of_credit
    return failure.status in {401, 402, 403, 404}


def was_turned_away(failure: CallFailed) -> bool:
    return is_fatal(failure) or failure.status in {400, 422}


def lasting_complaint(failure: CallFailed) -> str | None:
    """What a bad request was refused for, if every other request might be too."""
    if not isinstance(failure, ErrorReply) or failure.status != 400:
        return None
    return None if _PASSING_COMPLAINT.search(failure.complaint) else failure.complaint


def worth_retrying(failure: CallFailed) -> bool:
    status = failure.status
    is_passing = status is None or status in {408, 409, 429} or status >= 500
    return is_passing and not failure.permanent and not is_fatal(failure)


def cause_of(failure: CallFailed) -> str:
    return f"HTTP {failure.status}" if failure.status else "no reply"


def may_be_billed(failure: CallFailed) -> bool:
    """Whether the server may have done the work, though no answer arrived."""
    return failure.status in {None, 408, 504} or isinstance(failure, FailedMidAnswer)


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
