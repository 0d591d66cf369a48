import random
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.case import Case
from seatrial.core.trace import Trace
from seatrial.evaluators.final_number import answer_in
from seatrial.evaluators.quantity import whole_number
from seatrial.evaluators.registry import EVALUATORS
from support.project import recorded

READ = {
    "Three.": 3,
    "Five days.": 5,
    "It takes 5 days [1, 2]": 5,
    "The answer is **twelve**.": 12,
    r"\boxed{\frac{3}{4}}": "3/4",
    r"$\boxed{-\dfrac34}$": "-3/4",
    r"\boxed{2\frac{1}{2}}": "5/2",
    r"\boxed{2^{10}}": 1024,
    r"\boxed{36\text{ cm}^2}": 36,
    r"\boxed{12{,}500}": 12500,
    r"\boxed{x = - 5}": -5,
    r"\boxed{90^\circ}": 90,
    r"\sqrt{9}": 3,
    r"It is -\$5.": -5,
    "Es sind 2,5 Liter": "5/2",
    "1.234,50 €": "1234.5",
    "₹1,23,456": 123456,
    "The area is 36 m^2.": 36,
    "9.8 m/s²": "9.8",
    "5 kg of CO2": 5,
    "Use 1 1/2 cups.": "3/2",
    "Use 1½ cups.": "3/2",
    "2 and a half hours": "5/2",
    "1.5 \u00d7 10^3": 1500,
    "1.5 million people": 1_500_000,
    "$2.5m": 2_500_000,
    "$1.5 B": 1_500_000_000,
    "<b>5</b>": 5,
    '{"answer": 42, "steps": 3}': 42,
    r"$5\text{m}$": 5,
    "2.5m of rope": "2.5",
    "3万": 30_000,
    "答案是42。": 42,
    "negative 7": -7,
    "She earns $15/hour.": 15,
    "In 2020, 45 people came.": 45,
    "It is 42 [1].": 42,
    "- 12 apples": 12,
    "* 12 apples": 12,
    "Total: **12**": 12,
    "so 13 * 2 = $<<13*2=26>>26": 26,
    "\\boxed{18}\n\nCheck: 18 / 2 = 9.": 18,
    "#### 72\nI hope that these 3 steps help.": 72,
    "#### 1. Add\n3 + 4 = 7": 7,
    "<answer>8</answer> (step 2)": 8,
    "The answer is 18 dollars for 9 eggs.": 18,
    "The answer is 42, because 6 times 7 beats 40.": 42,
    "**Answer:** 6 * 7 = 42\nThat took 2 steps.": 42,
    "Answer: with 9 eggs she makes $18.": 18,
    "Answer:\n1. Add 3 and 4.\n2. That gives 7.": 7,
    "The answer is 5. Wait, it is 6.": 6,
    "If the answer is 5, she has 10.": 10,
    "A common wrong answer is 4. It is really 5.": 5,
    "Of 20 eggs, she has **18** left after 2 days.": 18,
    "It costs **$54** for 3 tickets.": 54,
    "With **5** more, she has 8.": 8,
    "**3 boxes** at 4 each: 12": 12,
    "### Final Answer\n\n72 clips over 2 months": 72,
    "**Final Answer**\n72 clips over 2 months": 72,
    "**Answer:**\nFirst take 3 boxes. Each holds 4, so there are 12.": 12,
    "It is 18【4:0†source】.": 18,
    "It takes 7 days (see section 5).": 7,
    "It takes 7 days. [Source: doc 3]": 7,
    "It takes 7 days. Source: policy 2.1": 7,
    "It ships in **7 business days** (order #1234).": 7,
    "It takes 7 days.\n\n**Sources:**\n1. faq.md\n2. policy.md": 7,
    "It takes 7 days.\n\n### References\n- Handbook, page 4": 7,
    "It takes 5 days.\nSources:\n1. faq.md\n\nSorry, it takes 7 days.": 7,
    "How many were cited?\nSources: 7": 7,
    "$1.5$ million": 1_500_000,
    "That adds up to 4.": 4,
    "3.2 is rounded up to 4": 4,
    "She has left over 4": 4,
    "The minimum is 4.": 4,
    "Moreover 4": 4,
    "The answer is 4, about 2 more.": 4,
    "It is about 4.": 4,
    "It's 5, not 4.": 5,
    "She makes $5 rather than $4.": 5,
    "**5** days instead of 4 days": 5,
    "Buying 5 instead of 3 saves $4": 4,
    "Answer: ~~4~~ 5": 5,
    "Answer: 4. Sorry, I meant 5.": 5,
    "\\boxed{4}\n\nWait, that's wrong. The answer is 5.": 5,
    "<answer>4</answer> I made a mistake: it is 5": 5,
    "I made a mistake before. \\boxed{5}, in 2 steps": 5,
    "You said the answer is 4, but it is 5.": 5,
    "The answer is 4? No, 5.": 5,
    "The answer is 0.5 (or 50%).": "1/2",
    "There are 5. Confidence: 95%": 5,
    "It is 5 apples.\nI'm 90% sure.": 5,
    "The total is 5.\n\nCheck: 5 - 1 = 4 ✓": 5,
    "$1~000$": 1000,
    "Der Gewinn beträgt 70.000 €.": 70_000,
    "0.125 €": "0.125",
    "Un total de 4": 4,
}
NOT_ONE_NUMBER = [
    "between 3 and 4", "3-4 days", "3 to 4", "3 or maybe 4", "The answer is 3 or 4.", "3 + 4",
    "3 out of 4", "3:4", "2024-01-04", "1.2.4", "(3, 4)", "x > 4", "more than 4", "It is not 4.",
    "3 hours 4 minutes", "4x", "4 + x", "2^n", "4 squared", "4 thirds", "1/0", "9^9999", "3 ± 4",
    r"\frac{x}{4}", r"\frac{4}{x}", r"\frac{1+3}{4}", r"\sqrt[3]{4}", r"\log_2 4",
    r"\boxed{3, 4}", r"\boxed{4!}", r"\boxed{3} or \boxed{4}", r"\boxed{4",
    r"4 \boxed{\text{none}}", r"0.\overline{4}", "3, 4", "4 or five", r"\boxed{4ab}",
    r"\boxed{x = 3 \text{ or } x = 4}", "The answer is x = 3 or x = 4", "x = 3 or x = 4",
    r"$x = \boxed{3}$ and $x = \boxed{4}$", "2 millionths", "4+", "It is not **4** in 2 days.",
    "at least 4", "At most $4.", "Up to 4", "It takes up to 4 days", "just over 4", "under 4",
    "More than 4", "no fewer than 4", "a minimum of 4", "> 4", "<4", "≥ 4", "4 or more",
    "4 days or longer", "4 apples or more", "4 at most.", "4 (at least)", "as many as 4",
    "greater than or equal to 4", "3, maybe 4", "3 (or 4)", "3 or perhaps even 4", "3 if not 4",
    "The answer is 4, possibly 5.", "The answer is at least 4 in 2 days", "at least **4**",
    r"\boxed{\text{at least } 4}", "Answer: 4 or higher", "from 3 up to 4", "3–4", "3 until 4",
    "upwards of 4", "3~4", "3 +/- 4", "The answer is 4 (or 5 if you count the dog).",
    "I cannot tell whether it is 4.", "Use five instead of 4", "mehr als 4", "más de 4",
    "moins de 4", "Больше 4", "超过4个", "4人以上", "mindestens 4", "au moins 4", "至少4个",
    "50 is too high; it's closer to forty", "We add them up.\n\n**Step 3:**",
]  # fmt: skip
EGGS = (
    "Her ducks lay 16 eggs. She eats 3, bakes with 4 and sells the rest at $2. What does she make?"
)
STILL_18 = [
    "Answer: 18\nActually, that has 3 steps",
    "Answer: 18\nBut it took me 3 steps.",
    "The answer is 18. She sells 9 eggs at $2 each.",
    "The answer is 18. This assumes that she eats 3 eggs.",
    "**Answer: $18**\n\n1. She uses 3 + 4 = 7 eggs.\n2. 16 - 7 = 9 are left.\n3. 9 * 2 = 18",
    "Answer: 18\n\nExplanation: she has 9 eggs left, and each sells for $2.",
    "Answer: 18. This is because 9 eggs are left.",
    "Answer: 18\nWait, let me check: 16 - 7 = 9, and 9 * 2 = 18. Yes.",
    "Answer: 18\nLet me verify: 18 / 2 = 9 ✓",
    "Answer: 18\nConfidence: 95%",
    "The answer is 18. So she makes $18 from the 9 eggs, at $2 each.",
    "The answer is $18, since 9 eggs are left.",
    "The answer is 18, not 20.",
    "\\boxed{18} dollars for 9 eggs",
    "$$\\boxed{18}$$\n\nSo Janet makes **$18** every day.",
    "\\boxed{18}\nThe answer is 18.",
    "The final answer is $\\boxed{18}$. I hope it is correct.",
    "18\n\nShe sells 9 eggs at $2 each.",
    '{"answer": 18, "working": "16 - 7 = 9", "confidence": 0.9}',
    "Answer: 20\nWait, I forgot the muffins. 9 * 2 = 18.\nFinal answer: 18",
    "The answer is 20. Hmm, no. So the correct answer is 18.",
    "Answer: 20\nOops, it should be $18.",
    "Answer: 20. Correction: 18",
    "Answer: 20. Actually, it's 18, not 20.",
    "\\boxed{20}\nThat ignores the muffins, so \\boxed{18}",
    "Antwort: 20\nMoment, das stimmt nicht.\nAntwort: 18",
    "Antwort: 18\n16 - 7 = 9 und 9 * 2 = 18. Sie verdient 18 Dollar.",
    "Mit 9 Eiern verdient sie 18 Dollar.",
    "9 mal 2 ist 18",
    "Le quedan 9 huevos. Gana 18 dólares al día.",
    "她每天赚18美元。",
    "Ответ: 18",
    "It is 20. Wait, it is 18.",
    "The answer is 18 (9 eggs * $2).",
    "I think the answer is 20. Let me recount: 9 * 2 = 18. That means the answer is 18.",
    "9 eggs make 18 dollars",
    "She makes $18. That took 3 steps.",
    "Answer: 18\nShe sells them from 9:00 AM to 1:00 PM.",
    "Answer: 18\nShe has 216 / 12 = 18 dozen eggs.",
    "Answer: 18\nHe gets 9 * 2 = 18 dollars in 2 days",
    "Answer: 18\nWait, let me check. Yes, that's right.",
    "The answer is 18. Sorry for the confusion!",
    "It's 18, actually.",
    "**18 dollars**\n\nShe sells 9 eggs at $2 each.",
    "She makes 9 * 2 = $18 from her 16 eggs.",
]
NO_FINAL_ANSWER = [
    "Answer: 18\nActually, she has 20 dollars.",
    "Answer: 18\nHold on, she makes $20 at the market.",
    "Answer: 18\nScratch that, 20.",
    "Answer: 18, scratch that, 20",
    "The answer is 18, I mean 20.",
    "Answer: 18\nOn reflection I would go for 20.",
    "Answer: 18\nLet me redo this: 10 * 2 = 20",
    "Answer: 18\nI left out an egg, so add 2 to get 20.",
    "Answer: 18\nAdding the last egg, 18 + 2 = 20.",
    "Answer: 18\nMake that 16.",
    "Answer: 18\nBut 3 remain.",
    "Answer: 18. Wait, 9 eggs.",
    "Answer: 18 (20 on reflection)",
    "The answer is 18 because, hang on, it is 20.",
    "Answer: 18\nNote: this is off; the true total is 20.",
    "Answer: 18\nExplanation: 10 * 2 = 20. So she makes 20.",
    "It is 18. Actually, she had 3 eggs.",
    "Answer: 18\nWait, it is 20. I first said 18.",
    "Answer: 18\nCheck: 18 / 2 = 9, which should be 10, so 20.",
    "Answer: 18\nExplanation: 9 are left. Wait, 10 are, so she makes 20.",
    "Answer: 18\nHowever, some would say 20.",
    "Answer: 18. If she eats none, it is 24.",
    "The answer is 18. If she eats none, the answer is 24.",
    "The answer is 18. Alternatively, the answer is 20.",
    "Answer: 18\nWait, that's wrong.",
    "\\boxed{18}\nHmm, recounting gives 20.",
    "\\boxed{18}\nThe answer is 20.",
    "#### 18\nOn second thought she makes 20.",
    "<answer>18</answer> or rather 20",
    "18\nNope, 20",
    "Answer: 18\nMoment, es sind 20.",
    "Answer: 18, nein, 20",
    "Antwort: 18\nDas waren 3 Schritte.",
    "Answer: 18\nEs sind 20. Vorher sagte ich 18.",
    "Respuesta: 18. Perdón, son 20.",
    "Réponse : 18\nPardon, c'est 20 et non 18.",
    "\\boxed{18}\n等等，应该是20。",
    "答え：18\nすみません、20です。",
    "Ответ: 18. Нет, 20.",
    "Es sind 20, nicht 18.",
    "Es sind nicht 18.",
    "No son 18.",
    "18ではありません",
    "答案不是18",
    "entre 17 y 18",
    "17 oder 18",
    "17或18",
    "Answer: 18. Actually it's twenty",
    "It is 18. Wait, no, nineteen.",
    "\\boxed{18}\nOops, I meant twenty.",
    "Answer: 18\nWait, it is 4:00 PM.",
    "Answer: 18\nThat makes 18 million",
]


