"""Tables that do not fit in memory. The limit here is low, so that the files can be small."""

import duckdb
import nbclient
import nbformat
import pytest

from mayirun.attached_files import ReadOptions
from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Limits, TableSource
from mayirun.export.notebook import as_notebook
from tests.execution.harness import Chat, notes, text
from tests.support.driver import printed

MEMORY, ROWS = 500, 900_000
PADDING = "x" * 90
TOTAL = "import duckdb\nprint(duckdb.sql('SELECT sum(n) FROM sales').fetchall(), df is sales)"


@pytest.fixture
def chat(open_chat):
    chat = open_chat(memory_limit=MEMORY)
    chat.attach("sales.csv", b"n,remark\n" + f"2,{PADDING}\n".encode() * ROWS)
    return chat


def losses(chat):
    holders = (*chat.current.history(), *(call.result for call in chat.calls))
    return [note.text for holder in holders for note in holder.notes if note.kind.startswith("variables")]


def test_the_model_is_told_of_a_relation_and_corrected_on_pandas(chat, model, run):
    model.say("Hm.")
    chat.send("What is the longest remark?")
    assert f"DuckDB relation `df`, with {ROWS} rows" in model.told and "pandas methods" not in model.told
    assert model.told.endswith("with duckdb.sql and prints the answer.")
    assert "SELECT ... FROM df" in run("df.groupby('remark').n.sum()").result.notes[0].text
    assert "remark" in printed(run("sales"))


def test_relations_outlast_undo_a_restart_and_the_network_switch(chat, run, tmp_path):
    expected = f"[({2 * ROWS},)] True"
    assert printed(run(f"few = sales.limit(3)\n{TOTAL}")) == expected
    chat.undo(run("sales = sales.limit(1)").id)
    chat.restart()
    call = run(f"import os; os.chdir('/')\n{TOTAL}\nprint(len(few))")
    assert (printed(call), call.result.effects, call.result.lasting) == (f"{expected}\n3", (), ())
    assert not losses(chat)
    chat.chat_service.set_network(chat.current, True)
    assert printed(run(TOTAL)) == expected
    (loss,) = losses(chat)
    assert loss.endswith(": `few`.")


def test_a_relation_over_a_table_in_memory_is_named_as_unsaved(chat, run):
    run("import duckdb\nduckdb.sql('CREATE TABLE t AS SELECT 1')\nmine = duckdb.table('t')")
    assert "`mine` could not be saved" in run("print(mine)").result.lasting[0]


def test_a_notebook_has_the_relation(chat, run, tmp_path):
    run(TOTAL)
    notebook = nbformat.reads(as_notebook(chat.current, chat.chat_service).decode(), 4)
    (tmp_path / "sales.csv").write_text("n,remark\n5,a\n6,b\n")
    notebook.cells.append(nbformat.v4.new_code_cell("print(type(sales).__name__)"))
    nbclient.execute(notebook, cwd=str(tmp_path))
    assert notebook.cells[-1].outputs[0].text == "DuckDBPyRelation\n"


@pytest.mark.parametrize("connection", ["duckdb", "duckdb.connect()"])
def test_duckdb_spills_into_the_scratch_folder(new_worker, connection):
    outcome = (worker := new_worker()).run(f"""
        import duckdb, os
        connection = {connection}
        connection.sql("CREATE TABLE t AS SELECT range, hash(range) a, hash(-range) b, random() FROM range(20000000)")
        print(connection.sql("SELECT count(*) > 0 FROM duckdb_temporary_files()").fetchall(), os.listdir())
    """)
    assert text(outcome) == "[(True,)] []\n", notes(outcome)
    assert not list(worker.folder.iterdir())


@pytest.fixture
def new_worker(tmp_path):
    executors = []

    def new_worker(memory_limit=MEMORY):
        executors.append(LocalExecutor(Limits(memory_limit=memory_limit)))
        return Chat(executors[-1], tmp_path)

    yield new_worker
    for executor in executors:
        executor.close()


