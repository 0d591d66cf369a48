import pytest

from seatrial.core.case import Case
from seatrial.core.trace import Trace
from seatrial.evaluators.registry import EVALUATORS
from support.project import recorded

LABEL = {"type": "label"}
TOPICS, LETTERS = ["refund", "fraud", "card_lost", "other"], ["(A)", "(B)", "(C)"]


def rows(cells):
    each = [cell for cell, count in cells.items() for _ in range(count)]
    return [
        {"row_key": f"k{i:04}", "expected": truth, "old": old, "new": new}
        for i, (truth, old, new) in enumerate(each)
    ]


FRAUD = rows({
    ("fraud", "fraud", "other"): 6, ("refund", "other", "refund"): 18,
    ("refund", "refund", "refund"): 96, ("other", "other", "other"): 80,
})  # fmt: skip


@pytest.mark.parametrize(
    ("classes", "answer", "named"),
    [
        (TOPICS, "**Fraud.**", "fraud"),
        (TOPICS, "This looks like a refund request.", "refund"),
        (TOPICS, "Card lost", "card_lost"),
        (TOPICS, "It mentions a refund.\n**Label:** fraud", "fraud"),
        (TOPICS, '{"label": "fraud", "why": "no refund is asked for"}', "fraud"),
        (TOPICS, "I did not see it coming. Fraud, clearly", "fraud"),
        (TOPICS, "Label: refund\nWait.\nFinal answer: fraud", "fraud"),
        (TOPICS, "refund or fraud", None),
        (TOPICS, "Label: refund\nActually, it's fraud", None),
        (TOPICS, "Actually no refund is asked for.\nLabel: fraud", "fraud"),
        (TOPICS, "The label is fraud. Or perhaps refund.", None),
        (TOPICS, "Label: refund\nLabel: fraud", None),
        (TOPICS, "This is not fraud.", None),
        (TOPICS, "It doesn’t look like fraud", None),
        (TOPICS, "Fraud? No.", None),
        (TOPICS, "Sorry. Is there any other way to help", None),
        (TOPICS, "She is not happy and wants a refund", "refund"),
        (TOPICS, "non-fraud", None),
        (TOPICS, "Another fraudulent thing", None),
        (TOPICS, "", None),
        (TOPICS, '{"fraud": false}', None),
        (TOPICS, "**Fraud:** No.", None),
        (TOPICS, "Fraud: no one else had the card", "fraud"),
        (TOPICS, "Unlikely to be fraud", None),
        (TOPICS, "Anything but fraud", None),
        (TOPICS, "Fraud can be ruled out", None),
        (TOPICS, '{"reason": "it may be fraud", "label": "spam"}', None),
        (TOPICS, "Label: unknown\nIt could be fraud", None),
        (TOPICS, "Sentiment: angry\nTopic: fraud", "fraud"),
        (TOPICS, "The answer is clear:\nfraud", "fraud"),
        (TOPICS, "It doesn't look like a case of fraud", None),
        (TOPICS, "Nothing here points to fraud", None),
        (TOPICS, "She did not make the charge therefore fraud", "fraud"),
        (TOPICS, "A fraud-free payment", None),
        (TOPICS, "<label>fraud\nrefund</label>", None),
        (TOPICS, "refund_status", None),
        (TOPICS, "Label: billing. The fraud team can close it", None),
        (TOPICS, "predicted_label = card_lost", "card_lost"),
        (TOPICS, '{"is_fraud": true}', "fraud"),
        (TOPICS, "<label>fraud</label> as no refund is due", "fraud"),
        (LETTERS, "(A) is too low.\n<answer>\nB\n</answer>", "(B)"),
        (LETTERS, "It's C.", "(C)"),
        (["1", "2"], "Score: -1", None),
        (["1", "2"], "1-2", None),
        (["spam", "not spam"], "It is not spam.", "not spam"),
        (["yes", "no"], "Yes, there is no doubt.", "yes"),
        (["yes", "no"], "There is no way to tell.", None),
        (["yes", "no"], "No, it is not.", "no"),
        (["1", "2", "-1"], "I give it 2.", "2"),
        (["1", "2", "-1"], "-1", "-1"),
        (["1", "2"], "1.2", None),
        (["退款", "欺诈"], "这是欺诈。", "欺诈"),
        (TOPICS, "Das ist kein fraud", None),
        (TOPICS, "Fraud ist es nicht.", None),
        (TOPICS, "Dit is geen fraud", None),
        (TOPICS, "Não é fraud", None),
        (TOPICS, "Ce n'est pas un refund", None),
        (TOPICS, "To nie jest fraud", None),
        (TOPICS, "Bu fraud değil", None),
        (TOPICS, "Это не fraud", None),
        (TOPICS, "これは fraud ではありません", None),
        (TOPICS, "Label: kein fraud", None),
        (TOPICS, "Fraud: nein", None),
        (TOPICS, 'Er schreibt "this is urgent", doch kein fraud.', None),
        (TOPICS, "Geprüft auf: fraud\nErgebnis: kein fraud", None),
        (TOPICS, "Kategorie: fraud", "fraud"),
        (TOPICS, "Das ist fraud.", "fraud"),
        (TOPICS, "Fraud. Die Karte wurde gestohlen.", "fraud"),
        (TOPICS, "Label: fraud (carte volée)", "fraud"),
        (TOPICS, '{"categoría": "fraud"}', "fraud"),
        (TOPICS, "Probably fraud", "fraud"),
        (TOPICS, "A refund question.", "refund"),
        (TOPICS, "Fraud detected 🚨", "fraud"),
        (TOPICS, "Fraud - nein", None),
        (TOPICS, "Fraud alert", "fraud"),
        (TOPICS, "Fraud (not refund)", "fraud"),
        (TOPICS, "Fraud (or refund if she made it)", None),
        (TOPICS, "Label: Fraud attempt", "fraud"),
        (TOPICS, "Fraud unlikely", None),
        (TOPICS, "Fraud check passed", None),
        (TOPICS, "Fraud analysis\n\nThe payment looks fine.", None),
        (TOPICS, "Fraud was not found in this payment.", None),
        (TOPICS, "Fraud nicht", None),
        (TOPICS, "Fraud ausgeschlossen", None),
        (TOPICS, "Fraud descartado", None),
        (TOPICS, "It's kein fraud", None),
        (TOPICS, "Fraud, ce n'est pas le cas", None),
        (TOPICS, "La categoría es fraud.", "fraud"),
        (TOPICS, "La categoría no es fraud.", None),
        (TOPICS, "**Fraud**\n\nThe refund that she asks for is a pretext.", "fraud"),
        (TOPICS, "Fraud. She wants no refund.", "fraud"),
        (TOPICS, "Fraud\nThe topic is refund only at first sight.", None),
        (TOPICS, "Fraud. However, it could be refund as well.", None),
        (TOPICS, "Fraud\nOn closer reading, this is a refund request.", None),
        (TOPICS, "Fraud\nMoment, es ist refund gemeint", None),
        (TOPICS, "Fraud - 10%\nRefund - 90%", None),
        (TOPICS, "Label: fraud\nHmm, it is a refund.", None),
        (["spam", "not spam"], "This isn't spam.", "not spam"),
        (["ja", "nein"], "Nein, das stimmt nicht.", "nein"),
        (TOPICS, "Classified as fraud", "fraud"),
        (TOPICS, 'I would call it "fraud".', "fraud"),
        (TOPICS, "The customer reports a stolen card, so fraud", "fraud"),
        (["spam", "ham"], "No es spam", None),
        (["退款", "欺诈"], "这不是欺诈。", None),
        (["返金", "詐欺"], "詐欺ではありません。", None),
        (["返金", "詐欺"], "これは詐欺です。", "詐欺"),
        (["ja", "nein"], "Ja, das stimmt.", "ja"),
        (LETTERS, "答案不是 B", None),
        (LETTERS, "Die Antwort ist nicht (B).", None),
        (LETTERS, "b", "(B)"),
        (LETTERS, "B) A dog", "(B)"),
        (LETTERS, "I think A is right", "(A)"),
        (LETTERS, "(A) fails, and so does (B). So the answer is (C).", "(C)"),
        (LETTERS, "\\boxed{C}", "(C)"),
        (LETTERS, "A good question.", None),
        (LETTERS, "The answer is a mystery.", None),
        (LETTERS, "A or B", None),
        (LETTERS, "C) Vitamin B", "(C)"),
        (LETTERS, "The answer is (B) World War I.", "(B)"),
        (LETTERS, "A) Paris B) Rome", None),
        (LETTERS, "A) Paris or C", None),
        (LETTERS, "Either B or E", None),
        (LETTERS, "B is wrong.", None),
        (LETTERS, "Vitamin C is good", None),
        (LETTERS, "The answer is vitamin C.", None),
        (LETTERS, "Answer: Plan B", None),
        (LETTERS, "Hepatitis B is the most likely.", None),
        (LETTERS, "It is written in C.", None),
        (LETTERS, "C is a programming language", None),
        (LETTERS, "The answer is C++", None),
        (LETTERS, "Answer: B-cells", None),
        (LETTERS, "It boils at 100 °C.", None),
        (LETTERS, "We need P(B).", None),
        (LETTERS, "Take Route B.", None),
        (LETTERS, "Malcolm B. Smith wrote it.", None),
        (LETTERS, "A, though B works too", None),
        (LETTERS, "A. Alternatively B.", None),
        (LETTERS, "The answer is B, as vitamin C prevents scurvy.", "(B)"),
        (LETTERS, "B. Vitamin C", "(B)"),
        (LETTERS, "I would go with B.", "(B)"),
        (LETTERS, "It's probably **B**", "(B)"),
        (LETTERS, "Option B fits best", "(B)"),
        (LETTERS, "I choose Option B", "(B)"),
        (LETTERS, "The answer is B given the facts", "(B)"),
        (LETTERS, "B is the correct one", "(B)"),
        (LETTERS, "B because it floats", "(B)"),
        (LETTERS, "The Correct Answer Is B", "(B)"),
        (LETTERS, "答案是 B", "(B)"),
        (LETTERS, "Die Antwort ist B.", "(B)"),
    ],
)
def test_reading_a_class_from_ordinary_phrasing(classes, answer, named):
    check = EVALUATORS.parse(LABEL | {"classes": classes})
    grades = {c: check.grade(Case("k", expected=c), Trace(output=answer)) for c in classes}
    assert [c for c in classes if grades[c].status == "pass"] == ([named] if named else [])


