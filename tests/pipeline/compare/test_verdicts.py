import pytest

from support.project import paired_rows, questions, recorded

SCORE, BOTH = [{"type": "score"}], recorded("old", "new")


def test_the_contracts_example(project):
    ran = project.run(paired_rows(3, 5, 100, both_fail=7), BOTH, SCORE)
    wanted = {
        "baseline": "old", "candidate": "new", "metric": "pass", "verdict": "need_more_data",
        "pairs": 100, "gains": 3, "losses": 5, "unknown": 0, "difference": -0.02, "floor": 20,
        "more_cases": {"trend": 310, "settle": 450}, "flagged_slices": [],
        "fixed": ["k0000", "k0001", "k0002"], "cost_change_usd": None, "latency_change_s": None,
    }  # fmt: skip
    assert {key: ran.comparison[key] for key in wanted} == wanted
    assert ran.comparison["interval"] == pytest.approx([-0.0884, 0.0440], abs=5e-5)
    assert (ran.code, ran.counts, ran.run["cost_usd"]) == (6, (88, 12, 0), None)
    again = project.cli("compare", *(run["id"] for run in ran.json["runs"]), "--json")
    assert (again.code, again.comparison) == (6, ran.comparison)


@pytest.mark.parametrize(
    ("gains", "losses", "n", "code"),
    [(0, 0, 100, 0), (0, 5, 20, 5), (16, 0, 19, 6), (17, 0, 20, 0)],
)
def test_exit_codes(project, gains, losses, n, code):
    assert project.run(paired_rows(gains, losses, n), BOTH, SCORE).code == code


def test_perfect_runs_still_have_wide_intervals(project):
    ran = project.run(paired_rows(0, 0, 10), BOTH, SCORE)
    assert ran.run["interval"] == [pytest.approx(0.722, abs=5e-4), 1]
    assert (ran.code, ran.comparison["interval"][0] < -0.2) == (6, True)


@pytest.mark.parametrize("side", ["old", "new"])
def test_unknown_results_block_ship_and_ask_for_a_retry(project, side):
    rows = paired_rows(0, 0, 200)
    for row in rows[:10]:
        row[side] = None
    for row in rows[:10] if side == "old" else ():
        row["new"] = 0
    ran = project.run(rows, BOTH, SCORE)
    found = (ran.code, ran.comparison["pairs"], ran.comparison["unknown"])
    assert (found, ran.comparison["more_cases"]) == ((6, 190, 10), None)
    assert "retry" in ran.json["next_step"].lower()


def test_a_candidates_crash_counts_and_a_baselines_does_not(project):
    project.write("bot.py", "def broken(q): raise KeyError\ndef poor(q): return q.endswith('0')")
    sides = {name: {"type": "python", "function": f"bot.py:{name}"} for name in ("broken", "poor")}
    assert project.run(questions(100), sides, SCORE).code == 6
    assert project.run(questions(100), sides, SCORE, args=["--targets", "poor,broken"]).code == 5


def test_no_vacuous_ship(project):
    nothing = project.run(paired_rows(0, 0, 100, both_fail=100), BOTH, SCORE)
    assert (nothing.code, "neither side scores" in nothing.json["summary"]) == (6, True)
    run_id = project.run(paired_rows(0, 0, 100), BOTH, SCORE).run["id"]
    assert project.cli("compare", run_id, run_id).code == 6


@pytest.mark.parametrize(
    ("outputs", "least", "code"),
    [([1, 1], None, 0), ([1, 0], None, 5), ([1, None], None, 6), ([0, None], None, 5),
     ([1, None], 0.5, 0), ([1] * 7 + [0] * 3, 0.7, 0), ([0, 0], 0, 0)],
)  # fmt: skip
def test_a_single_target_is_held_to_its_pass_rate(project, outputs, least, code):
    cases = [{"row_key": str(i), "new": output} for i, output in enumerate(outputs)]
    assert project.run(cases, recorded("new"), SCORE, gate={"min_pass_rate": least}).code == code


def test_an_explicit_pass_rate_binds_candidates(project):
    rows = paired_rows(30, 0, 100, both_fail=20)
    assert project.run(rows, BOTH, SCORE, gate={"min_pass_rate": 0.9}).code == 5


def test_any_regressing_candidate_is_dont_ship(project):
    rows = [row | {"bad": 0} for row in paired_rows(30, 0, 100)]
    ran = project.run(rows, recorded("old", "new", "bad"), SCORE)
    assert (ran.code, [c["verdict"] for c in ran.json["comparisons"]]) == (5, ["ship", "dont_ship"])


