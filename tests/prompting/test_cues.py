"""What goes with a request and its result for a model without tool support."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mayirun.messages import Column, Table
from mayirun.prompting import cues, date_ranges
from tests.support.model import fence

COLUMNS = (
    Column("Sold on", "date"),
    Column("Region", "text", values=("North", "North East", "South")),
    Column("Rep", "text", values=("Ada", "Bo")),
    Column("Qty", "integer"),
    Column("Unit price", "number"),
)
TABLE = Table("orders", 9, COLUMNS, ())
CSV = b"day,shop,takings\n2025-01-13,Lyon,1200.5\n2025-02-14,Bern,3.25\n"


def cue(text, *tables, earlier="", style="fence"):
    return cues.around(text, style, cues.Context(tables, hash(tables), earlier)).removeprefix(text)


@pytest.mark.parametrize(
    "text",
    [
        "what's 812 * 44",
        "Square root of two?",
        "Which weekday was 4 July 1976?",
        "How many r's are in 'barrier'?",
        "Spell the word parsnip backwards",
        "Wie viel ist 17 mal 89?",
        "Plot a sine wave",
        "Make a file called notes.txt",
    ],
)
def test_a_request_to_compute_is_cued_unless_the_model_has_tools(text):
    assert "```python" in cue(text)
    assert "<execute-tool" in cue(text, style="tag")
    assert cue(text, style="native") == ""
    assert "If that needs the data, call" in cue(text, TABLE, style="native")


@pytest.mark.parametrize(
    "text",
    [
        "Hello!",
        "Write a 14-line poem about the 3 kings",
        "Explain this: print(2 ** 10)",
        "How do I reverse a string in Python?",
        "What does laconic mean?",
        "Who commanded Apollo 11 in 1969?",
        "Give me 3 tips for sleeping",
        "What is the longest river?",
        "2 + 2 " * 400,
    ],
)
def test_other_requests_go_as_they_are(text):
    assert cue(text) == ""


def test_a_chart_and_a_weekday_get_their_reminders():
    assert "matplotlib" in cue("Plot how 500 grows at 2% a year for 10 years.")
    assert "matplotlib" not in cue("A plot is 30 by 12 metres. What is its area?")
    assert "%A" in cue("Which weekday was 4 July 1976?")
    assert "%A" not in cue("How many weekdays are there from 3 March 2025 to 9 May 2025?")


def test_thanks_are_not_cued_beside_a_table():
    assert cue("Thanks, that was the total I needed.", TABLE) == ""


@pytest.mark.parametrize(
    ("question", "lead"),
    [
        ("Average price in the north east?", "orders[orders['Region'] == 'North East']`"),
        ("How many items did Ada sell?", "print(rows['Qty'].sum())"),
        ("Which region brought in the most money?", "rows.groupby('Region')['value'].sum().nlargest(1)"),
        ("Who took the fewest orders?", "orders.groupby('Rep').size().nsmallest(1)"),
        ("Top three regions by average quantity", "groupby('Region')['Qty'].mean().nlargest(3)"),
        ("Which month had the second most units?", ".dt.month_name())['Qty'].sum().nlargest(2).tail(1)"),
        ("Where did we sell the most units?", "put the column that fits: 'Rep' or 'Region'"),
        (
            "How many orders did Zenith place in May?",
            "One condition on the rows is `orders['Sold on'].dt.month == 5`",
        ),
        ("Median quantity per region", "groupby('Region')['Qty'].median())"),
        ("Which rep has the highest price?", "groupby('Rep')['Unit price'].max().nlargest(1)"),
        ("What was the revenue from Zenith?", "The value of a row is"),
        ("How many orders came last week?", "holds dates"),
    ],
)
def test_a_question_is_tied_to_the_table(question, lead):
    assert lead in cue(question, TABLE)


@pytest.mark.parametrize(
    "question",
    [
        "Mean price outside the South?",
        "What is the highest price?",
        "Which order was the largest?",
        "How many more did Ada sell than Bo?",
    ],
)
def test_no_lead_is_given_where_it_would_mislead(question):
    assert cue(question, TABLE).strip().count("\n") == 0


def test_a_follow_up_keeps_the_conditions_that_it_does_not_replace():
    lead = cue("And in the South?", TABLE, earlier="Mean price for Bo in the North?")
    assert "(orders['Region'] == 'South') & (orders['Rep'] == 'Bo')" in lead


@pytest.mark.parametrize(
    ("words", "first", "last", "count"),
    [
        ("in March", "2023-03-01", "2024-03-31", 62),
        ("May I see Feb 2024", "2024-02-01", "2024-02-29", 29),
        ("before 2024", "2023-01-01", "2023-12-31", 365),
        ("after June 2024", "2024-07-01", "2024-12-31", 184),
        ("since the start of December 2024", "2024-12-01", "2024-12-31", 31),
        ("on or before 2023-01-05", "2023-01-01", "2023-01-05", 5),
        ("on March 3rd, 2024", "2024-03-03", "2024-03-03", 1),
        ("between the 10th of April and 20 April 2023", "2023-04-10", "2023-04-20", 11),
        ("from March to May 2024", "2024-03-01", "2024-05-31", 92),
        ("from October 2024 onwards", "2024-10-01", "2024-12-31", 92),
        ("in the first quarter of 2024", "2024-01-01", "2024-03-31", 91),
        ("in Q1 2023", "2023-01-01", "2023-03-31", 90),
        ("in the second half of 2024", "2024-07-01", "2024-12-31", 184),
        ("on weekends in January 2023", "2023-01-01", "2023-01-29", 9),
    ],
)
def test_a_named_time_selects_its_days(words, first, last, count):
    days = pd.Series(pd.date_range("2023-01-01 09:30", "2024-12-31 09:30"))
    for condition in date_ranges.conditions(f"Total {words}?", "days", timed=True):
        days = days[eval(condition, {"days": days})]
    assert (f"{days.min():%F}", f"{days.max():%F}", len(days)) == (first, last, count)


@pytest.mark.parametrize(
    "words",
    [
        "in March and June",
        "from November to February",
        "over 2000",
        "on 03/04/2024",
        "in the last week of May",
    ],
)
def test_a_time_in_doubt_gives_no_condition(words):
    assert date_ranges.conditions(f"Total {words}?", "days", timed=False) == []


def test_a_result_is_rounded_and_followed_by_the_question(chat, model):
    model.say(*[fence("print(3628.379999999999)"), "So much."] * 2)
    chat.send("What do I owe?")
    chat.approve()
    assert model.told.startswith("Output:\n3628.379999999999\n")
    assert 'is about 3,628.38.\nI asked: "What do I owe?"' in model.told
    chat.send("And to 9 decimal places?")
    chat.approve()
    assert "is about" not in model.told


def test_a_later_file_does_not_change_an_earlier_cue(chat, model):
    model.forever = "Noted."
    chat.attach("tills.csv", CSV)
    chat.send("Takings in Lyon?")
    chat.attach("more.csv", CSV)
    chat.send("Takings in Bern?")
    first, second = (request["messages"] for request in model.requests)
    assert second[: len(first)] == first
    assert "tills[tills['shop'] == 'Lyon']" in first[-1]["content"]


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


WORDS = "which who month ſept May 31st 2024 2024-19-39 q4 fourth half over leſs than 1,200k how many orders between"
PIECES = st.sampled_from([*WORDS.split(), "and", "to", "most", "North", "revenue", "?"]) | st.text(max_size=4)


@settings(deadline=None, max_examples=300, database=None)
@given(st.lists(PIECES, max_size=12).map(" ".join), st.sets(st.sampled_from(COLUMNS)))
def test_any_message_reaches_the_model_whole(text, columns):
    context = cues.Context([Table("orders", 9, tuple(columns), ())], hash(tuple(columns)), text)
    assert cues.around(text, "fence", context).startswith(text)
