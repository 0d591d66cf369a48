import json
import shutil
from pathlib import Path

import pytest

from support.baselines import YES, cases, pins
from support.project import recorded


def against(project, rows, baseline="pinned", evaluators=YES):
    return project.run(rows, recorded("out"), evaluators, args=["--baseline", baseline])


def pinned(project, rows):
    ran = project.run(rows, recorded("out"), YES)
    assert project.cli("baseline", "pin").code == 0
    return ran.run["id"]


def test_small_losses_add_up_because_the_baseline_stays(project):
    first = pinned(project, cases(n=200))
    ran = [against(project, cases(wrong, 200)) for wrong in (3, 6, 20)]
    assert [each.code for each in ran] == [0, 5, 5]
    assert {each.comparison["baseline_id"] for each in ran} == {first}


@pytest.mark.parametrize("baseline", ["pinned", "gone.json", "ci/baseline", "t0123456789-1"])
def test_a_missing_baseline_is_a_failed_prerequisite(project, baseline):
    assert (against(project, cases(), baseline).code, project.sql("select id from runs")) == (3, [])


def test_a_run_with_errors_is_pinned_only_on_request(project):
    project.run([*cases(), {"row_key": "empty", "out": ""}], recorded("out"), YES)
    refused = project.cli("baseline", "pin", "suite.yaml")
    assert (refused.code, "1 case (empty)" in refused.err, pins(project)) == (2, True, {})
    assert project.cli("baseline", "pin", "demo", "--allow-errors").code == 0


def test_extend_takes_only_new_and_edited_cases(project):
    pinned(project, cases())
    assert project.cli("baseline", "extend", "--json").json == []
    later = cases(wrong=12, n=90)
    assert "baseline extend demo" in against(project, later).json["notes"][-1]
    assert "baseline extend demo" in against(project, cases(n=99)).json["next_step"]
    later[0]["input"] = "edited"
    del later[50]
    stuck = against(project, later)
    assert (stuck.code, "baseline extend demo" in stuck.json["next_step"]) == (6, True)

    [pin] = project.cli("baseline", "extend", "demo", "--json").json
    assert (pin["run"]["cases"], pin["run"]["failed"]) == (89, 1)
    after = against(project, later)  # the drop on the old cases is not forgiven
    assert (after.code, after.comparison["pairs"], after.comparison["losses"]) == (5, 89, 11)


def test_extend_grades_the_old_results_as_the_new(project):
    pinned(project, [row | {"out": "yes, maybe"} for row in cases()[:8]] + cases()[8:])
    project.run(cases(n=90), recorded("out"), [*YES, {"type": "not_contains", "text": "maybe"}])
    [pin] = project.ok("baseline", "extend")
    assert (pin["run"]["cases"], pin["run"]["failed"]) == (90, 8)


@pytest.mark.parametrize(
    ("command", "rows", "why"),
    [
        ("pin", cases(wrong=30), "Don't ship"),
        ("pin", cases(n=3), "it has 3 cases"),
        ("extend", cases(n=3), "it has 3 cases"),
        ("extend", [r | {"input": r["input"] + "?"} for r in cases(30)], "from 100% to 62%"),
    ],
)
def test_a_baseline_moves_down_only_by_force(project, command, rows, why):
    first = pinned(project, cases())
    against(project, rows)
    refused = project.cli("baseline", command)
    assert (refused.code, why in refused.err, pins(project)["out"]["id"]) == (2, True, first)
    assert project.ok("baseline", command, "--force")[0]["run"]["cases"] == len(rows)


def test_a_weak_run_is_neither_pinned_nor_exported(project):
    project.run(cases(wrong=75), recorded("out"), YES)
    for command in (["pin"], ["export", "b.json", "--run", "demo"]):
        assert "--force" in project.cli("baseline", *command).err


def test_an_exported_baseline_gates_an_empty_workspace(project):
    assert project.cli("baseline", "export", "b.json").code == 3
    pinned(project, cases(wrong=2))
    here = against(project, cases(wrong=15))
    assert project.cli("baseline", "export", "b.json").code == 0
    shutil.rmtree(project.workspace.root)
    project.write("b.json", b"\xef\xbb\xbf" + Path("b.json").read_bytes())
    for _ in range(2):
        there = against(project, cases(wrong=15), "b.json")
        assert (there.code, there.json["summary"]) == (5, here.json["summary"])
    assert project.sql("select count(*) n from results") == [{"n": 3 * 80}]


def test_a_damaged_baseline_file_is_refused(project):
    run_id = project.run(cases(), recorded("out"), YES).run["id"]
    project.cli("baseline", "export", "b.json", "--run", run_id)
    whole = Path("b.json").read_text()
    short = json.loads(whole)
    short["runs"][0]["results"].pop()
    for text in (whole[:500], "[]", json.dumps(short)):
        project.write("b.json", text.encode())
        assert against(project, cases(), "b.json").code == 2


def test_a_key_that_an_earlier_release_stored_is_not_exported(project, serve, monkeypatch):
    key = "made-up-Key-0042"
    service = serve(lambda seen: "yes " + seen.path * ('"q00"' in json.dumps(seen.body)))
    target = {"type": "http", "url": f"{service.url}/?api_key={key}", "body": {"q": "{{ input }}"}}
    target["body"]["password"] = key[::-1]
    with monkeypatch.context() as then:
        then.setattr("seatrial.pipeline.freeze.load.refuse_written_secrets", lambda *_: None)
        run = project.run(cases(), {"out": target}, YES).run["id"]
    assert any(key in row["output"] for row in project.sql("select output from results"))
    project.ok("baseline", "export", "out.json", "--run", run)
    exported = Path("out.json").read_text()
    assert (key in exported, key[::-1] in exported) == (False, False)
    shutil.rmtree(project.workspace.root)
    assert against(project, cases(), "out.json").code == 0


def test_a_worse_run_that_never_met_the_baseline_does_not_replace_it(project):
    first = pinned(project, cases())
    project.run(cases(30), recorded("out"), YES)
    refused = project.cli("baseline", "pin")
    assert refused.code == 2 and "37.5 points worse" in refused.err and "--force" in refused.err
    assert pins(project)["out"]["id"] == first
    assert pinned(project, cases(1)) == pins(project)["out"]["id"]
