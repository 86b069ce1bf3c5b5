"""Which steps a recipe keeps, and whether its check can tell."""

import pytest

from mayirun.errors import Refusal
from mayirun.messages import ChatInfo, Tool
from mayirun.recipe_records import Recipe
from mayirun.recipes.check import check
from mayirun.recipes.draft import draft_of, used_inputs
from mayirun.store.owner import OWNER
from tests.support.driver import printed
from tests.support.model import fence

SALES = b"region,amount\nNorth,10\nSouth,5\nNorth,\nEast,7\n"


def draft(chat):
    return draft_of(chat.current, chat.chat_service.files)


def verdict(chat, edit=lambda code: code):
    made = draft(chat)
    tool = Tool("R", "", edit(made.code), recipe=Recipe(tuple(used_inputs(made.inputs, made.code))))
    policy = chat.chat_service.gate.policy(ChatInfo("", OWNER)).fingerprint
    found = check(chat.chat_service, chat.current, made, tool, policy)
    assert [info.id for info in chat.chat_service.registry.chat_list.recent(OWNER, 5)] == [chat.current.id]
    return found


def test_it_keeps_what_the_results_need_and_nothing_else(chat, model):
    chat.attach("jan.csv", SALES)
    chat.attach("unused.txt", b"Words.")
    chat.cell("import statistics as st\nprint(df.head())")
    chat.cell("scrap = df.amount.max()")
    chat.cell("rate = 3")
    chat.cell("alias = df\nrate = 2")
    chat.cell("alias.dropna(inplace=True)")
    chat.cell("print(df['nope'])")
    chat.undo(chat.cell("df = df[df.amount > 6]\nprint(len(df))").id)
    chat.cell("console.log(1)", "javascript")
    steps = ("print(df.region.unique())", "print(st.mean(df.amount * rate))", "print(len(df) * 1000)")
    model.say(*map(fence, steps), "The mean is 14.67, of 3,000.")
    chat.send("Mean?")
    for _ in steps:
        chat.approve()

    made = draft(chat)
    assert made.code == (
        "import statistics as st\n\ndf = jan\n\n# Step 1\nalias = df\nrate = 2\n\n"
        "# Step 2\nalias.dropna(inplace=True)\n\n"
        "# Step 3\nprint(st.mean(df.amount * rate))\n\n# Step 4\nprint(len(df) * 1000)"
    )
    assert [why for _, why in made.left_out] == [
        *["not needed"] * 3,
        "failed",
        "undone",
        "JavaScript",
        "not needed",
    ]
    assert [each.file for each in used_inputs(made.inputs, made.code)] == ["jan.csv"]
    assert verdict(chat) == (True, "It reproduced the chat's results from a clean start.")


def test_what_a_run_showed_by_itself_is_shown_by_the_recipe(chat, model):
    chat.attach("jan.csv", SALES)
    chat.cell("%matplotlib inline\ndf.amount.plot()")
    chat.cell("df.groupby('region').amount.sum().plot.bar()")
    chat.cell("by = df.groupby('region').sum()\nby  # the totals")
    chat.cell("import plotly.express as px\npx.bar(df, x='region', y='amount')")
    chat.cell("len(df), sqrt(4)")
    for code in ("best = by.amount.idxmax()", "top = by.head(2)", "total = df.amount.sum()"):
        model.say(fence(code), "There.")
        chat.send()
        assert "=" in printed(chat.approve())
    chat.cell(
        "by.to_excel('by.xlsx')\nplt.plot([1])\nplt.savefig('line.pdf')\npd.read_csv('jan.csv').head(1).to_csv('jan.csv')"
    )
    code = draft(chat).code
    assert "jan.csv" not in code and code.count("jan_file") == 2 and code.count("plt.show()") == 3
    assert code.startswith("import pandas as pd\nimport matplotlib.pyplot as plt\nfrom math import sqrt\n")
    reproduced, words = verdict(chat)
    assert reproduced and "It wrote line.pdf too" in words, words
    for old, new, difference in (
        ("plot.bar()", "plot.barh()", "Its charts are not the same."),
        ("by.to_excel", "(by + 1).to_excel", "Its by.xlsx is not the same."),
        ("sqrt(4)", "sqrt(9)", "Where the chat printed “(4, 2.0)”, it printed “(4, 3.0)”."),
    ):
        reproduced, words = verdict(chat, lambda code, old=old, new=new: code.replace(old, new))
        assert not reproduced and words.endswith(difference), words


def test_functions_seeds_and_the_good_part_of_a_failed_step_come_along(chat):
    chat.cell("import random\nrandom.seed(4)")
    chat.cell("def scaled(x):\n    return x * factor")
    chat.cell("factor = 10")
    chat.cell("x = 99")
    chat.cell("base = scaled(2)\nbase.nope")
    chat.cell("print(base, [x for x in range(2)], random.random())")
    code = draft(chat).code
    assert "nope" not in code and "99" not in code and "The rest of this step failed" in code
    assert verdict(chat)[0]


def test_the_check_says_what_went_wrong_and_leaves_the_database_alone(chat):
    with pytest.raises(Refusal, match="none has succeeded"):
        chat.cell("1 / 0")
        draft(chat)
    chat.cell(
        "sql('CREATE TABLE IF NOT EXISTS log (n)')\nsql('INSERT INTO log VALUES (1)')\nprint(random.random())"
    )
    assert "Where the chat printed “0." in verdict(chat)[1]
    assert "It ended with: NameError" in verdict(chat, lambda code: f"{code}\nnope")[1]
    assert "It asks for input" in verdict(chat, lambda code: "input()")[1]
    assert "It was not checked" in verdict(chat, lambda code: f"{code}  # \u202e")[1]
    assert printed(chat.cell("print(len(sql('SELECT * FROM log')))")) == "1"
