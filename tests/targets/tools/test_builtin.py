from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from seatrial.targets.tools.builtin import calculator
from support.agents import use


def test_builtins(project):
    expected = [
        ("calculator", {"expression": "round(2.665, 2) + 2^3 * -7 % 5"}, 6.67),
        ("calculator", {"expression": "-7 // 2"}, -4),
        ("calculator", {"expression": "1 / 0"}, {"error": "the result is undefined or too large"}),
        (
            "calculator",
            {"expression": "9**9**9"},
            {"error": "the result is undefined or too large"},
        ),
        ("calculator", {"expression": "open('f')"}, {"error": "\"open('f')\" is not arithmetic"}),
        ("json_extract", {"data": '{"a": [{"b": 0}]}', "path": "a[0].b"}, 0),
        ("json_extract", {"data": {"a": 1}, "path": "b"}, {"error": 'there is nothing at "b"'}),
        ("regex_extract", {"text": "order 12, order 34", "pattern": r"order (\d+)"}, "34"),
    ]
    tools = ["calculator", "json_extract", "regex_extract"]
    found = use(project, tools, *(row[:2] for row in expected), grade_errors=True)
    assert [result.trace.output for result in found] == [row[2] for row in expected]


@given(
    st.integers(-999, 999),
    st.sampled_from(["+", "-", "*", "/", "//", "%"]),
    st.integers(-99, 99).filter(bool),
)
def test_the_calculator_agrees_with_exact_arithmetic(cents, operator, divisor):
    exact = eval(f"a {operator} b", {"a": Fraction(cents, 100), "b": divisor})
    assert calculator(f"({cents / 100}) {operator} ({divisor})") == float(exact)


@given(st.text("0123456789.+-*/%^(), eabsminrqtoudj_x[]'", max_size=20))
def test_the_calculator_gives_a_number_or_a_reason(text):
    try:
        assert isinstance(calculator(text), int | float)
    except ValueError as error:
        assert "arithmetic" in str(error) or "undefined" in str(error)
