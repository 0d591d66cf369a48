"""How the end of a call, a reply or a failure, is written in the ledger and read back."""

from typing import Any, TypeVar

import msgspec

from seatrial.core.errors import CallFailed, CaseError, TargetCrashed
from seatrial.core.trace import Trace
from seatrial.core.util.redaction import REDACTED, redact, redacted_json
from seatrial.core.util.text import as_text

T = TypeVar("T")

UNFINISHED = "?"
# No JSON starts with either. The second says that any "[redacted]" is the reply's own words.
_FAILURE, _AS_SENT = "!", "*"
_RETRIED = "~"  # starts a line of failed tries, which stands before the entry


class FailedTry(msgspec.Struct, frozen=True, array_like=True):
    why: str
    seconds: float
    may_be_billed: bool


class _Failure(msgspec.Struct, frozen=True):
    message: str
    crashed: bool = False
    status: int | None = None
    trace: Trace | None = None


def entry_for(ending: Any) -> str:
    if isinstance(ending, CallFailed):
        return _FAILURE + redacted_json(_Failure(str(ending), status=ending.status))
    if isinstance(ending, TargetCrashed):
        return _FAILURE + redacted_json(_Failure(str(ending), crashed=True, trace=ending.trace))
    text = as_text(ending)
    is_own = REDACTED in text and redact(text) == text
    return _AS_SENT + text if is_own else redacted_json(ending)


def with_tries(tries: list[FailedTry], entry: str = "") -> str:
    """With no entry, the call is still to be tried again."""
    return f"{_RETRIED}{as_text(tries)}\n{entry}" if tries else entry


def split_tries(kept: str) -> tuple[list[FailedTry], str]:
    if not kept.startswith(_RETRIED):
        return [], kept
    tries, _, entry = kept[1:].partition("\n")
    return msgspec.json.decode(tries, type=list[FailedTry]), entry


def held_secret(entry: str) -> bool:
    return REDACTED in entry and not entry.startswith(_AS_SENT)


def replay(entry: str, kind: type[T]) -> T:
    if entry == UNFINISHED:
        raise CaseError(
            "the run stopped in the middle of a call with side effects. "
            "It may have happened, so it was not repeated"
        )
    if entry.startswith(_FAILURE):
        failure = msgspec.json.decode(entry[1:], type=_Failure)
        if failure.crashed:
            raise TargetCrashed(failure.message, failure.trace)
        raise CallFailed(failure.message, failure.status, permanent=True)
    return msgspec.json.decode(entry.removeprefix(_AS_SENT), type=kind)
