import io
import sys

import nbformat
import openpyxl
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

from mayirun.export import notebook
from tests.support.model import fence
from tests.support.server import wait_for

MESSY = "Bestand 2024\n\nStück;Preis;Tag\n2;1.003,75;31.01.2024\n5;4,50;01.02.2024\n".encode("cp1252")


def printed(book):
    return "".join(
        output.text
        for cell in book.cells
        for output in cell.get("outputs", [])
        if output.get("name") == "stdout"
    )


def images(book):
    return sum("image/png" in out.get("data", {}) for cell in book.cells for out in cell.get("outputs", []))


def exported(chat):
    book = nbformat.reads(notebook.as_notebook(chat.current, chat.chat_service).decode(), nbformat.NO_CONVERT)
    nbformat.validate(book)
    return book


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Top to bottom in an empty folder, in a kernel that cannot import mayirun."""
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    monkeypatch.setenv("JUPYTER_PATH", f"{sys.prefix}/share/jupyter")

    def execute(book):
        book.cells.insert(0, nbformat.v4.new_code_cell("__import__('sys').modules['mayirun'] = None"))
        return NotebookClient(
            book, timeout=120, resources={"metadata": {"path": tmp_path / "empty"}}
        ).execute()

    return execute


def test_a_notebook_gives_the_chats_tables_plots_and_output(chat, run, execute):
    chat.attach("stock.csv", MESSY)
    run("print(df is stock, stock.dtypes.to_dict(), stock.to_dict('list'))\nstock")
    run("print(pd.read_csv('stock.csv').Preis.sum(), math.isqrt(17), mean([1, 2]))")
    workbook, data = openpyxl.Workbook(), io.BytesIO()
    for sheet in (workbook.active, workbook.create_sheet("South")):
        for row in (["depot", "crates"], [sheet.title, 7]):
            sheet.append(row)
    workbook.save(data)
    chat.attach("depots.xlsx", data.getvalue())
    run("%matplotlib inline\nprint(depots_south, 'df' in globals())\nplt.bar(['oak'], [3])\nplt.show()")
    run("open('stock.csv', 'a').write('x')\nprint(len(open('stock.csv', 'rb').read()))")

    book = exported(chat)
    in_chat = printed(book)
    assert "'Stück': [2, 5], 'Preis': [1003.75, 4.5]" in in_chat
    assert "1008.25 4 1.5" in in_chat
    assert images(book) == 1
    book = execute(book)
    assert (printed(book), images(book)) == (in_chat, 1)


def test_only_what_completed_is_run_again(chat, model, run, execute, tmp_path):
    assert run("a = 1\nfor n in [0]:\n    1 / n\na = 2").state == "failed"
    for faulty in ("a = (", "a = 3\nreturn"):  # As edits, since a model's syntax error is sent back to it.
        model.say(fence("pass"), "Done.")
        chat.send()
        chat.approve(edited=faulty)
        assert chat.calls[-1].state == "failed"
    model.say(fence("a = 4"), "Fine.")
    chat.send()
    chat.cancel()
    assert run("Deno.writeTextFileSync('js.txt', 'from JavaScript')", "run-js").state == "finished"

    model.say(fence("b = 5\nopen('begun', 'w').close()\nwhile True: pass"))
    chat.send()
    chat.start()
    wait_for((chat.folder / "begun").exists)
    chat.chat_service.stop(chat.current)
    chat.settle()

    model.say(fence("n = int(input('Crates? '))"), "Done.")
    chat.send()
    call = chat.start()
    wait_for(lambda: chat.current.step and chat.current.step.progress.prompt)
    chat.chat_service.answer_input(chat.current, call.id, "7")
    chat.settle()
    run("print('leaving')\nexit()")
    chat.undo(run("open('js.txt', 'w').write('spoilt')").id)
    run("!pip install pandas\nprint(a, b, n * 6, open('js.txt').read())")
    model.say(fence("print('still waiting')"))
    chat.send()

    book = exported(chat)
    assert printed(book) == "Crates? 7\nleaving\n1 5 42 from JavaScript\n"
    assert printed(execute(book)) == "Crates? 7\nleaving\n1 5 42 from JavaScript\n"


def test_sql_and_restarts_are_repeated(chat, run, execute):
    run("sql('CREATE TABLE trees (id INTEGER PRIMARY KEY, name); CREATE TABLE private (x)')")
    run("sql('INSERT INTO trees (name) VALUES (?)', ['oak'])")
    chat.switch("chat000000000002")
    chat.attach("stock.csv", MESSY)
    run("sql('CREATE TABLE log (n); INSERT INTO log VALUES (1)')\nstock['Stück'] = 0\ngone = 1")
    chat.chat_service.variables.restart(chat.current)
    run("print(sql('SELECT * FROM trees, log'), stock['Stück'].sum(), 'gone' in globals())")

    book = exported(chat)
    assert sum(cell.source.count("_chat.table(") for cell in book.cells) == 1
    expected = "[{'id': 1, 'name': 'oak', 'n': 1}] 7 False\n"
    assert printed(book) == expected
    assert printed(execute(book)) == expected


def test_a_file_past_the_limit_is_named_and_taken_from_beside_it(chat, run, execute, monkeypatch, tmp_path):
    monkeypatch.setattr(notebook, "MAX_DATA", 10)
    chat.attach("stock.csv", MESSY)
    run("print(len(stock))")
    assert "stock.csv" in exported(chat).cells[0].source.partition("Left out")[2]
    with pytest.raises(CellExecutionError, match=r"does not hold stock\.csv"):
        execute(exported(chat))
    (tmp_path / "empty/stock.csv").write_bytes(MESSY)
    assert printed(execute(exported(chat))) == "2\n"
