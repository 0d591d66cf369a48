from hypothesis import given
from hypothesis import strategies as st

from seatrial.retrieval.chunks import chunks


@given(
    st.lists(
        st.sampled_from(["", " ", ". ", "\n", "\n\n", "\n# ", "。"]), min_size=1, max_size=600
    ),
    st.integers(50, 200),
    st.floats(0, 0.5),
)
def test_passages_fit_and_lose_nothing(gaps, size, share):
    letters = [chr(0x4E00 + n) for n in range(len(gaps))]
    text = "".join(map(str.__add__, letters, gaps))
    pieces = list(chunks(text, size, int(size * share)))
    assert all(0 < len(piece) <= size and piece in text for piece in pieces)
    assert set(letters) <= set("".join(pieces))


def test_passages_end_where_sentences_do():
    pieces = list(chunks("A sentence of some length here. " * 40, 300, 45))
    assert all(piece.startswith("A sentence") and piece.endswith("here.") for piece in pieces)
    assert min(map(len, pieces)) > 150
