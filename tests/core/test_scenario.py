from hypothesis import given
from hypothesis import strategies as st

from seatrial.core.scenario import changed_paths
from seatrial.core.spec.json_paths import at, valid_path


@given(
    *[st.dictionaries(st.text("a.[]$@", max_size=3), st.lists(st.integers(0, 1), max_size=2))] * 2
)
def test_each_changed_path_leads_to_a_change(before, after):
    paths = changed_paths(before, after)
    assert bool(paths) == (before != after)
    assert all(at(before, valid_path(path)) != at(after, path) for path in paths)
