"""Mock judges that read their prompt, and the labels that qualify them."""

import re

from support.saved import push_dataset, push_evaluator
from support.server import grade


def material(seen):
    """What the judge was shown, by tag."""
    return dict(re.findall(r"<([a-z0-9-]+)-\w{10}>\n(.*?)\n</\1-\w{10}>", seen.prompt, re.DOTALL))


def sound(seen):
    shown = material(seen)
    return grade("pass" if shown["answer"] == shown["reference"] else "fail")


def lenient(seen):
    return grade("pass" if material(seen)["answer"] else "fail")


def sums(n, **wrong):
    """Cases with a column of answers for each keyword, which lists where that one is wrong."""
    return [
        {"row_key": f"k{i:03}", "input": f"{i} + 100?", "expected": str(i + 100)}
        | {name: f"wrong {name}" if i in places else str(i + 100) for name, places in wrong.items()}
        for i in range(n)
    ]


def labelled(n, mistakes=0):
    """`n` of each label. A sound judge disagrees with `mistakes` of each."""
    return [
        case | {"label": (i < n) != (i % n < mistakes)}
        for i, case in enumerate(sums(2 * n, output=range(n, 2 * n)))
    ]


def calibrate(project, *args, reference="gold"):
    options = ("--reference", reference, "--label", "label", "--retries", 0, "--json")
    return project.cli("judges", "calibrate", *args, *options)


def qualified_judge(project, server, mistakes=0, **spec):
    """Saves the judge "checker", calibrates it and activates it."""
    push_dataset(project, "gold", labelled(40, mistakes))
    push_evaluator(project, "checker", type="judge", **server.chat(), **spec)
    assert calibrate(project, "checker").json["status"] == "qualified"
    assert project.cli("judges", "activate", "checker", "--by", "release-owner").code == 0
