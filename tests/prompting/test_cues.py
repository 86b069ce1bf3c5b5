"""What goes with a request and its result for a model without tool support."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mayirun.attached_files import Column, Table
from mayirun.prompting import cues
from tests.support.model import fence

ROWS = tuple((name, "Sales") for name in ("Bo Lee", "Ada Lee", "Cy Ray", "Di Fox"))
STAFF = Table("staff", 4, (Column("Name", "text"), Column("Team", "text")), ROWS)
CSV = b"day,shop,takings\n2025-01-13,Lyon,1200.5\n2025-02-14,Bern,3.25\n"
LONG_CSV = CSV + b"2025-03-15,Graz,7.5\n" * 300


def cue(text, *tables, style="fence"):
    return cues.around(text, style, cues.Context(tables, hash(tables))).removeprefix(text)


@pytest.mark.parametrize(
    "text", ["what's 812 * 44", "Wie viel ist 17 mal 89?", "17と89の積は?", "1999 * 2001", "Is 7919 prime?"]
)
def test_a_request_with_digits_is_cued_in_any_language_unless_the_model_has_tools(text):
    assert "```python" in cue(text)
    assert "<execute-tool" in cue(text, style="tag")
    assert cue(text, style="native") == ""
    assert "call code_interpreter" in cue(text, STAFF, style="native")


@pytest.mark.parametrize("text", ["Hello!", "¿Quién ganó en 2018?", "Give me 3 ideas", "2 + 2 " * 600])
def test_small_talk_and_documents_go_as_they_are(text):
    assert cue(text) == ""


@pytest.mark.parametrize("text", ["Who follows ada lee?", "Wer kommt nach ADA LEE?"])
@pytest.mark.parametrize("style", ["fence", "native"])
def test_a_named_row_is_given_with_its_neighbours(text, style):
    assert cue(text, STAFF, style=style).strip().split("\n")[:-1] == [
        "Row 1 of `df`: Name: Ada Lee; Team: Sales",
        "The row before it: Name: Bo Lee; Team: Sales",
        "The row after it: Name: Cy Ray; Team: Sales",
    ]


def test_a_message_that_names_nothing_in_the_table_comes_after_its_cue():
    assert cue("Thanks!", STAFF).endswith("chat normally, without code.\n\nMy message: Thanks!")
    assert "chat normally" not in cue("Which team is largest?", STAFF)


@pytest.mark.parametrize(("name", "text"), [("北京", "北京的销售额是多少"), ("दिल्ली", "दिल्ली में कितना?")])
def test_a_row_is_found_in_other_scripts(name, text):
    assert f"City: {name}" in cue(text, Table("t", 1, (Column("City", "text"),), ((name,),)))


def test_no_rows_are_given_for_a_group_or_from_part_of_a_table():
    assert "Row" not in cue("How many are in Sales?", STAFF)
    assert "Row" not in cue("Who follows Ada Lee?", replace(STAFF, rows=900))


def test_the_model_is_not_told_to_read_a_table_that_was_left_out(chat, model):
    model.forever = "Noted."
    chat.attach("tills.csv", CSV)
    chat.send("Which shop?")
    assert "answer from the table" in model.told
    while "left out" not in str(model.requests[-1]["messages"]):
        chat.send("So, shop? " * 280)
    assert "answer from the table" not in model.told
    assert "uses `df`" in model.told


def test_a_small_table_is_given_whole_and_a_long_one_by_its_first_rows(chat, model):
    model.forever = "Noted."
    chat.attach("tills.csv", CSV)
    chat.send()
    assert "1 | 2025-02-14 | Bern | 3.25" in model.told
    chat.attach("more.csv", LONG_CSV)
    chat.send()
    assert "'Lyon', 'Bern', 'Graz'" in model.told
    assert "7.5" not in model.told


def test_the_only_table_is_called_df_until_code_takes_that_name(chat, model):
    chat.attach("tills.csv", LONG_CSV)
    model.say(fence("df = df.head(1)"), "Done.", "Noted.")
    chat.send()
    assert "uses `df`" in model.told
    chat.approve()
    chat.send()
    assert "uses `tills`" in model.told


def test_a_result_is_followed_by_the_question(chat, model):
    model.say(fence("print(6 * 7)"), "So much.")
    chat.send("What do I owe?")
    chat.approve()
    assert model.told.startswith('Output:\n42\n\nI asked: "What do I owe?"')


def test_a_later_file_does_not_change_an_earlier_cue(chat, model):
    model.forever = "Noted."
    chat.attach("tills.csv", CSV)
    chat.send("Takings in Lyon?")
    chat.attach("more.csv", CSV)
    chat.send("Takings in Bern?")
    first, second = (request["messages"] for request in model.requests)
    assert second[: len(first)] == first
    assert "Row 0 of `df`" in first[-1]["content"]


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("print(1 +* 2)", "line 1, `print(1 +* 2)`, is not valid Python"),
        ("df = pd.DataFrame({'shop': ['A'], 'takings': [1]})\nprint(df)", "Use `tills`"),
    ],
)
def test_plainly_faulty_code_goes_back_once_and_stays_in_view(chat, model, code, hint):
    chat.attach("tills.csv", CSV)
    model.forever = fence(code)
    assert chat.send().state == "awaiting"
    assert [(call.state, call.code, call.policy) for call in chat.calls] == [
        ("skipped", code, ""),
        ("waiting", code, ""),
    ]
    assert hint in model.told


@pytest.mark.parametrize(
    "code", ["!ls\nawait f()", "x = '\\d'", "tills.loc[9] = {'shop': ['A'], 'takings': [1]}"]
)
def test_other_code_is_offered_at_once(chat, model, code):
    chat.attach("tills.csv", CSV)
    model.say(fence(code))
    chat.send()
    assert [call.state for call in chat.calls] == ["waiting"]


def test_a_hint_asks_for_other_code_rather_than_an_answer(chat, model):
    chat.attach("tills.csv", CSV)
    model.say(fence("print(len(tills[tills['shop'] == 'lyon']))"), "Oh.")
    chat.send()
    chat.approve()
    assert "It is spelled 'Lyon'" in model.told
    assert model.told.endswith("send it again.")


PIECES = st.sampled_from(["lee", "Sales", "Fox", "2024", "js", "{0}", "?"]) | st.text(max_size=4)


@settings(deadline=None, max_examples=300, database=None)
@given(st.lists(PIECES, max_size=12).map(" ".join), st.integers(0, 4))
def test_any_message_reaches_the_model_whole(text, count):
    context = cues.Context([replace(STAFF, rows=count, sample=ROWS[:count])], count)
    assert text in cues.around(text, "fence", context)


def test_a_tiny_model_is_always_asked_for_code():
    context = cues.Context((STAFF,), 1)
    told = {
        is_tiny: cues.around("Who follows Ada Lee?", "fence", context, is_tiny) for is_tiny in (False, True)
    }
    assert "Bo Lee" in told[False] and "Bo Lee" not in told[True] and "Write short Python" in told[True]