def test_a_table_that_outgrows_its_estimate_is_tried_again_as_a_relation(new_worker):
    worker = new_worker()
    (worker.folder / "wide.jsonl").write_text('{"a":[{},{},{},{},{},{},{},{},{},{}]}\n' * 600_000)
    (table,) = worker.executor.read_file(worker.run_env, TableSource("wide.jsonl", "wide"), ()).tables
    assert (table.is_relation, table.rows) == (True, 600_000)


def test_what_only_memory_could_hold_names_the_limit(new_worker):
    worker = new_worker(memory_limit=250)
    (worker.folder / "page.html").write_text("<b></b>" * 2_000_000)
    with pytest.raises(
        Refusal, match=r"250 MB of memory allowed\. Attach a part of it, or raise memory_limit"
    ):
        worker.executor.read_file(worker.run_env, TableSource("page.html", "page"), ())


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    executor = LocalExecutor(Limits())
    yield Chat(executor, tmp_path_factory.mktemp("data"))
    executor.close()


@pytest.fixture
def read(worker):
    """Gives the description and the last row."""

    def read(name, content=None, **options):
        if content:
            (worker.folder / name).write_bytes(content.encode(options.get("encoding", "utf-8")))
        source = TableSource(name, "t", ReadOptions(**options), as_relation=True)
        (table,) = worker.executor.read_file(worker.run_env, source, ()).tables
        return table, worker.value("list(map(str, t.fetchall()[-1]))", tables=(source,))

    return read


def test_the_last_row_counts_for_the_types(read):
    rows = "1,1,1,1,2025-01-02,a\n" * 60_000
    table, last = read("it's [1]*.csv", f'a,b,c,d,e,f\n{rows}1.5,007,many,NA,2025-01-02 10:00,"x,y"\n')
    assert last == str(["1.5", "007", "many", "None", "2025-01-02 10:00", "x,y"])
    assert [column.missing for column in table.columns] == [0, 0, 0, 1, 0, 0]
    assert table.doubts == ('Columns b, c, e: kept as text because of "007".',)


def test_yes_and_no_stay_words(read):
    assert read("a.csv", "paid,sent\nno,true\nyes,false\n")[1] == str(["yes", "False"])


def test_the_dialect_is_found_and_can_be_corrected(read):
    content = "Costs\nday;price\n" + "03/04/2025;1,5\n" * 9
    table, last = read("a.csv", content)
    assert (
        last == "['2025-04-03', '1.5']" and "1 row above" in table.notes[0] and "%d/%m/%Y" in table.doubts[1]
    )
    table, last = read("a.csv", content, date_order="mdy", decimal=".", separator=";", header_row=3)
    assert (last, table.rows, table.doubts) == ("['2025-03-04', '1,5']", 8, ())
    assert read("b.csv", "a|b,c\né|2,3\n", separator="pipe", encoding="latin-1")[1] == "['é', '2.3']"
    with pytest.raises(Refusal, match="utf-8, utf-16 or latin-1"):
        read("b.csv")


def test_a_row_that_duckdb_refuses_is_named(read):
    with pytest.raises(Refusal, match=r"Line: 60002 .* Expected Number of Columns: 2"):
        read("a.csv", "a,b\n" + "1,2\n" * 60_000 + "1,2,3\n")


def test_json_lines_and_parquet(read, worker):
    assert read("a.jsonl", '{"a": 1}\n' * 60_000 + '{"a": 1.5, "b": "late"}\n')[1] == "['1.5', 'late']"
    duckdb.sql("SELECT range AS n, 'x' AS s FROM range(9)").to_parquet(str(worker.folder / "a.parquet"))
    table, last = read("a.parquet")
    assert (table.rows, [column.type for column in table.columns], last) == (
        9,
        ["integer", "text"],
        "['8', 'x']",
    )
