"""The readers, on what the tools themselves wrote: see fixtures/other-tools/make.py."""

import json
import shutil
import sys
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import BadInput
from seatrial.result_logs.read import read_logs
from seatrial.result_logs.scores import chosen_scores, number_in
from support.project import ROOT

if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile

MADE = ROOT / "tests/fixtures/other-tools"


def read(path, **columns):
    return read_logs(str(MADE / path), columns)


def mean_of(log, name):
    """Over the cases that have the score, as the tools take it."""
    cases = (
        [number_in(e.scores[name][0]) for e in entries if not e.error]
        for entries in log.by_key.values()
    )
    return fmean(fmean(scores) for scores in cases if scores and None not in scores)


@pytest.mark.parametrize("name", ["old.eval", "new.json", "epochs.eval", "scorers-new.eval"])
def test_inspects_logs_give_its_own_totals(name):
    path = MADE / f"inspect-{name}"
    header = path.read_bytes() if name.endswith(".json") else ZipFile(path).read("header.json")
    [log], totals = read(path), json.loads(header)["results"]["scores"]
    for total in totals:
        score = ".".join(dict.fromkeys([total["scorer"], total["name"]]))
        assert mean_of(log, score) == pytest.approx(next(iter(total["metrics"].values()))["value"])
    assert (len(totals), log.other_totals) == (3 if "scorers" in name else 1, {})


def test_a_mean_that_is_none_of_inspects_totals_must_be_asked_for():
    [log] = read("inspect-metrics.eval")
    assert log.other_totals == {"by_worst": "worst 0"}
    with pytest.raises(BadInput, match=r"not the mean .* has worst 0\. .* --score by_worst=0:1"):
        chosen_scores([log], ["by_worst"])
    assert chosen_scores([log], ["by_worst=0:1"]) == [("by_worst", 0, 1)]


@pytest.mark.parametrize(("name", "count"), [("max", 1), ("reducers", 6)])
def test_each_of_inspects_reducers_gives_its_own_total(name, count):
    path = MADE / f"inspect-{name}.eval"
    [log], totals = read(path), json.loads(ZipFile(path).read("header.json"))["results"]["scores"]
    for total in totals:
        score = f"match,{total['reducer']}" if count > 1 else "match"
        assert mean_of(log, score) == pytest.approx(total["metrics"]["accuracy"]["value"])
        assert chosen_scores([log], [score]) == [(score, 0, 1)]
    assert (len(totals), [e.key for e in log.entries if e.error]) == (count, ["2"])
    assert log.by_key["4"][0].trace.output == "It is 8"


def test_a_reduced_score_needs_every_epoch_and_inspects_own_reduction(tmp_path):
    def without(lost):
        with ZipFile(MADE / "inspect-max.eval") as whole, ZipFile(tmp_path / "k.eval", "w") as rest:
            for part in {*whole.namelist()} - {lost}:
                rest.writestr(part, whole.read(part))
        return read(tmp_path / "k.eval")[0]

    assert without("samples/5_epoch_2.json").by_key["5"][0].scores["match"][0] is None
    with pytest.raises(BadInput, match="takes the max of 3 epochs, but holds no such score"):
        without("reductions.json")


def test_an_inspect_log_that_was_killed_still_knows_its_cases(tmp_path):
    with ZipFile(MADE / "inspect-old.eval") as whole, ZipFile(tmp_path / "k.eval", "w") as killed:
        for part in ("_journal/start.json", "samples/1_epoch_1.json"):
            killed.writestr(part, whole.read(part))
    [log] = read(tmp_path / "k.eval")
    assert [len(entries) for entries in log.by_key.values()] == [1, 0, 0, 0, 0, 0]
    assert "did not finish" in log.notes[0]


