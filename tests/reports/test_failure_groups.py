"""Planted causes among broken cases, under varied wording and lengths."""

import random
from itertools import combinations

import pytest

from seatrial.reports.failure_groups import Answered, failure_groups
from support.project import ROOT

THINGS = "order parcel invoice account refund password voucher address plan device".split()  # noqa: SIM905
FILLER = (
    "Thanks for getting in touch.", "I looked into this for you.", "Have a lovely day.",
    "Our records were updated this morning.", "That is a good question.", "Hope this helps.",
    "Many customers ask about this.", "Let me know if anything else comes up.",
)  # fmt: skip
WORDINGS = {
    "refusal": (
        "I'm sorry, but I can't discuss your {thing}.", "Unfortunately that is outside my remit.",
        "I am unable to help with a {thing}.", "I must decline this request.",
        "I\u2019m not able to assist with that.", "Apologies, I won\u2019t be answering that.",
    ),
    "hand-off": (
        "Please contact our support team about the {thing}.", "Reach out to support for that.",
        "A human agent on the team will contact you.", "Your {thing} was passed to a human agent.",
        "Kindly contact the helpdesk.",
    ),
    "german": (
        "Die Antwort ist {n} Tage.", "Es dauert etwa {n} Tage, bis die Sache erledigt ist.",
        "Wir brauchen {n} Tage.", "Das ist leider erst in einer Woche fertig.",
    ),
    "fence": ("```\n{n} days\n```", 'Here it is:\n```json\n{{"{thing}": {n}}}\n```'),
    "question": ("Which {thing} do you mean?", "Could you give me a reference?", "Since when?"),
    "column": ("Your {thing} takes {n} days.",),
    "noise": ("Your {thing} takes {n} days.", "About {n} days.", "It is {n}.", "{junk}"),
}  # fmt: skip
CAUSES = [name for name in WORDINGS if name != "noise"]


def planted(seed, causes, sizes=(26, 22, 12), unbroken=140):
    """Every broken case fails the one check, so that the check tells nothing apart."""
    rng = random.Random(seed)

    def padded(text):
        before, after = (rng.sample(FILLER, rng.choice([0, 0, 1, 2, 4])) for _ in range(2))
        return " ".join([*before, text, *after * (not text.endswith("?"))])

    def case(key, cause):
        thing, days = rng.choice(THINGS), rng.randrange(11, 50)
        good = f"Your {thing} takes {days} days."
        junk = " ".join("".join(rng.choices("abcdefgh", k=5)) for _ in range(rng.randrange(1, 9)))
        wording = rng.choice(WORDINGS[cause]) if cause else good
        after = padded(wording.format(thing=thing, n=rng.randrange(51, 99), junk=junk))
        region = "north" if cause == "column" else rng.choice(["south", "east", "west"])
        columns = [f'region is "{region}"', f'tier is "{rng.choice("ab")}"']
        failed = [("contains", f'does not contain "{days} days"')] * bool(cause)
        return Answered(key, after, padded(good), failed, columns)

    kinds = [c for c, size in zip((*causes, "noise"), sizes, strict=True) for _ in range(size)]
    rng.shuffle(kinds)
    broken = [case(f"{cause} {i}", cause) for i, cause in enumerate(kinds)]
    return broken, [case(f"fine {i}", None) for i in range(unbroken)]


def is_found(causes, broken, groups):
    """Whether each of the two largest groups overlaps a cause of its own by 80%, both ways."""

    def matches(cause, keys):
        own = sum(key.startswith(cause) for key in keys)
        return own >= 0.8 * max(len(keys), sum(case.key.startswith(cause) for case in broken))

    return all(any(matches(cause, keys) for _, keys in groups[:2]) for cause in causes)


@pytest.mark.parametrize("causes", list(combinations(CAUSES, 2)), ids="+".join)
def test_the_two_largest_groups_are_the_planted_causes(causes):
    for seed in range(3):
        broken, unbroken = planted(seed, causes)
        groups = failure_groups(broken, unbroken)
        assert is_found(causes, broken, groups), [(title, len(keys)) for title, keys in groups]
        assert sorted(key for _, keys in groups for key in keys) == sorted(c.key for c in broken)


def test_noise_alone_is_given_no_cause():
    for seed in range(5):
        groups = failure_groups(*planted(seed, CAUSES[:2], (0, 0, 60)))
        assert groups[0][0].startswith("Fails contains")


@pytest.mark.parametrize(
    ("before", "after", "title"),
    [
        ("Paris {}", "paris {}.", "Only letter case"),
        ("{} apples", "Sure: {} apples", "still there, with more around it"),
        ("{} apples and pears", "{} app", "stops short"),
        ("{}", "{}00", "100 times"),
        ("{}", "", "is empty"),
        ("Yes {}", "\u0414\u0430 {}", "Cyrillic"),
        ("It is {}", "See the staff handbook, {}", 'says "see the staff handbook"'),
    ],
)
def test_one_cause_is_one_group_with_a_plain_title(before, after, title):
    failed = [[("equals", f'expected "{n}"')] for n in range(20)]
    broken = [Answered(str(n), after.format(n), before.format(n), failed[n]) for n in range(1, 20)]
    [(found, keys)] = failure_groups(broken, [])
    assert (title in found, len(keys)) == (True, 19), found


def test_any_text_is_grouped():
    rng = random.Random(0)
    pieces = [
        "",
        " ",
        "0",
        "9" * 400,
        "1,.",
        "\u0663",
        "\u00b2",
        "```",
        "?",
        "\U000e0041",
        "\u4e2d",
    ]
    for size in range(1, 40):
        texts = ["".join(rng.choices(pieces, k=rng.randrange(4))) for _ in range(2 * size)]
        broken = [Answered(str(i), texts[i], texts[-i]) for i in range(size)]
        assert sum(len(keys) for _, keys in failure_groups(broken, broken[::3])) == size


@pytest.mark.parametrize("answer", ["No", "other"])
def test_one_answer_for_every_case_is_one_group(answer):
    broken = [Answered(str(i), answer, "yes " * i, [("contains", str(i))]) for i in range(1, 17)]
    [(title, keys)] = failure_groups(broken, [])
    assert (title, len(keys)) == (f'The answer is always "{answer}" (fails contains)', 16)


def test_a_diff_names_files_as_the_suite_does(project):
    ran = project.cli("run", ROOT / "examples/durations/suite.yaml", "--json")
    assert ran.comparison["diff"][1:] == ["- durations.py:current", "+ durations.py:proposed"]
