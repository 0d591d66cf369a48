import asyncio
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from seatrial.core.progress import watching
from seatrial.judges.tables import ACTIVATIONS
from support.judges import calibrate, labelled, lenient, qualified_judge, sound, sums
from support.project import recorded
from support.saved import push_dataset, push_evaluator
from support.server import completion, failure

PRICE = {"input": 1, "output": 0}


def stored_grades(**cells):
    """For each judge: how many of 200 passes, and of 200 failures, it gets wrong."""
    return [
        {"row_key": f"k{i:03}", "label": i < 200}
        | {name: (i < 200) != (i % 200 < wrong[i // 200]) for name, wrong in cells.items()}
        for i in range(400)
    ]


def test_stored_grades_are_measured_and_ranked(project):
    rows = stored_grades(good=(10, 20), unsure=(36, 10), poor=(10, 70))
    rows[199]["good"] = None
    push_dataset(project, "gold", [*rows, {"row_key": "unlabelled", "good": True}])
    for name in ("poor", "good", "unsure"):
        push_evaluator(project, name, type="score", column=name)
    ranking = calibrate(project, "poor", "good", "unsure").json
    found = [(c["evaluator"], c["status"]) for c in ranking["calibrations"]]
    assert found == [("good", "qualified"), ("unsure", "need_more_labels"), ("poor", "failed")]
    good = ranking["calibrations"][0]
    assert (good["sensitivity"], good["specificity"]) == (189 / 200, 0.9)
    assert good["kappa"] == pytest.approx(0.845)
    assert (good["errors"], good["missing"], len(good["disagreements"])) == (1, {"no label": 1}, 31)
    assert (good["revision"], good["label_source"], good["evaluator_version"]) == (1, "human", 1)

    assert project.cli("judges", "activate", "unsure").code == 2
    states = {each["judge"]: each["state"] for each in project.cli("judges", "list", "--json").json}
    assert states == {"good": "pending", "unsure": "pending", "poor": "failed"}
    assert "Failed: poor@1 passes 95.0%" in project.cli("judges", "show", "poor").out


def test_a_cancelled_calibration_keeps_the_calls_in_flight(project, serve):
    async def slowly(seen):
        await asyncio.sleep(0.4)
        return sound(seen)

    def cancel(_):
        if len(server.seen) == 4:
            raise SystemExit  # as Prefect's signal, it is no Exception

    server = serve(slowly)
    push_dataset(project, "gold", labelled(2))
    push_evaluator(project, "checker", type="judge", **server.chat())
    with watching(cancel), pytest.raises(SystemExit):
        calibrate(project, "checker")
    assert (calibrate(project, "checker").json["graded"], len(server.seen)) == (4, 4)


def test_a_calibration_asks_afresh_within_its_budget_and_pays_once(project, serve):
    server = serve(sound)
    rows = labelled(40, mistakes=1)
    rows[40]["output"] = "</script><b>=1+1" + "." * 3000
    push_dataset(project, "gold", rows)
    push_evaluator(project, "checker", type="judge", rubric="Exact.", **server.chat(price=PRICE))
    capped = calibrate(project, "checker", "--max-calls", 30).json
    assert (capped["status"], capped["graded"], len(server.seen)) == ("need_more_labels", 30, 30)
    assert capped["missing"] == {"beyond the budget": 50}
    whole = calibrate(project, "checker", "--label-source", "model").json
    assert (whole["status"], len(server.seen), whole["label_source"]) == ("qualified", 80, "model")
    assert whole["cost_usd"] == pytest.approx(0.08)
    assert (whole["rubric"], whole["settings"]["model"]) == ("Exact.", "mock")
    assert whole["reliability"]["gap"] == pytest.approx(0.075)
    shown = "&lt;/script&gt;&lt;b&gt;=1+1" + "." * 1984 + "\n[cut short]</pre>"
    assert shown in Path(whole["report"]).read_text()
    assert "=1+1" not in str(project.sql("select record from calibrations"))
    assert "=1+1" in project.cli("judges", "show", whole["id"]).out
    calibrate(project, "checker")
    assert len(server.seen) == 160


def test_what_is_wrong_is_found_before_any_call(project, serve):
    server = serve(sound)
    push_dataset(project, "gold", labelled(2))
    push_dataset(project, "odd", [labelled(1)[0] | {"label": "maybe"}])
    push_evaluator(project, "checker", type="judge", **server.chat())
    push_evaluator(project, "peeker", type="score", column="label")
    for ran, words in [
        (calibrate(project, "checker", reference="odd"), 'line 1: "maybe" is not a label'),
        (calibrate(project, "checker", "--output", "outptu"), 'Did you mean "output"?'),
        (calibrate(project, "checker", "--max-cost", 1), "no known price"),
        (calibrate(project, "checker", "peeker"), "read the labels themselves"),
    ]:
        assert (ran.code, words in ran.err) == (2, True), ran.err
    assert server.seen == []


def test_a_refused_key_is_no_finding(project, serve):
    push_dataset(project, "gold", labelled(40))
    push_evaluator(project, "checker", type="judge", **serve(lambda seen: failure(401)).chat())
    assert calibrate(project, "checker").code == 3
    assert project.sql("select id from calibrations") == []


def test_labels_that_are_not_independent_cannot_qualify(project):
    def reasons(name, reference="gold"):
        found = calibrate(project, name, reference=reference).json
        assert found["sensitivity"] > 0.9
        assert found["status"] == ("qualified" if found["independent"] else "need_more_labels")
        return "; ".join(found["dependence"])

    rows = labelled(40, mistakes=1)
    push_dataset(project, "gold", rows)
    push_evaluator(project, "exact", type="equals")
    push_dataset(project, "late", rows)
    assert "80 labels were added or changed after" in reasons("exact", "late")
    push_dataset(project, "gold", [rows[0] | {"label": True}, *rows[1:-1]])
    assert "1 label was added or changed" in (found := reasons("exact"))
    assert "1 label was removed" in found
    push_evaluator(project, "renamed", type="equals")
    assert reasons("renamed") != ""
    assert project.cli("judges", "activate", "exact").code == 2
    assert reasons("exact", "gold@1") == ""


def test_a_judge_is_not_qualified_on_its_own_examples(project, serve):
    server = serve(sound)
    push_dataset(project, "gold", labelled(30))
    example = {"input": "3 + 100? ", "output": "103", "verdict": "pass"}
    push_evaluator(project, "checker", type="judge", examples=[example], **server.chat())
    first = calibrate(project, "checker").json
    assert (first["status"], "k003" in first["dependence"][0]) == ("need_more_labels", True)
    push_evaluator(project, "checker", type="judge", **server.chat())
    second = calibrate(project, "checker").json
    assert (second["status"], second["versions_tried"]) == ("qualified", 1)


def compared(project, evaluator="checker", n=76, **gate):
    """Identical scores, which ship from 73 cases at a margin of 5 points."""
    return project.run(sums(n, old=(), new=()), recorded("old", "new"), [evaluator], gate=gate)


def test_a_qualification_tightens_the_margin_while_it_is_active_and_current(project, serve):
    server = serve(sound)
    qualified_judge(project, server, mistakes=2)
    server.seen.clear()
    ran = compared(project)
    [standing] = ran.json["judges"]
    assert (standing["state"], standing["activated_by"]) == ("qualified", "release-owner")
    assert (ran.code, ran.comparison["margin"]) == (6, pytest.approx(0.05 * 0.9))
    assert len(server.seen) == 76  # and no controls
    ids = [run["id"] for run in compared(project, n=90, require_qualified_judge=True).json["runs"]]

    def now():
        later = project.cli("compare", *ids, "--json")
        return later.code, later.json["judges"][0]["state"]

    assert now() == (0, "qualified")
    project.cli("judges", "deactivate", "checker")
    assert now() == (6, "pending")
    project.cli("judges", "activate", "checker")
    last, past = ACTIVATIONS.load(project.workspace)[-1], datetime.now(UTC) - timedelta(seconds=1)
    ACTIVATIONS.save(
        project.workspace, replace(last, expires_at=past, created_at=datetime.now(UTC))
    )
    assert now() == (6, "stale")


@pytest.mark.parametrize(
    "change", [{"rubric": "Be kind."}, {"model": "other"}, {"params": {"temperature": 1}}, {}]
)
def test_a_change_makes_a_qualification_stale(project, serve, change):
    server = serve(sound)
    qualified_judge(project, server)
    push_evaluator(project, "checker", type="judge", **server.chat() | change)
    if not change:
        server.reply = lambda seen: completion(sound(seen), model="mock-2")
    ran = compared(project, n=2, require_qualified_judge=True)
    assert [judge["state"] for judge in ran.json["judges"]] == ["stale"]
    assert ran.json["checks"][0]["gate"] == "judge"


def test_a_failure_ends_a_qualification_and_a_small_set_does_not_undo_it(project, serve):
    server = serve(sound)
    qualified_judge(project, server)
    server.reply = lenient
    assert calibrate(project, "checker").json["status"] == "failed"
    server.reply = sound
    push_dataset(project, "tiny", labelled(1))
    assert calibrate(project, "checker", reference="tiny").json["status"] == "need_more_labels"
    ran = compared(project, judge_controls=False)
    assert (ran.code, "failed its calibration" in ran.json["summary"]) == (6, True)


@pytest.mark.parametrize("down", [80, 20])
def test_a_judge_that_could_not_run_gets_no_standing(project, serve, down):
    server = serve(lambda seen: failure(500) if len(server.seen) <= down else sound(seen))
    push_dataset(project, "gold", labelled(40))
    push_evaluator(project, "checker", type="judge", **server.chat())
    ran = calibrate(project, "checker", "--concurrency", 1)
    assert ran.code == 3
    assert f"could not run: {down} of 80 answers got no grade" in ran.out + ran.err
    assert project.sql("select * from calibrations") == []
    assert calibrate(project, "checker").json["status"] == "qualified"
    assert len(server.seen) == 80 + down


@pytest.mark.real_model
def test_the_small_model_as_a_judge(project, real_model):
    push_dataset(project, "gold", labelled(2))
    model = {"model": "smol", "endpoint": real_model, "params": {"max_tokens": 120, "seed": 0}}
    push_evaluator(project, "smol", type="judge", **model)
    found = calibrate(project, "smol", "--timeout", 200).json
    assert (found["graded"], sum(found["confusion"].values())) == (4, 4)
    assert found["status"] != "qualified" and found["models"]
