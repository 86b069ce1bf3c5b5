import html
import json
from urllib.parse import quote, urlencode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mayirun.masking import MASK, Masker

SECRET = 'p@ss wörd/"7"<&\\\''


@pytest.mark.parametrize(
    "spell",
    [str, quote, lambda s: urlencode({"k": s}), json.dumps, repr, html.escape, lambda s: str(s.encode())],
)
def test_usual_spellings_are_masked(spell):
    masked = Masker([SECRET]).mask(spell(SECRET))
    assert MASK in masked and "ss" not in masked


def test_a_value_that_is_too_short_is_left():
    assert Masker(["", "  ", "yes"]).mask("yes, yes") == "yes, yes"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("ab\n", min_size=4, max_size=6), max_size=3), st.lists(st.text("ab\n", max_size=7)))
def test_a_stream_is_masked_the_same_wherever_it_is_cut(secrets, pieces):
    masker, shown, held = Masker(secrets), "", ""
    for piece in pieces:
        ready, held = masker.split(held + piece)
        shown += ready
    assert shown + masker.mask(held) == masker.mask("".join(pieces))
