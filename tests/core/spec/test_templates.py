import pytest

from seatrial.core.case import Case
from seatrial.core.errors import CaseError
from seatrial.core.spec.templates import template
from seatrial.core.util.text import as_text

ORDER = {"items": ["tea"], "copy": "Hi", "buyer": {"name": "ada"}}
CASE = Case("k", "text", columns={"order": ORDER, "source": "web", "range": "A1"}, source="a.csv")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ order.items }} {{ order.copy }} {{ order.items.0 }}", '["tea"] Hi tea'),
        ("{{ case.source }} {{ case.input }} {{ range }}", "web text A1"),
        ("{{ order.keys | default('none') }} {{ order.values is defined }}", "none false"),
        ("{{ order.buyer.name.title() }} {{ case.get('x', 1) }}", "Ada 1"),
        ("{% for k, v in order.buyer.items() %}{{ loop.index }} {{ k }}{% endfor %}", "1 name"),
        ("{{ order.items() | length }} {{ 'a,b'.split(',') | last }}", "3 b"),
        ("{% for n in range(2) %}{{ n }}{% endfor %}", "01"),
    ],
)
def test_a_dotted_name_reads_the_data(source, text):
    assert template(source).text(CASE, {}) == text


@pytest.mark.parametrize(
    "name",
    ["order.values", "order['keys']", "input.title", "case.content", "namespace", "order.clear()"],
)
def test_a_name_that_the_data_lacks_is_an_error(name):
    for fill in (template(f"{{{{ {name} }}}}").value, template(f"a {{{{ {name} }}}}").text):
        with pytest.raises(CaseError, match="cannot be filled in"):
            fill(CASE, {})


def test_what_a_filter_encoded_can_be_sent_as_json():
    values = [template(f"{{{{ input | {f} }}}}").value(CASE, {}) for f in ("tojson", "urlencode")]
    assert as_text(values) == r'["\"text\"","text"]'


def test_the_name_of_a_file_is_not_sent_in_place_of_a_prompt(project):
    model = {"model": "mock", "endpoint": "http://127.0.0.1:9/v1"}
    for target, evaluator in [
        ({"type": "chat", **model, "system": "file://a.md"}, {"type": "contains"}),
        ({"type": "echo", "prompt": "file://a.md"}, {"type": "contains"}),
        ({"type": "echo"}, {"type": "judge", **model, "rubric": "file://a.md"}),
    ]:
        ran = project.run([{"input": "q", "expected": "a"}], {"t": target}, [evaluator])
        assert (ran.code, "Write {file: PATH}" in ran.err) == (2, True)