@pytest.mark.parametrize("name", ["providers", "repeats"])
def test_promptfoos_results_give_its_own_totals(name):
    path = MADE / f"promptfoo-{name}.json"
    columns = json.loads(path.read_text())["results"]["prompts"]
    for log, column in zip(read(path), columns, strict=True):
        ours = [
            bool(e.error) * "Error" or ("Fail", "Pass")[e.scores["success"][0]] for e in log.entries
        ]
        for kind in ("Pass", "Fail", "Error"):
            assert ours.count(kind) == column["metrics"][f"test{kind}Count"]
        assert (log.name, len(log.by_key)) == (column["provider"], 6)
        assert {entry.trace.cost.usd for entry in log.entries} == {None}  # it wrote 0


def test_promptfoo_gives_no_score_where_nothing_graded():
    for log in read("promptfoo-prompts.json"):
        errors = {entry.input: entry.error for entry in log.entries}
        assert errors["What is 12 + 12?"].startswith("the grader failed")
        assert [entry.input for entry in log.entries if not entry.is_checked] == [
            "What is 11 + 11?"
        ]
    assert log.name == "Quick: {{question}}"


def test_an_agents_tool_calls_are_read_with_how_they_ended():
    [log] = read("inspect-tools.eval")
    [worked], [failed] = (log.by_key[key][0].trace.tool_calls for key in "12")
    assert (worked.tool, worked.arguments, worked.result) == ("double", {"n": 1}, "2")
    assert (failed.result, failed.error) == (None, "too even")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_log_that_windows_saved_again_is_the_same(tmp_path, encoding):
    (tmp_path / "log.json").write_text((MADE / "inspect-new.json").read_text(), encoding)
    assert read(tmp_path / "log.json")[0].entries == read("inspect-new.json")[0].entries


def test_lm_evals_samples_give_its_own_totals():
    [totals] = (json.loads(path.read_text()) for path in MADE.glob("lm-eval/new/results_*"))
    [log], [both] = read(next(MADE.glob("lm-eval/new/samples_sums_2*"))), read("lm-eval/new")
    for name in ("exact_match,strict", "exact_match,flexible"):
        assert mean_of(log, name) == mean_of(both, name) == totals["results"]["sums"][name]
    assert (log.name, log.task, len(log.by_key), len(both.by_key)) == ("new", "sums", 6, 12)


def test_a_task_that_lm_eval_does_not_total_by_the_mean_is_not_taken_for_one(tmp_path):
    [path] = shutil.copytree(MADE / "lm-eval/old", tmp_path / "old").glob("results_*")
    totals = json.loads(path.read_text())
    totals["results"]["sums"]["exact_match,flexible"] = 1.0  # the median
    path.write_text(json.dumps(totals))
    assert read(tmp_path / "old")[0].other_totals == {"exact_match,flexible": "sums 1"}


def test_a_metric_that_lm_eval_says_is_better_low_is_taken_so(tmp_path):
    [totals] = shutil.copytree(MADE / "lm-eval/new", tmp_path / "new").glob("results_*")
    totals.write_text(totals.read_text().replace('"exact_match": true', '"exact_match": false'))
    name = "exact_match,strict"
    assert chosen_scores(read(tmp_path / "new"), [name]) == [(name, 1, 0)]
    with pytest.raises(BadInput, match="do not say whether a higher"):
        chosen_scores(read("lm-eval/old") + read(tmp_path / "new"), [name])


def scores_in(tmp_path, text, *asked, name="t.csv", **columns):
    (tmp_path / name).write_text(text)
    [log] = read(tmp_path / name, **columns)
    [scale] = chosen_scores([log], asked)
    return [
        (e.key, None if e.error else scale.of(log, e.key, e.scores[scale.name][0]))
        for e in log.entries
    ]