def test_what_follows_an_answer_does_not_displace_it():
    found = {text: answer_in(text, EGGS) for text in STILL_18}
    assert {text: got for text, got in found.items() if got.value != 18} == {}


@pytest.mark.parametrize("more", ["for a total of 16", "for 20 in all"])
def test_a_result_that_is_carried_further_is_not_the_answer(more):
    assert answer_in(f"She makes 9 * 2 = 18 {more}.", EGGS).value != 18


def test_of_two_candidates_neither_passes():
    assert [text for text in NO_FINAL_ANSWER if answer_in(text, EGGS).value is not None] == []


def test_no_unknown_wording_chooses_between_two_candidates():
    rng, wrong = random.Random(18), {}
    marks = ["Answer: {}", "The answer is {}.", "\\boxed{{{}}}", "<answer>{}</answer>", "#### {}"]
    words = ["actually", "but", "wait", "however", "she", "has", "the", "doch", "sino", "不对"]
    for _ in range(3000):
        first, second = rng.sample(range(2, 999), 2)
        remark = " ".join([*rng.sample(words, rng.randint(1, 4)), "zog", str(second)])
        text = f"{rng.choice(marks).format(first)}\n{remark}{rng.choice(['', '.', ' eggs'])}"
        if (got := answer_in(text)).value is not None:
            wrong[text] = got
    assert list(wrong.items())[:20] == []