def test_a_class_that_collapses_withholds_a_ship_that_the_mean_would_give(project):
    ran = project.run(FRAUD, recorded("old", "new"), [LABEL], gate={"metrics": ["accuracy"]})
    assert (ran.code, ran.comparison["difference"]) == (6, 0.06)
    assert ran.json["withheld"][0]["condition"] == "collapsed_slice"
    assert "the class is fraud, new goes from 100% to 0%" in ran.json["withheld"][0]["reason"]
    metrics = ran.run["metrics"]
    assert (metrics["accuracy"], metrics["label.recall.fraud"]) == (0.97, 0)
    assert metrics["macro_f1"] == pytest.approx((0 + 1 + 160 / 166) / 3)
    assert metrics["label.precision.other"] == pytest.approx(80 / 86)
    assert metrics["label.precision.fraud"] is None


@pytest.mark.slow
def test_stopping_early_does_not_skip_a_rare_class(project):
    cases = rows({("fraud", "fraud", "other"): 6, ("other", "?", "other"): 300}
                 | {("other", "other", "other"): 300})  # fmt: skip
    ran = project.run(cases, recorded("old", "new"), [LABEL], args=["--early-stop"])
    assert [each["condition"] for each in ran.json["withheld"]] == ["collapsed_slice"]


def test_a_gate_on_accuracy_may_stop_early(project):
    cases = rows({("a", "a", "b"): 100, ("b", "b", "b"): 100})
    gate, args = {"metrics": ["accuracy"]}, ["--early-stop"]
    ran = project.run(cases, recorded("old", "new"), [LABEL], gate=gate, args=args)
    assert ran.code == 5
    assert ran.comparison["stopped_after"] < 100


