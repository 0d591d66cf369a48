import json
import shutil
from pathlib import Path

import pytest

import seatrial
from support.assistant import in_process
from support.project import ROOT, paired_rows, recorded

MADE = ROOT / "tests/fixtures/other-tools"
FIGURES = ("verdict", "pairs", "gains", "losses", "unknown", "difference", "interval")


def compare(project, *args):
    files = (MADE / arg if (MADE / arg.partition("#")[0]).exists() else arg for arg in args)
    return project.cli("compare", *files, "--json")


def tables(project, rows):
    for side in ("old", "new"):
        project.write_rows(f"{side}.jsonl", [{"id": r["row_key"], "score": r[side]} for r in rows])
    return "old.jsonl", "new.jsonl"


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        (paired_rows(2, 30, 100), 5),
        pytest.param(paired_rows(9, 0, 100), 0, marks=pytest.mark.slow),
        pytest.param(paired_rows(9, 0, 100, both_fail=85), 6, marks=pytest.mark.slow),
    ],
)
def test_files_get_the_verdict_that_their_scores_get_in_a_suite(project, rows, code):
    suite = project.run(rows, recorded("old", "new"), [{"type": "score"}], name="new")
    files = compare(project, *tables(project, rows))
    assert (files.code, files.json["summary"]) == (suite.code, suite.json["summary"])
    assert [files.comparison[key] for key in FIGURES] == [suite.comparison[key] for key in FIGURES]
    assert (files.code, files.json["suite"]) == (code, "new (logs)")
    assert project.ok("report", "new")["report"] == suite.json["report"]


def test_a_score_of_unknown_direction_gets_no_verdict_until_it_is_given(project):
    for side, risen in (("old", 40), ("new", 70)):
        rows = [{"id": n, "churn": int(n < risen)} for n in range(100)]
        project.write_rows(f"{side}.jsonl", rows)
    options = [], ["--score", "churn=1:0"], ["--score", "churn=0:1"]
    codes = [compare(project, "old.jsonl", "new.jsonl", *option).code for option in options]
    assert codes == [2, 5, 0]


def test_epochs_are_repeats_and_an_error_is_unknown(project):
    ran = compare(project, "inspect-old.eval", "inspect-epochs.eval", "--slices", "Parity")
    assert (ran.code, ran.counts, ran.run["repeats"]) == (6, (3, 2, 1), 2)
    assert (ran.comparison["broke"], ran.comparison["excluded"]) == (["4"], ["2"])
    assert ran.comparison["difference"] == pytest.approx(-0.5 / 5)
    assert [each["value"] for each in ran.comparison["slices"]] == ["even", "odd"]
    assert "--retry-errors" not in ran.out
    assert ("can never reach Ship" in ran.err, "gate" in ran.err) == (True, False)
    [row] = project.sql("select output from results where row_key = '4' and status = 'fail'")
    assert row["output"] == "It is 9"


def test_one_promptfoo_file_is_compared_within_itself(project):
    evaluation = seatrial.compare(MADE / "promptfoo-providers.json")
    counts = [(run.target, run.passed) for run in evaluation.outcome.runs]
    assert counts == [("openai:chat:old", 5), ("openai:chat:new", 3)]
    assert evaluation.report.is_file()


def test_tests_with_no_assertion_pass_but_hide_no_drop(project):
    results = json.loads((MADE / "promptfoo-prompts.json").read_text())["results"]["results"]
    first = [result for result in results if result["promptIdx"] == 0]
    unchecked = next(r for r in first if r["gradingResult"]["reason"] == "No assertions")
    passed, failed = (next(r for r in first if r["success"] is ok) for ok in (True, False))
    for side, broken in (("old", 0), ("new", 8)):
        each = [failed] * broken + [passed] * (30 - broken) + [unchecked] * 470
        rows = [r | {"testCase": {"vars": {"n": n}}} for n, r in enumerate(each)]
        project.write_rows(f"{side}.jsonl", rows)
    ran = compare(project, "old.jsonl", "new.jsonl")
    whole, checked = ran.json["comparisons"]
    assert (ran.code, ran.counts) == (5, (492, 8, 0))
    assert (whole["verdict"], checked["pairs"]) == ("ship", 30)


@pytest.mark.slow
def test_a_score_is_compared_on_the_cases_that_it_is_meant_for(project):
    for side in ("old", "new"):
        [file] = shutil.copytree(MADE / "lm-eval" / side, Path(side)).glob("*_again_*")
        file.write_text(file.read_text().replace("exact_match", "acc"))
    scores = ["--score", "acc,flexible", "--score", "exact_match,flexible"]
    both, one = (compare(project, "old/", "new/", *scores[:n]).json for n in (4, 2))
    for comparison in both["comparisons"] + one["comparisons"]:
        assert (comparison["pairs"], comparison["unknown"]) == (6, 0)
    assert "Left out: 6 cases with no acc,flexible." in one["notes"]


