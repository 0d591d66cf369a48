import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.errors import BadInput
from seatrial.core.spec.base import as_plain, as_typed
from seatrial.core.spec.yaml import YamlFile, to_yaml

words = st.text(st.characters(max_codepoint=0xD7FF), max_size=8)
data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(-1e15, 1e15, width=64).map(lambda x: round(x, 3))
    | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
)


@given(data)
def test_json_reads_as_json(value):
    assert as_plain(YamlFile(json.dumps(value), "x").data) == value


@pytest.mark.parametrize("text", ["no", "on", "007", "1.10", "2026-01-02", "1:30", "1_000", "1e3"])
def test_values_keep_their_spelling(text):
    assert as_typed(YamlFile(f"value: {text}", "x").data["value"]) == text


@given(data)
def test_what_is_written_as_yaml_reads_back(value):
    assert as_plain(YamlFile(to_yaml([value]), "x").data) == [value]


def test_json_with_surrogate_pairs():
    assert YamlFile(json.dumps({"a": '😀 "\u2028\\'}), "x").data == {"a": '😀 "\u2028\\'}


def test_merge_keys():
    assert YamlFile("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "x").data["b"] == {"x": 1, "y": 3}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: 1\na: 2", 'line 2: the key "a" is given twice'),
        ("a: [1\nb: 2", "line 2"),
        ("prompt: {{ input }}", "in quotes"),
        ("a: &a [*a]", "refer to themselves"),
        ("[" * 100_000, "nesting depth"),
    ],
    ids=range(5),
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(BadInput, match=cause):
        YamlFile(text, "x")
