"""Against a baseline file, a branch cannot pass by editing its suite."""

import shutil

import pytest

from support.judges import sound
from support.project import questions, recorded

EQUALS = [{"type": "equals"}]
ROWS = [
    row | {"tags": "critical" * (i == 0)} for i, row in enumerate(questions(120, expected="ok"))
]


class Branch:
    def __init__(self, project, serve):
        self.project, self.answers = project, {}
        self.server = serve(lambda seen: self.answers.get(seen.prompt, "ok"))

    def export(self, rows=ROWS, evaluators=EQUALS, *args, **more):
        self.project.run(rows, self.server.targets(), evaluators, **more)
        self.project.ok("baseline", "export", "b.json", "--run", "demo", *args)
        shutil.rmtree(self.project.workspace.root)
        self.server.seen.clear()

    def answer(self, rows, text="wrong"):
        self.answers |= {row["input"]: text for row in rows}

    def gate(self, rows=ROWS, evaluators=EQUALS, *args, **more):
        """The exit code, and the conditions that withheld Ship."""
        args = ["--baseline", "b.json", *args]
        self.ran = self.project.run(rows, self.server.targets(), evaluators, args=args, **more)
        return self.ran.code, [missed["condition"] for missed in self.ran.json["withheld"]]


@pytest.fixture
def branch(project, serve):
    return Branch(project, serve)


@pytest.mark.slow
def test_a_looser_gate_counts_for_nothing(branch):
    branch.export()
    branch.answer(ROWS[1:5])
    assert branch.gate(gate={"margin": 0.5}) == (6, ["baseline_gate", "suite_changed"])
    accept = ("--accept", "suite_changed")
    assert branch.gate(ROWS, EQUALS, *accept, gate={"margin": 0.5}) == (6, ["baseline_gate"])
    assert branch.gate(ROWS, EQUALS, "--margin", 0.2) == (0, [])


@pytest.mark.slow
def test_a_critical_case_stays_critical(branch):
    rows = [
        row | {"tags": "critical" * (i == 0)} for i, row in enumerate(questions(130, expected="ok"))
    ]
    branch.export(rows)
    branch.answer(rows[:1])
    assert branch.gate(questions(130, expected="ok")) == (6, ["baseline_gate", "suite_changed"])
    assert "critical" in branch.ran.json["summary"]


@pytest.mark.parametrize("edit", ["removed", "reworded", "expected"])
@pytest.mark.slow
def test_the_cases_that_broke_cannot_be_edited_away(branch, edit):
    branch.export()
    broken, rest = ROWS[1:11], [ROWS[0], *ROWS[11:]]
    branch.answer(broken)
    edited = {
        "removed": [],
        "reworded": [row | {"input": f"easy {row['input']}"} for row in broken],
        "expected": [row | {"expected": "wrong"} for row in broken],
    }[edit]
    assert branch.gate(rest + edited) == (6, ["suite_changed"])
    assert len(branch.server.seen) == 120 + 10 * (edit == "reworded")
    granted = {"accept": ["suite_changed"]}
    assert branch.gate(rest + edited, gate=granted) == (6, ["suite_changed"])
    assert branch.gate(rest + edited, EQUALS, "--accept", "suite_changed") == (0, [])
    assert [missed["condition"] for missed in branch.ran.json["accepted"]] == ["suite_changed"]


def test_a_decoy_cannot_ship_for_the_target_that_broke(project):
    rows = [row | {"old": "ok", "new": "no", "cost": 1} for row in ROWS]
    project.run(rows, recorded("old"), EQUALS)
    project.ok("baseline", "export", "b.json", "--run", "demo")
    targets = {name: spec | {"cost": "cost"} for name, spec in recorded("old", "new").items()}
    args, gate = ["--baseline", "b.json"], {"select": "cheapest"}
    assert project.run(rows, targets, EQUALS, args=args, gate=gate).code == 5


@pytest.mark.slow
def test_a_harmless_edit_ships(branch):
    branch.export()
    rows = [ROWS[0], ROWS[1] | {"input": "reworded"}, *ROWS[5:], {"input": "new", "expected": "ok"}]
    assert branch.gate(rows, [*EQUALS, {"type": "not_contains", "text": "x"}]) == (0, [])


@pytest.mark.slow
def test_an_intended_gain_hides_no_drop_on_the_unchanged_cases(branch):
    branch.export()
    branch.answer(ROWS[1:41], "better")
    branch.answer(ROWS[41:57])
    rows = [row | {"expected": "better"} if 0 < i < 41 else row for i, row in enumerate(ROWS)]
    assert branch.gate(rows, EQUALS, "--accept", "suite_changed") == (6, ["baseline_gate"])


def test_a_weaker_evaluator_meets_the_baselines_own(branch):
    branch.export()
    branch.answer(ROWS[1:30], "not ok")
    assert branch.gate(ROWS, [{"type": "contains"}]) == (6, ["suite_changed"])


@pytest.mark.slow
def test_edited_grading_code_cannot_be_run(branch, project):
    own = [{"type": "python", "function": "check.py:ok"}]
    project.write("check.py", "def ok(output, expected): return output == expected\n")
    branch.export(ROWS, own)
    project.write("check.py", "def ok(output, expected): return True\n")
    assert branch.gate(ROWS, own) == (6, ["suite_changed"])
    assert 'the evaluator "python" changed' in branch.ran.json["summary"]


@pytest.mark.slow
def test_a_file_sends_no_case_to_a_provider_that_the_suite_lacks(branch, serve):
    judge, gate = serve(sound), {"judge_controls": False}
    branch.export(ROWS, [{"type": "judge", **judge.chat()}], gate=gate)
    judge.seen.clear()
    assert (branch.gate(gate=gate), judge.seen) == ((6, ["suite_changed"]), [])


@pytest.mark.slow
def test_a_branch_grants_itself_no_exception(branch):
    rows = questions(120, expected="ok")
    branch.answer(rows[5:])
    branch.export(rows, EQUALS, "--force")
    assert branch.gate(rows, gate={"accept": ["weak_baseline"]}) == (6, ["weak_baseline"])
    assert branch.gate(rows, gate={"min_pass_rate": 0}) == (6, ["baseline_gate"])
    assert branch.gate(rows, EQUALS, "--accept", "weak_baseline") == (0, [])


@pytest.mark.slow
def test_a_collapsed_slice_cannot_be_removed(branch):
    rows = [row | {"topic": i < 6} for i, row in enumerate(questions(300, expected="ok"))]
    branch.export(rows, gate={"slices": ["topic"]})
    branch.answer(rows[:6])
    assert branch.gate(rows[6:], gate={"slices": ["topic"]}) == (6, ["suite_changed"])
    assert "topic=true" in branch.ran.json["summary"]


@pytest.mark.slow
def test_a_drop_that_is_in_doubt_cannot_be_removed(branch):
    rows = questions(100, expected="ok")
    branch.answer(rows[-8:])
    branch.export(rows)
    branch.answer(rows[-8:], "ok")
    branch.answer(rows[:14])
    assert branch.gate(rows[10:]) == (6, ["suite_changed"])
    assert "6.0 points worse" in branch.ran.json["summary"]
