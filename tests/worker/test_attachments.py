import pytest

from mayirun.attached_files import ReadOptions
from mayirun.errors import Refusal
from mayirun.execution.jobs import TableSource
from mayirun.execution.protocol import ProtocolViolation
from mayirun.execution.table_descriptions import read_descriptions
from tests.execution.harness import make_environment, notes

COSTS, STOCK = TableSource("costs.csv", "costs"), TableSource("stock.csv", "stock")


@pytest.fixture(autouse=True)
def files(chat):
    (chat.folder / "costs.csv").write_text("item,price\ntea,3\ncake,4\n")
    (chat.folder / "stock.csv").write_text("item,count\ntea,10\n")
    chat.run("globals().pop('df', None)")


def test_a_table_is_described_and_bound(chat):
    (table,) = chat.executor.read_file(chat.run_env, COSTS, ()).tables
    assert (table.variable, table.rows) == ("costs", 2)
    assert [(column.name, column.type) for column in table.columns] == [
        ("item", "text"),
        ("price", "integer"),
    ]
    assert chat.value("int(costs.price.sum()), df is costs", tables=(COSTS,)) == "(7, True)"


def test_tables_are_loaded_once_for_each_worker(chat):
    (chat.folder / "pandas.py").write_text("raise SystemExit('posing as a library')")
    chat.executor.retire(chat.folder)
    chat.run("costs['tax'] = 1", tables=(COSTS,))
    assert chat.value("list(costs)", tables=(COSTS,)) == "['item', 'price', 'tax']"


def test_df_follows_the_only_table(chat):
    assert chat.value("'df' in dir()", tables=(COSTS, STOCK)) == "False"
    assert chat.value("df is stock", tables=(STOCK,)) == "True"
    headless = TableSource("stock.csv", "stock", ReadOptions(header_row=-1))
    chat.executor.read_file(chat.run_env, headless, ())
    assert chat.value("len(df)", tables=(headless,)) == "2"


@pytest.mark.parametrize("assignment", ["df = 5", "df = costs"])
def test_a_df_of_the_codes_own_is_left_alone(chat, assignment):
    chat.run(f"{assignment}; mine = df", tables=(COSTS,))
    for tables in [(COSTS, STOCK), (STOCK,), ()]:
        assert chat.value("df is mine", tables=tables) == "True"


def test_an_unreadable_file_is_a_refusal_or_a_note_until_it_changes(chat):
    source = TableSource("late.csv", "late")
    with pytest.raises(Refusal, match="no longer in the chat's folder"):
        chat.executor.read_file(chat.run_env, source, ())
    outcome = chat.run("len(costs)", tables=(source, COSTS))
    assert outcome.state == "finished" and "late.csv is not loaded as `late`" in notes(outcome)
    (chat.folder / "late.csv").write_text("a,b\n1,2\n")
    assert chat.value("len(late)", tables=(source, COSTS)) == "1"


def test_without_pandas_the_cause_is_named(new_chat, tmp_path):
    bare = new_chat(python=make_environment(tmp_path / "bare"))
    (bare.folder / "costs.csv").write_text("item,price\ntea,3\n")
    with pytest.raises(Refusal, match="pandas"):
        bare.executor.read_file(bare.run_env, COSTS, ())


TABLE = {"variable": "t", "rows": 1, "columns": [{"name": "a", "type": "text"}], "sample": [["x"]]}


@pytest.mark.parametrize(
    "forged",
    [
        {"variable": "a b"},
        {"rows": -1},
        {"rows": True},
        {"columns": [{"name": "a", "type": "<script>"}]},
        {"columns": None},
        {"sample": [[1]]},
        {"notes": "text"},
        {"sheet": []},
    ],
)
def test_a_forged_description_is_refused(forged):
    with pytest.raises(ProtocolViolation):
        read_descriptions({"tables": [TABLE | forged]})


def test_a_huge_description_is_cut_and_says_so():
    huge = TABLE | {"columns": TABLE["columns"] * 3000, "sample": [["x" * 9999]] * 999}
    (table,) = read_descriptions({"tables": [huge]})
    assert (len(table.columns), len(table.sample), table.sample[0][0][-1]) == (2000, 200, "…")
    assert "2,000 of 3,000 columns" in table.notes[0]
