import json

import pytest

from mayirun.attached_files import Column, Document, File, ReadOptions, Table
from mayirun.errors import Refusal
from mayirun.messages import Tool
from mayirun.recipe_records import InputTable, Recipe, RecipeInput
from mayirun.userdata import recipe_code, tool_export
from mayirun.userdata.recipe_inputs import script
from mayirun.userdata.tools import checked

CODE = """größe = df[(df.r == 'Zürich') & (df.n > -5)]  # 5
print(f"{größe.n.sum() * 5} in Zürich", 'Zürich', 5, 1e999)
match größe.r.iloc[0]:
    case 'Zürich': print(["a", "b"])"""


def make(code, typed, name):
    return recipe_code.with_parameter(
        code, next(v.key for v in recipe_code.values(code) if v.typed == typed), name
    )


def test_values_become_parameters():
    assert [each.value for each in recipe_code.values(CODE)] == ["Zürich", -5, 5, 5, 0, ["a", "b"], "a", "b"]
    code = make(make(make(CODE, "Zürich", "city"), "-5", "least"), "['a', 'b']", "letters")
    assert code.split("\n")[4:] == [
        "größe = df[(df.r == city) & (df.n > least)]  # 5",
        'print(f"{größe.n.sum() * 5} in Zürich", city, 5, 1e999)',
        "match größe.r.iloc[0]:",
        "    case 'Zürich': print(letters)",
    ]
    hostile = "'\nimport os  # parameter\n\\"
    filled = recipe_code.with_values(code, {"city": hostile, "least": " 2.5", "letters": "['x']"})
    assert {name: each.value for name, each in recipe_code.parameters(filled).items()} == {
        "letters": ["x"],
        "least": 2.5,
        "city": hostile,
    }
    for values in (
        {"least": "os.getcwd()"},
        {"least": "1,5"},
        {"least": ""},
        {"least": "True"},
        {"other": "1"},
    ):
        with pytest.raises(Refusal, match=r"must be a number|has no parameter other"):
            recipe_code.with_values(code, values)
    for name in ("df", "print", "city", "two words", "for"):
        with pytest.raises(Refusal, match=r"another|one word"):
            make(code, "5", name)


def test_a_value_is_replaced_within_an_f_string_and_reported_within_other_texts():
    code = """print(f"{df[df.r == 'North'].n.sum():>5} in all", 'North')\ndf.query("r == 'North'")\nprint('Northern')"""
    code = make(code, "North", "region")
    assert """print(f"{df[df.r == region].n.sum():>5} in all", region)""" in code
    assert recipe_code.left_in_texts(code) == {"region": [4]}


def test_the_only_sheet_left_of_several_does_not_pass_for_another():
    income = RecipeInput("jan", "jan.xlsx", tables=(InputTable("jan_income", {}, "Income"),))
    with pytest.raises(Refusal, match="lacks the sheet “Income”"):
        script(recipe(income), {"jan": File("f", 1, "f", tables=(table("f", "Costs"),))}, {}, [])


def table(variable, sheet="", rows=2, missing=0, **types):
    columns = tuple(Column(name, kind, missing) for name, kind in types.items())
    return Table(variable, rows, columns, (), sheet)


def recipe(*inputs, code="print(jan, jan_file)"):
    return Tool("R", "", code, recipe=Recipe(inputs))


JAN = RecipeInput(
    "jan", "jan.csv", tables=(InputTable("jan", {"day": "date", "amount": "integer"}, "January"),)
)


@pytest.mark.parametrize(
    "tables",
    [
        [table("feb", "February", amount="number", more="text", day="datetime")],
        [table("feb", missing=2, day="text", amount="text")],
        [table("feb_notes", "Notes", a="text"), table("feb", "January", day="date", amount="integer")],
    ],
)
def test_files_that_fit(tables):
    code = script(recipe(JAN), {"jan": File("it's.xlsx", 1, "feb", tables=tuple(tables))}, {}, [])
    assert code == '# Recipe: R\njan_file = "it\'s.xlsx"\njan = feb.copy()\n\nprint(jan, jan_file)'


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (
            {"tables": (table("f", day="date", Amount="number"),)},
            "f lacks the column “amount” (it has “Amount”).",
        ),
        (
            {"tables": (table("f", day="text", amount="text"),)},
            "needs dates. f has text in the column “amount”",
        ),
        ({"tables": (table("a", "A"), table("b", "B"))}, "f lacks the sheet “January” (it has “A”, “B”)."),
        ({"document": Document(1, "")}, "f holds no table"),
        ({"problem": "It is locked."}, "f could not be read: It is locked."),
    ],
)
def test_files_that_do_not_fit(found, words):
    with pytest.raises(Refusal) as refusal:
        script(recipe(JAN), {"jan": File("f", 1, **found)}, {}, [])
    assert words in str(refusal.value)


def test_inputs_whose_new_files_have_each_others_names():
    a, b = (RecipeInput(name, f"{name}.csv", tables=(InputTable(name, {}),)) for name in "ab")
    files = {one: File(f"{other}.csv", 1, other, tables=(table(other),)) for one, other in ("ab", "ba")}
    assert "a, b = b.copy(), a.copy()" in script(recipe(a, b, code="a - b"), files, {}, [])
    with pytest.raises(Refusal, match="needs a file for its input b"):
        script(recipe(a, b), {"a": files["a"]}, {}, [files["a"]])


def test_recipes_are_exported_and_imported_with_the_tools():
    with_options = RecipeInput("jan", "jan.csv", ReadOptions(decimal=","), JAN.tables)
    tools = [Tool("walk", "", "() => 1"), recipe(with_options)]
    assert tool_export.read(tool_export.export(tools).encode()) == tools
    assert [json.loads(tool_export.export(some))["mayirun_tools"] for some in (tools[:1], tools)] == [1, 2]
    for inputs in ([{"name": "import os", "file": ""}], [{"file": ""}], "text", None):
        with pytest.raises(Refusal, match="entry 1"):
            tool_export.read(
                json.dumps([{"name": "R", "description": "", "code": "1", "inputs": inputs}]).encode()
            )


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        *((name, "1", "recipe's name") for name in ("", "..", "a/b", "a\nb", "x" * 65)),
        ("Ok", "print(", "Line 1 is not valid Python"),
        ("Ok", "x = f()  # parameter", "plain value"),
        ("Ok", "jan = 1  # parameter", "is an input"),
        ("Ok", "#" * 80_001, "80,000"),
    ],
    ids=range(9),
)
def test_what_cannot_be_saved(name, code, words):
    with pytest.raises(Refusal, match=words):
        checked(name, "", code, Recipe((JAN,)))