@pytest.mark.slow
def test_what_a_stopped_log_lacks_is_unknown(project):
    ran = compare(project, "inspect-old.eval", "inspect-stopped.eval")
    assert (ran.code, ran.counts, ran.comparison["unknown"]) == (6, (1, 0, 5), 5)
    assert ran.json["next_step"].startswith("Let that evaluation finish")


@pytest.mark.slow
def test_several_scores_are_each_gated_on_their_own_scale(project):
    scores = ("--score", "rubric.grade", "--score", "rubric.stars=1:5")
    ran = compare(project, "inspect-scorers-old.eval", "inspect-scorers-new.eval", *scores)
    grade, stars = ran.json["comparisons"]
    assert (grade["difference"], grade["unknown"]) == (pytest.approx(-1.5 / 6), 0)
    assert (stars["difference"], stars["unknown"]) == (pytest.approx(-1.5 / 5), 1)
    assert ran.json["notes"][1].endswith("old 4.4, openai-api/loopback/new 3.2.")


@pytest.mark.slow
def test_the_tasks_of_a_folder_are_slices(project):
    ran = compare(project, "lm-eval/old", "lm-eval/new", "--score", "exact_match,flexible")
    assert [each["value"] for each in ran.comparison["slices"]] == ["sums", "sums_again"]
    assert ran.comparison["broke"] == ["sums/2", "sums/5", "sums_again/2", "sums_again/5"]


@pytest.mark.slow
def test_a_copy_of_a_log_is_the_same_answers(project):
    shutil.copy(MADE / "inspect-old.eval", "copy.eval")
    ran = compare(project, "inspect-old.eval", "copy.eval")
    assert [missed["condition"] for missed in ran.json["withheld"]] == ["same_answers"]


@pytest.mark.slow
def test_a_secret_in_a_log_is_stored_nowhere(project, monkeypatch):
    monkeypatch.setenv("BOT_API_KEY", own := "Hn37wQ5sRt9Yc2Xe84")
    secret, log = "Zq81xT0pLm4Vb7Kd29", json.loads((MADE / "promptfoo-repeats.json").read_text())
    for result in log["results"]["results"]:
        result["provider"]["id"] = f"https://bot.example/chat?api_key={secret}"
        result["error"] = result.get("error") and f"HTTP 401 for {secret}"
        calls = [{"id": "1", "name": "bash", "input": {"run": "env"}, "output": f"KEY={own}"}]
        result["response"] |= {"output": f"It is {own}", "metadata": {"toolCalls": calls}}
    project.write("new.json", json.dumps(log))
    ran = compare(project, "promptfoo-providers.json#1", "new.json")
    stored = [project.sql(f"select * from {table}") for table in ("cases", "results", "runs")]
    assert (ran.counts, secret in f"{ran.out}{stored}") == ((3, 2, 1), False)
    report = Path(ran.json["report"]).read_text()
    assert (own in f"{ran.out}{stored}{report}", "KEY=[redacted]" in report) == (False, True)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["inspect-scorers-old.eval", "inspect-scorers-new.eval"], "match; rubric.grade; rubric"),
        (["lm-eval/old", "lm-eval/new"], "--score exact_match,strict"),
        (["inspect-epochs.eval", "inspect-max.eval"], "takes the max of 3 epochs"),
        (["inspect-old.eval", "lm-eval/new"], "share no score"),
        (["promptfoo-old.jsonl", "promptfoo-providers.json"], "2 is openai:chat:new"),
        (["promptfoo-old.jsonl", "promptfoo-prompts.json#1"], 'which asks "What is 11 + 11?"'),
        (["promptfoo-old.jsonl"], "Give a second"),
        (["a.csv", "b.csv"], 'the input of "1" is "Why?" in one and "Who?" in another'),
        (["a.csv", "latest"], "two run IDs, or two files"),
        (["a.csv", "none.csv"], "Cannot read none.csv"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_the_cause(project, args, cause):
    project.write("a.csv", "id,question,score\n1,Why?,1\n")
    project.write("b.csv", "id,question,score\n1,Who?,1\n")
    ran = compare(project, *args)
    assert (ran.code, cause in ran.err) == (2, True), ran.err
    assert not project.sql("select * from cases")


@pytest.mark.slow
def test_an_assistant_compares_files_only_where_it_may_name_one(project):
    old, new = tables(project, paired_rows(0, 30, 100))
    with in_process() as assistant:
        assert "may not name a file" in assistant.error(
            "compare_eval_runs", baseline=old, candidate=new
        )
    with in_process(allow=["definitions"]) as assistant:
        assert assistant("compare_eval_runs", baseline=old, candidate=new)["verdict"] == "dont_ship"