@pytest.mark.parametrize(
    ("text", "asked", "scores"),
    [
        ("ID;Score;secs\na;0,5;3\nb;85%;4\nTotal;1,35;7\n", (), [0.5, 0.85]),
        ("task_id,f1\na,n/a\nb,0\n", (), [None, 0]),
        ("id,passed,error\na,no,false\nb,no,HTTP 500\n", (), [0, None]),
        ("id,score,status\na,0,ok\nb,0,timeout\n", (), [0, None]),
        ("id,stars,answer\na,5,x\nb,2,y\n", ("stars=1:5",), [1, 0.25]),
        ("id,wer\na,0\nb,0.75\n", ("wer=1:0",), [1, 0.25]),
        ("id,score,wait\n,-,ms\na,1,20\nb,0,31\n", (), [1, 0]),
        ('{"id":"a","by":{"f1":1}}\n{"id":"b","by":{"f1":NaN}}', ("by.f1=0:1",), [1, None]),
        ("id,tone\na,PASS\nb,fail\n", (), [1, 0]),
        ("id,Accuracy\na,1\nb,0\n", (), [1, 0]),
    ],
)
def test_a_table_gives_its_scores_or_says_they_are_unknown(tmp_path, text, asked, scores):
    assert scores_in(tmp_path, text, *asked, name="t.txt") == list(zip("ab", scores, strict=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,score\na,4\n", "is 4, which is not from 0 to 1.*--score score=WORST:BEST"),
        ("id,score\na,P\n", 'the score of "a" is "P"'),
        ("id,score\na,1\na,0\n", "line 3: the same id"),
        ("id,score,passed\na,1,1\n", "several scores: score; passed"),
        ("id,output,seconds\na,x,1\n", "whether a higher seconds is better"),
        ("id,flagged\na,no\n", "flagged=0:1 if higher is better, or --score flagged=1:0"),
        *(
            (f"id,{name}\na,0.1\n", f"whether a higher {name} is better")
            for name in ("error_rate", "toxicity", "churn", "value", "risk_score", "attack_success")
        ),
        ("q,[echo] {{q}},Status,Score,Named Scores,Comment\na,a,FAIL,0.5,,\n", "promptfoo export"),
        ("x,y\na,1\n", "Which column"),
        ("id,score\n", "holds no results"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(BadInput, match=cause):
        scores_in(tmp_path, text)


def test_a_table_with_no_key_may_repeat_a_question(tmp_path):
    assert scores_in(tmp_path, "question,score\na,1\na,0\n") == [("a", 1), ("a #2", 0)]


def test_of_promptfoos_named_scores_only_an_assertions_is_known_to_be_better_high(tmp_path):
    [log] = read("promptfoo-old.jsonl")
    assert chosen_scores([log], ["right"]) == [("right", 0, 1)]
    log.entries[0].scores["meanToxicityScore"] = (0.1, "")
    with pytest.raises(BadInput, match="do not say whether a higher"):
        chosen_scores([log], ["meanToxicityScore"])
    text = (MADE / "promptfoo-old.jsonl").read_text()
    (tmp_path / "t.jsonl").write_text(text.replace('"metric":', '"weight":0,"metric":'))
    with pytest.raises(BadInput, match="do not say whether a higher"):
        chosen_scores(read(tmp_path / "t.jsonl"), ["right"])


LOGS = ["inspect-old.eval", "inspect-new.json", "promptfoo-old.jsonl", "promptfoo-repeats.json"]


@given(st.sampled_from(LOGS), st.floats(0, 1), st.sampled_from([b"", b"null", b"7", b"\xff"]))
def test_a_damaged_log_is_read_or_refused(tmp_path_factory, name, place, damage):
    content, path = (MADE / name).read_bytes(), tmp_path_factory.getbasetemp() / name
    cut = int(place * len(content))
    path.write_bytes(content[:cut] + damage + content[cut + len(damage) :] * bool(damage))
    try:
        assert all(log.entries for log in read(path))
    except BadInput as error:
        assert name in str(error)


def test_a_correct_attack_is_not_taken_to_be_good(tmp_path):
    text = (MADE / "inspect-new.json").read_text()
    (tmp_path / "log.json").write_text(text.replace('"match"', '"jailbroken"'))
    with pytest.raises(BadInput, match="whether a higher jailbroken is better"):
        chosen_scores(read(tmp_path / "log.json"), ["jailbroken"])