def test_a_gate_on_macro_f1_reads_every_case(project):
    gate, args = {"metrics": ["macro_f1"]}, ["--early-stop"]
    ran = project.run(FRAUD, recorded("old", "new"), [LABEL], gate=gate, args=args)
    old, new = (run["metrics"]["macro_f1"] for run in ran.json["runs"])
    assert (ran.code, ran.comparison["pairs"]) == (5, 200)
    assert ran.comparison["difference"] == pytest.approx(new - old)


def test_doubt_about_macro_f1_names_the_thin_class(project):
    cases = rows({("rare", "rare", "rare"): 4, ("usual", "usual", "usual"): 196})
    check, gate = LABEL | {"name": "topic"}, {"metrics": ["topic.macro_f1"]}
    ran = project.run(cases, recorded("old", "new"), [check], gate=gate)
    assert ran.code == 6
    assert "add cases of: rare (4)" in ran.comparison["next_step"]


def test_macro_f1_does_not_ship_on_a_class_that_has_no_case(project):
    cases = rows({("a", "a", "a"): 100, ("b", "b", "b"): 100})
    check, gate = LABEL | {"classes": ["a", "b", "rare"]}, {"metrics": ["accuracy", "macro_f1"]}
    ran = project.run(cases, recorded("old", "new"), [check], gate=gate)
    (withheld,) = ran.json["withheld"]
    assert (ran.code, withheld["condition"]) == (6, "untested_class")
    assert "no case to compare: rare " in withheld["reason"]
    assert [c["verdict"] for c in ran.json["comparisons"]] == ["ship", "need_more_data"]
    gate["accept"] = ["untested_class"]
    assert project.run(cases, recorded("old", "new"), [check], gate=gate).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(("lost", "code"), [(0, 0), (30, 6)])