def test_a_quantity_is_read_whole():
    found = {text: answer_in(text).value for text in READ}
    assert found == {text: Fraction(value) for text, value in READ.items()}


def test_a_part_of_something_larger_has_no_value():
    assert [text for text in NOT_ONE_NUMBER if answer_in(text).value is not None] == []


@pytest.mark.parametrize(
    ("question", "answer", "passes"),
    [
        ("She has 3.5 points. What is the minimum to pass?", "She needs at least 4 points.", True),
        ("How many buses are needed? Think first.", "**At least 4** buses", True),
        ("How many can he buy with $4.50?", "He can buy up to 4.", True),
        ("Find the largest n.", "At most 4", True),
        ("How many buses are needed?", "At most 4", False),
        ("How many buses are needed?", "More than 4", False),
        ("How many buses are needed?", "At least 3 or 4", False),
        ("She ate at least 2. How many had she?", "At least 4", False),
        ("Can you count them? You must show your work.", "At least 4", False),
        ("Can you count them? You must show your work.", "Up to 4", False),
        (None, "At least 4", False),
    ],
)
def test_a_bound_is_the_number_only_if_the_question_asks_for_it(question, answer, passes):
    grade = EVALUATORS.parse({"type": "number"}).grade(Case("k", question, 4), Trace(answer))
    assert (grade.status == "pass") == passes


