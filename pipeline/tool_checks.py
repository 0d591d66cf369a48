"""Misspelt names of tools. A check that a tool is never called would pass on one for ever."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache

from seatrial.clients.searches import WEB_SEARCH
from seatrial.core.case import Case
from seatrial.core.documents import Document
from seatrial.core.errors import CaseError
from seatrial.core.text import did_you_mean, quoted
from seatrial.pipeline.grading import Grading
from seatrial.pipeline.suite import Suite

# A name that is further from every tool may be one that the model must not make up.
NEARLY_THE_SAME = 0.88


def misspelt_tools(
    suite: Suite, cases: Sequence[Case], grading: Grading, document: Document
) -> Iterator[str]:
    if not (offered := _offered(suite)):
        return
    from seatrial.targets.equipment import canned_results

    @cache
    def is_slip(name: str) -> bool:
        near = difflib.get_close_matches(name.lower(), map(str.lower, offered), 1, NEARLY_THE_SAME)
        return bool(near) and name not in offered and "*" not in name

    def unknown(where: str, names: Collection[str]) -> Iterator[str]:
        for name in names:
            yield f"{where}: no target has a tool {quoted(name)}.{did_you_mean(name, offered)}"

    for name, target in suite.targets.items():
        canned = getattr(target, "tool_results", {}).keys()
        yield from unknown(document.where("targets", name, "tool_results"), canned - offered)
    for index, evaluator in enumerate(suite.evaluators):
        slips = list(filter(is_slip, getattr(evaluator, "named_tools", ())))
        yield from unknown(document.where("evaluators", index), slips)
    shared = set(map(id, suite.evaluators))
    for case in cases:
        own = (e for e in grading.of(case) if id(e) not in shared)
        slips = [name for e in own for name in getattr(e, "named_tools", ()) if is_slip(name)]
        with suppress(CaseError):  # the target reports it
            slips += filter(is_slip, canned_results(case))
        yield from unknown(case.source, slips)


def _offered(suite: Suite) -> set[str]:
    """Empty unless every target's tools are known."""
    names = set()
    for target in suite.targets.values():
        tools = getattr(target, "all_tools", None)
        if tools is None or not all(tool.name for tool in tools):
            return set()
        names |= {tool.name for tool in tools}
        names |= {WEB_SEARCH} if getattr(target, "web_search", None) else set()
    return names