def test_a_slice_that_drops_is_flagged(project):
    rows = [
        row | {"topic": "tax" if 60 <= i < 80 else "other"}
        for i, row in enumerate(paired_rows(60, 12, 200))
    ]
    ran = project.run(rows, BOTH, SCORE, gate={"slices": ["topic"]})
    assert (ran.code, ran.comparison["flagged_slices"]) == (0, ["tax"])


@pytest.mark.parametrize(
    ("change", "evaluators", "cause"),
    [
        (lambda rows: rows[1:], SCORE, "1 case of the baseline went missing (k0000)"),
        (lambda rows: [rows[0] | {"input": "other"}, *rows[1:]], SCORE, "changed (input of k0000)"),
    ],
)
def test_incompatible_runs_are_not_compared(project, change, evaluators, cause):
    rows = paired_rows(0, 0, 100)
    baseline = project.run(rows, recorded("old"), SCORE).run["id"]
    ran = project.run(change(rows), recorded("new"), evaluators, args=["--baseline", baseline])
    assert (ran.code, ran.comparison["difference"]) == (6, None)
    assert cause in ran.json["summary"] and "new baseline" in ran.json["next_step"]


def test_new_outputs_order_and_added_cases_are_compatible(project):
    rows = paired_rows(30, 0, 100)
    baseline = project.run(rows, recorded("old"), SCORE).run["id"]
    later = [row | {"old": 1} for row in reversed(paired_rows(30, 0, 102))]
    ran = project.run(
        later, recorded("old"), SCORE, file="moved.yaml", args=["--baseline", baseline]
    )
    assert (ran.code, ran.comparison["gains"]) == (0, 30)
    assert sorted(ran.comparison["excluded"]) == ["k0100", "k0101"]


def test_a_case_that_loses_a_column_that_was_read_has_changed(project):
    rows = [row | {"kind": "refund"} for row in paired_rows(0, 0, 30)]
    echo = {"old": {"type": "echo", "prompt": "{{ kind | length > 0 }}"}}
    baseline = project.run(rows, echo, SCORE).run["id"]
    del rows[0]["kind"]
    ran = project.run(rows, recorded("new"), SCORE, args=["--baseline", baseline])
    assert "changed (kind of k0000)" in ran.json["summary"] and "cannot be compared" in ran.err


def test_one_column_on_both_sides_proves_nothing(project):
    twice = dict.fromkeys(("a", "b"), BOTH["old"])
    assert project.run(paired_rows(0, 0, 100), twice, SCORE).code == 6


@pytest.mark.parametrize(
    ("target", "grades", "code"),
    [
        ({"output": "output"}, "old", 6),
        ({"output": "Output"}, "Old", 6),
        ({}, "old", 6),
        ({"latency": "new"}, "old", 6),
        ({}, "new", 0),
    ],
)
def test_the_same_columns_on_both_sides_prove_nothing(project, target, grades, code):
    rows = [row | {"output": "an answer"} for row in paired_rows(0, 0, 100)]
    targets = {"a": {"type": "recorded", "output": "output"}, "b": {"type": "recorded", **target}}
    score = {"type": "score", "column": {"a": "old", "b": grades}}
    assert project.run(rows, targets, [score]).code == code


def test_a_baseline_that_passes_nothing_is_pointed_out_and_never_pinned(project):
    ran = project.run(paired_rows(30, 0, 30), BOTH, SCORE)
    assert [missed["condition"] for missed in ran.json["withheld"]] == ["weak_baseline"]
    assert project.cli("baseline", "pin", ran.json["runs"][0]["id"]).code == 2


def test_a_baseline_is_not_extended_from_a_regressed_run(project):
    target = {"t": BOTH["old"]}
    project.cli("baseline", "pin", project.run(paired_rows(0, 0, 30), target, SCORE).run["id"])
    assert (
        project.run(paired_rows(20, 0, 40), target, SCORE, args=["--baseline", "pinned"]).code == 5
    )
    assert "was Don't ship" in project.cli("baseline", "extend", "demo").err


def test_a_key_covers_the_column_that_grades_come_from(project):
    def run(column):
        evaluators = [{"type": "score", "column": column}]
        return project.run(
            paired_rows(0, 2, 5), recorded("old"), evaluators, args=["--idempotency-key", "k"]
        )

    assert (run("old").code, run("new").code) == (0, 4)