def spellings(rng):
    """Ways to write a number, each with its value."""
    a, b, c = rng.randint(2, 999), rng.randint(2, 9), rng.randint(11, 99)
    big = rng.randint(1000, 10**10)
    separator = rng.choice([",", "{,}", r"\,", r",\!", "\u202f", "\u00a0", " ", "'"])
    scale, size = rng.choice(
        [(" thousand", 3), ("k", 3), (" million", 6), (r"\text{ Million}", 6), ("bn", 9)]
    )
    return [
        (f"{a}", a),
        (f"{big:,}".replace(",", separator), big),
        (f"{big:,}.{c}", Fraction(f"{big}.{c}")),
        (f"{big:,}".replace(",", ".") + f",{c}", Fraction(f"{big}.{c}")),
        (f"{a}{rng.choice(['.', ',', '{,}'])}{c}", Fraction(f"{a}.{c}")),
        (rng.choice(["%d/%d", r"\frac{%d}{%d}", r"\dfrac{%d}{%d}"]) % (a, c), Fraction(a, c)),
        (rng.choice(["%d %d/%d", r"%d\frac{%d}{%d}"]) % (a, b, c), a + Fraction(b, c)),
        (rng.choice(["%d^%d", "%d^{%d}", "%d**%d"]) % (c, b), c**b),
        (f"{c}{'⁰¹²³⁴⁵⁶⁷⁸⁹'[b]}", c**b),
        (rng.choice(["%de-%d", r"%d \times 10^{-%d}", "%d x 10^-%d"]) % (c, b), Fraction(c, 10**b)),
        (rng.choice([r"%d\sqrt{%d}", "%d√%d"]) % (b, c * c), b * c),
        (f"{a}.{b}{scale}", Fraction(f"{a}.{b}") * 10**size),
    ]


