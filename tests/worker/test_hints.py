"""What the Python shell does for careless code, and that it always says so."""

import pytest

from mayirun.execution.jobs import TableSource
from mayirun.execution.run import worker_notes
from mayirun.messages import Note, Output
from tests.execution.harness import notes, text

SALES = (TableSource("sales.csv", "sales"),)
MESSY = "Till report\nDay;Shop;Item;Takings\n13.01.2025;Köln;Lamp;1.200,50\n14.02.2025;Lyon;Rug;3,25\n"


@pytest.fixture
def fresh(chat):
    chat.executor.retire(chat.folder)
    (chat.folder / "sales.csv").write_bytes(MESSY.encode("cp1252"))
    return chat


def test_a_forgotten_import_is_supplied_and_named(fresh):
    outcome = fresh.run("print(math.floor(sqrt(17)), datetime(2020, 2, 28) + timedelta(2), np.int8(3))")
    assert text(outcome) == "4 2020-03-01 00:00:00 3\n"
    for statement in ("import math", "from math import sqrt", "import numpy as np"):
        assert statement in notes(outcome)
    assert fresh.run("math.pi").notes == ()


@pytest.mark.parametrize(
    "code", ["print(mean)", "print(median([1]))\ndef median(x): pass", "random.seed(); random = 1"]
)
def test_a_name_that_may_be_the_codes_own_is_not_supplied(fresh, code):
    outcome = fresh.run(code)
    assert "NameError" in text(outcome, "error") and outcome.notes == ()


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("n = 6\ntotal = n * 7", "total = 42"),
        ("word = 'ab'\nword += 'c'", "word = 'abc'"),
        ("rate = 17", ""),
        ("_private = 6 * 7", ""),
        ("many = list(range(5000))", ""),
        ("huge = 10 ** 5000", ""),
        ("handle = open('sales.csv')", ""),
    ],
)
def test_a_final_assignment_is_shown_if_it_could_be_an_answer(fresh, code, shown):
    outcome = fresh.run(code)
    assert (outcome.state, outcome.outputs) == ("finished", (Output.plain("value", shown),) if shown else ())


def test_a_final_assignment_is_not_shown_after_other_output_or_a_password(fresh):
    assert text(fresh.run("print(1, end='')\nx = 2 * 3")) == "1"
    outcome = fresh.run(
        "import getpass\nword = getpass.getpass()",
        on_report=lambda progress, control: progress.prompt and control.answer("sesame"),
    )
    assert outcome.state == "finished" and "sesame" not in text(outcome)


def test_a_function_that_was_never_called_is_named(fresh):
    assert fresh.run("def area(r):\n    return r * r").notes == (Note("area() was defined but not called."),)


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("sales['takings'].sum()", "no column 'takings'. The columns of `sales` are 'Takings', "),
        ("sales.groupby('Shop')['Sum'].sum()", "no column 'Sum'"),
        ("sales['Day'].rename('When').str.startswith('2025')", "holds dates"),
        ("(sales['Takings'] * 2).str.replace(',', '.')", "holds numbers"),
        ("sales[sales['Takings'] > 1 and sales['Takings'] < 5]", "parentheses"),
        ("import pandas as pd\npd.read_csv('data.csv')", "already loaded: use `sales`"),
        ("sales.groupby('Shop').size()[0]", ".iloc[0]"),
        ("sales[1 <= sales['Takings'] < 5]", "with `(1 <= sales['Takings']) & (sales['Takings'] < 5)`"),
        ("sales.append(sales)", "pd.concat"),
        ("sales.fillna(method='ffill')", ".ffill()"),
        ("sales['Item'].str.split('a', 1)", "n=1"),
        ("sales.mean()", "numeric_only"),
        ("sales.groupby('Shop').mean()", "numeric_only"),
        ("s = sales.shift()\nx = s[['Takings']]\nsum(x['Takings'])", "s = s.dropna("),
        ("data.sum()", "already loaded: use `sales`"),
        ("from datetime import datetime\ndatetime.timedelta(1)", "from datetime import date,"),
        ("len(sales[sales['Item'] == 'lamps'])", "It is spelled 'Lamp'"),
        ("len(sales[sales['Item'] == 'Lyon'])", "in the column 'Shop'"),
        ("len(sales[sales['Day'] == '2025-01'])", "misses rows"),
        ("sales[sales['Takings'] < 0]", "is empty"),
        ("print('Mean:', sales['Takings'][9:].mean())", "a missing value"),
        ("s = sales.shift()\nsum(s['Takings'])", "s.dropna(subset=['Takings'])"),
        ("s = sales.shift()\nint(sum(s['Takings']))", "s.dropna(subset=['Takings'])"),
    ],
)
def test_a_usual_mistake_gets_a_hint(chat, code, hint):
    (chat.folder / "sales.csv").write_bytes(MESSY.encode("cp1252"))
    (note,) = chat.run(code, tables=SALES).notes
    assert note.kind == "hint" and note.text.startswith("Hint: ") and hint in note.text


def test_sound_code_gets_no_hint(fresh):
    for test in ("['Item'] == 'Lamp'", "['Item'] == 'Piano'", "['Day'] == '2025-01-13'", "['Takings'] == 0"):
        assert fresh.run(f"len(sales[sales{test}])", tables=SALES).notes == ()


@pytest.mark.parametrize(
    "code",
    [
        "sales.shift()",
        "print([1.5, float('nan')])",
        "print('banana')",
        "import numpy as np; print(np.array([1.5, np.nan]))",
    ],
)
def test_a_gap_among_other_values_gets_no_hint(fresh, code):
    assert fresh.run(code, tables=SALES).notes == ()


def test_a_messy_file_that_is_read_again_comes_as_it_was_attached(fresh):
    code = "import pandas as pd\nsales['Takings'] = 0\npd.read_csv('./sales.csv', sep=';', header=0)['Takings'].sum()"
    outcome = fresh.run(code, tables=SALES)
    assert text(outcome) == "1203.75" and "read as when it was attached" in notes(outcome)

    own = fresh.run("pd.read_csv('sales.csv', skiprows=0, encoding='cp1252', sep='|').shape", tables=SALES)
    assert text(own) == "(3, 1)" and "own reading" in notes(own)
    changed = fresh.run(
        "open('sales.csv', 'w').write('a;b\\n1;2')\nlist(pd.read_csv('sales.csv'))", tables=SALES
    )
    assert (text(changed), changed.notes) == ("['a;b']", ())


def test_a_workers_notes_are_bounded():
    assert worker_notes({"notes": "text"}) == []
    assert worker_notes({"notes": [5, "a\x1b\ud800b", *["x" * 9999] * 99]}) == ["ab", *["x" * 600] * 4]
