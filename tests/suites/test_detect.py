import pytest

from seatrial.suites.detect import is_suite_file


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"name: a\ncases: a.csv\ntargets: {}", True),
        (b"\xef\xbb\xbfcases: a.csv\r\ntargets: {}\r\n", True),
        ("cases: a.csv\ntargets: {}".encode("utf-16"), True),
        (b'{"cases": [], "targets": {}}', True),
        (b"cases: a.csv\ntargets:\n  a: {prompt: {{ input }}", True),
        (b"cases: a.csv\ntarget: {}", True),
        (b"name: a\ncases: [{name: b, fixture: {candidate: c}}]", True),
        (b"schema_version: 1\nkind: suites\nspec: {cases: []}", True),
        (b"schema_version: 1\nkind: datasets\nspec: {name: cases}", False),
        (b"targets: [web, worker]", False),
        (b"jobs:\n  cases: 1\n  targets: 2", False),
        (b"- cases\n- targets", False),
        (b"", False),
    ],
)
def test_suites_are_told_from_other_yaml(project, content, expected):
    assert is_suite_file(project.write("a.yaml", content)) is expected