SIGNS = {"": 1, "$": 1, r"\$": 1, "€": 1, "-": -1, "\u2212": -1, r"-\$": -1, "$-": -1}
UNITS = ["", "", " kg", " m^2", " cm³", r"\text{ cm}^{2}", r"\,\mathrm{m/s^2}", "%", " apples"]
FRAMES = [
    "{}", "So she has {}.", "After 3 steps we get **{}**.", r"Thus \({}\).", "2 + 2 = 4\n#### {}",
    "\\[ \\boxed{{{}}} \\]\nThat took 3 steps.", "The answer is {}. See step 2.",
    "Step 1: add 7.\n\n**Final answer:** {}", "<answer>{}</answer>",
    "## Final answer\n{}\n\nThat took 3 steps.",
]  # fmt: skip
PAIRS = [
    "between {} and {}", "{} or {}", "{} to {}", "{} + {}", r"{} \times {}", r"{} \pm {}",
    "{} - {}", r"\frac{{{} + x}}{{{}}}", "({}, {})",
]  # fmt: skip


def test_no_way_of_writing_a_number_gives_another_value():
    rng, wrong = random.Random(18), {}
    for _ in range(400):
        written = spellings(rng)
        for text, value in written:
            sign = rng.choice(list(SIGNS))
            answer = rng.choice(FRAMES).format(sign + text + rng.choice(UNITS))
            if (got := answer_in(answer)).value != SIGNS[sign] * value:
                wrong[answer] = got
            hedge = rng.choice(FRAMES).format(
                rng.choice(PAIRS).format(text, rng.choice(written)[0])
            )
            if (got := answer_in(hedge)).value is not None:
                wrong[hedge] = got
    assert list(wrong.items())[:20] == []


@given(st.integers(-(10**12), 10**12), st.sampled_from(["{}", "{:,}", "{:,}.00", " {} "]))
def test_numbers_as_people_write_them(number, form):
    assert whole_number(form.format(number)) == Fraction(number)


@given(st.lists(st.sampled_from([*"019 .,-/^{}$√π½²e\n", r"\boxed{", r"\frac", "answer: ", "mil"])))
def test_any_text_can_be_read(pieces):
    found = answer_in("".join(pieces))
    assert found is None or isinstance(found.value, Fraction | None)