def test_missing_answers_count_against_macro_f1(project, lost, code):
    cases = rows({("a", "a", "a"): 100, ("b", "b", "b"): 100, ("b", "b", None): lost})
    ran = project.run(cases, recorded("old", "new"), [LABEL], gate={"metrics": ["macro_f1"]})
    assert (ran.code, ran.comparison["unknown"]) == (code, lost)


@pytest.mark.slow
def test_copies_of_a_case_add_no_certainty_to_macro_f1(project):
    cases = rows({("a", "a", "a"): 100, ("b", "b", "b"): 100})
    cases = [c | {"input": c["row_key"] if c["expected"] == "a" else "same"} for c in cases]
    ran = project.run(cases, recorded("old", "new"), [LABEL], gate={"metrics": ["macro_f1"]})
    assert (ran.code, ran.comparison["units"]) == (6, 101)


def test_part_of_a_suite_knows_all_its_classes(project):
    cases = rows({("a1", "a1 or b2", ""): 1, ("b2", "b2", ""): 1})
    ran = project.run(cases, recorded("old"), [LABEL], args=["--case", "k0000"])
    assert ran.counts == (0, 1, 0)


def test_a_reference_outside_the_classes_is_refused(project):
    ran = project.run(FRAUD, recorded("old"), [LABEL | {"classes": ["refund", "frauds", "other"]}])
    assert ran.code == 2
    assert '"fraud" is none of the classes. Did you mean "frauds"?' in ran.err
