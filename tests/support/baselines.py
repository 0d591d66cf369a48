"""Recorded cases to pin, and what is pinned."""

from support.project import questions

YES = [{"type": "contains", "text": "yes"}]


def cases(wrong=0, n=80):
    return [row | {"out": "no" if i < wrong else "yes"} for i, row in enumerate(questions(n))]


def pins(project):
    return {pin["target"]: pin["run"] for pin in project.cli("baseline", "show", "--json").json}