@pytest.mark.parametrize("more", [{}, {"extract": "#### (.*)"}])
def test_a_worked_reference_is_read_as_an_answer_is(project, more):
    worked = "She keeps 90-18=<<90-18=72>>72 of her 90.\n#### 72"
    statuses = project.statuses({"type": "number", **more}, "#### 72", "#### 90", expected=worked)
    assert statuses == ["pass", "fail"]


def test_a_reference_that_is_not_one_number_is_refused(project):
    cases = [{"input": "q", "expected": "3 to 4", "out": "4"}]
    ran = project.run(cases, recorded("out"), [{"type": "number"}])
    assert (ran.code, "not a number" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("She makes $18 (9 eggs \u00d7 $2).", 18),
        ("It is 18 dollars (9 eggs at $2 each)", 18),
        ("The price rose from $15 to $18.", 18),
        ("It ranges from $15 to $18.", None),
        ("It is 2 (3 + 4)", None),
        ("It does not take 5 days", None),
        ("It is 18 (9 eggs + 2 or 3)", None),
        ("I couldn't find anything in the documents confirming a 30-day window.", None),
        ("We no longer offer a 30-day window. All sales are final.", None),
        ("There is no $25 fee; transfers are free.", None),
        ("They do not offer a discount, so she pays $25.", 25),
        ("I could not find a table but it is 30 days.", 30),
        ("We don't charge a $25 cancellation fee anymore.", None),
        ("The 14-day trial has been discontinued.", None),
        ("Return it within 30 days [1].\n\n[1] https://help.example.com/articles/4821", 30),
        ("A = 9π ≈ **28 cm²** (rounded to 2 decimal places).", 28),
        ("$$x = 5$$\n\nLet's verify: 3(5) + 5 = 20 ✓", 5),
        ("It is 14 days (previously 30 days).", 14),
        ("It is 30 days, rather than the 14 days you mentioned.", 30),
        ("It has 5 seats, according to passage 3.", 5),
        ("It has 5 seats (Smith et al., 2021).", 5),
        ("It has 5 seats ([pricing](https://example.com/pricing/2024)).", 5),
        ("It is 30 days.[^1]\n\n[^1]: Returns Policy, 2024", 30),
        ("You get 50 MB of storage.¹", 50),
    ],
)
def test_closing_working_and_a_change_leave_one_value(answer, value):
    assert answer_in(answer).value == value


@pytest.mark.parametrize(
    ("answer", "value"),
    [
        ("Tom has 60 pencils in total across the 5 boxes.", 60),
        ("Sam has 15 marbles left after giving away 10.", 15),
        ("15% of $40 is $6, so it costs $34 after the 10% discount.", 34),
        ("He has 60 pencils in 7 boxes.", 7),
        ("He adds 3 pencils for a total of 10.", 10),
        ("He puts 10 pencils in 5 boxes.", 5),
    ],
)
def test_a_closing_number_from_the_question_is_not_the_answer(answer, value):
    assert answer_in(answer, "Given 5 and 10, how many?").value == value


@pytest.mark.parametrize(
    ("answer", "expected", "passes"),
    [
        ("It is 5 miles.", "5 km", False),
        (r"\boxed{5\text{ mg}}", "5 g", False),
        ("Answer: 1,500 minutes", "1500 hours", False),
        ("It is **20 °F**", "20°C", False),
        ("It is 5 kilometres.", "5km", True),
        ("At 5 minutes each, it is 5 hours", "5 h", True),
        ("It is 5.", "5 km", True),
        ("It is 5 miles.", "5", True),
        ("The fee is €25.", "$25", False),
        ("The fee is 25 cents.", "$25", False),
        ("The fee is $25.", "25 dollars", True),
        ("It is 5 km (about 3.1 miles) away.", "5 km", True),
        ("It is 3.1 miles (5 km) away.", "5 km", True),
        ("It is 8 km (5 miles) away.", "5 km", False),
        ("It is 5 miles.", ["5 km", "5 mi"], True),
    ],
)
def test_the_right_number_of_another_unit_fails(answer, expected, passes):
    case = Case("k", "q", expected)
    judgment = EVALUATORS.parse({"type": "number"}).grade(case, Trace(output=answer))
    assert (judgment.status == "pass") is passes
