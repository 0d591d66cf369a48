import json
from pathlib import Path

import pytest

from support.judges import qualified_judge, sound, sums
from support.repository import branch_off, commit, git

GATE = {"require_qualified_judge": True, "margin": 0.2}


@pytest.mark.slow
def test_a_qualification_travels_in_a_file_which_a_branch_cannot_supply(
    project, serve, monkeypatch
):
    judge = serve(sound)
    model = serve(lambda seen: str(int(seen.prompt.split()[0]) + 100))
    qualified_judge(project, judge, mistakes=1)
    checker = {"type": "judge", "name": "checker", **judge.chat()}
    suite = sums(30), model.targets(), [checker]
    project.suite(*suite, gate=GATE)
    branch_off()
    project.ok("judges", "export", "judges.json")
    assert "+ 100" not in Path("judges.json").read_text()
    project.suite(*suite, gate=GATE, qualifications="judges.json")
    monkeypatch.setenv("SEATRIAL_HOME", str(project.folder / "empty"))

    assert project.ok("run", "suite.yaml")["judges"][0]["state"] == "qualified"
    against_main = ("run", "suite.yaml", "--baseline", "git:main")
    assert project.ok(*against_main, code=6)["withheld"][0]["condition"] == "judge_failed"

    git("branch", "-f", "main", commit())
    project.suite(*suite, gate=GATE)  # nor can it drop the tighter margin that comes with it
    judge.seen.clear()
    outcome = project.ok(*against_main)
    assert outcome["comparisons"][0]["margin"] == pytest.approx(0.2 * 0.95)
    judge.seen.clear()
    project.ok(*against_main)
    assert len(judge.seen) <= 30


@pytest.mark.parametrize(
    ("content", "code", "message"),
    [(None, 3, "is missing"), ("[]", 2, "is not a file from"), ("orphan", 2, "is damaged")],
)
def test_a_file_that_is_missing_or_damaged_is_refused(project, content, code, message):
    if content == "orphan":
        activation = dict.fromkeys(("evaluator", "version", "calibration", "by"), "x")
        activation |= {"expires_at": None, "created_at": "2026-01-01T00:00:00Z"}
        records = {"calibrations": [], "activations": [activation]}
        content = json.dumps({"schema_version": 1, "kind": "qualifications", **records})
    if content:
        project.write("judges.json", content)
    cases, targets = [{"input": "a", "expected": "a"}], {"echo": {"type": "echo"}}
    ran = project.run(cases, targets, [{"type": "equals"}], qualifications="judges.json")
    assert ran.code == code and message in ran.out
