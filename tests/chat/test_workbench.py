"""Files, tables, installs and the network, as the person and the model meet them."""

import io
import re
from dataclasses import replace

import openpyxl
import pytest

from mayirun.attached_files import ReadOptions
from mayirun.chat.file_reading import variable_for
from mayirun.errors import Conflict, Refusal, TooLarge
from tests.support.model import fence
from tests.support.server import wait_for


def run(chat, model, code):
    model.say(fence(code), "Done.")
    chat.send()
    return chat.approve()


def shown(call):
    return "".join(output.text for output in call.result.outputs).strip()


def test_chats_share_neither_variables_nor_files(chat, model):
    run(chat, model, "secret = 1; open('mine', 'w').close()")
    chat.switch("chat000000000002")
    assert shown(run(chat, model, "import os; ('secret' in globals(), os.listdir())")) == "(False, [])"


def test_a_flood_reaches_the_model_as_head_and_tail_and_the_person_whole(chat, model):
    call = run(chat, model, 'for i in range(400_000): print("row", i)')
    assert len(model.told) < 2500
    assert "row 0\n" in model.told
    assert "row 399999" in model.told
    assert 4_000_000 < int(re.search(r"about (\d+) of", model.told)[1]) < 4_400_000
    assert "row 200000\n" in (chat.chat_service.files.record(chat.current, call.id) / "log.txt").read_text()


def test_an_unanswered_input_can_be_stopped_and_the_model_is_told(chat, model):
    model.say(fence('input("Crates? ")'), "I see.")
    chat.send()
    chat.start()
    wait_for(lambda: chat.current.step.progress.prompt)
    chat.chat_service.stop(chat.current)
    chat.settle()
    chat.send()
    assert "waiting for input" in model.told


def test_the_model_gets_the_true_count_and_a_marked_sample(chat, model):
    chat.attach("Stock list.csv", b"id,qty\n" + b"".join(b"p%d,%d\n" % (n, n) for n in range(1, 241)))
    call = run(chat, model, "print(len(df), stock_list.qty.sum())")
    assert shown(call) == "240 28920"
    for fact in ("Stock list.csv", "`stock_list`), with 240 rows", "'qty' (integer", "First rows:"):
        assert fact in model.prompt


def test_encoding_and_separator_are_found_and_can_be_corrected(chat, model):
    data = "Stück;Preis\r\n2;3,75\r\n".encode("cp1252")
    chat.attach("preise.csv", data)
    message = chat.last.id
    assert (chat.folder / "preise.csv").read_bytes() == data
    assert shown(run(chat, model, "print(list(preise), preise.Preis[0])")) == "['Stück', 'Preis'] 3.75"
    (table,) = chat.current.repo.message(message).file.tables
    assert (table.separator, "1252" in table.encoding, "separator" in model.prompt) == (";", True, False)

    chat.chat_service.files.reread(chat.current, message, ReadOptions(encoding="cp1251"))
    chat.restart()
    assert shown(run(chat, model, "print(preise.columns[0])")) == "Stьck"
    assert "read again" in model.prompt


def test_reading_again_keeps_a_guessed_encoding_until_the_file_changes(chat):
    chat.attach("towns.csv", "town;n\nKöln;1\n".encode("cp1252"))
    message, file = chat.last.id, chat.last.file
    chat.current.repo.save_file(message, replace(file, tables=(replace(file.tables[0], encoding="cp1251"),)))

    def reread(**options):
        chat.chat_service.files.reread(chat.current, message, ReadOptions(**options))
        return chat.current.repo.message(message).file

    assert reread(decimal=",").tables[0].sample[0][0] == "Kцln"
    assert reread(encoding="cp1253").tables[0].sample[0][0] == "Kφln"
    assert reread().tables[0].sample[0][0] == "Köln"
    (chat.folder / "towns.csv").write_text("town,n\nKöln,1\n")
    assert reread().guessed == {"size": 15, "encoding": "utf-8"}


def test_every_sheet_of_a_workbook_loads(chat, model):
    book, data = openpyxl.Workbook(), io.BytesIO()
    book.active.title = "North"
    for sheet, crates in ((book.active, 3), (book.create_sheet("South"), 4)):
        sheet.append(["depot", "crates"])
        sheet.append(["a", crates])
    book.save(data)
    chat.attach("depots.xlsx", data.getvalue())
    code = "import pandas as pd\nprint(list(pd.read_excel('depots.xlsx', sheet_name=None)), depots_south.crates[0])"
    assert shown(run(chat, model, code)) == "['North', 'South'] 4"


def test_an_unreadable_table_is_still_attached_with_the_cause(chat, model):
    file = chat.attach("broken.xlsx", b"PK\x03\x04 and then nothing")
    assert file.problem
    assert shown(run(chat, model, "import os; os.listdir()")) == "['broken.xlsx']"
    assert file.problem in model.prompt


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("costs.csv", "costs"),
        ("Q3 sales (final).XLSX", "q3_sales_final"),
        ("2024.csv", "table_2024"),
        ("class.csv", "class_table"),
        ("list.json", "list_table"),
        ("売上.tsv", "売上"),
        ("---.csv", "table"),
        ("taken.csv", "taken_2"),
        ("photo.png", ""),
    ],
)
def test_variable_names(name, variable):
    assert variable_for(name, {"taken"}) == variable


def test_an_attachment_takes_no_name_that_a_run_has_used(chat, run):
    run("total = 41")
    assert chat.attach("total.csv", b"n\n1\n").variable == "total_2"
    assert run("print(total + total_2.n[0])").result.outputs[0].text == "42\n"
    assert variable_for("costs.xlsx", {"costs_north"}) == "costs_2"


def test_uploads_past_a_limit_or_cut_short_leave_nothing(open_chat):
    chat = open_chat(upload_limit=2, disk_limit=1)
    with pytest.raises(TooLarge, match="upload_limit"):
        chat.chat_service.files.attach(chat.current, "a.bin", None, 3 << 20)
    with pytest.raises(TooLarge, match="disk_limit"):
        chat.chat_service.files.attach(chat.current, "a.bin", None, 2 << 20)
    with pytest.raises(Refusal, match="whole"):
        chat.chat_service.files.attach(chat.current, "a.bin", io.BytesIO(b"half"), 8)
    assert list(chat.folder.iterdir()) == []


def test_files_cannot_change_under_a_run(chat, model):
    model.say(fence("input()"), "Done.")
    chat.send()
    chat.start()
    with pytest.raises(Conflict, match="in use"):
        chat.attach("a.md", b"")
    with pytest.raises(Conflict, match="during a run"):
        chat.chat_service.set_network(chat.current, True)


def test_a_declined_install_leaves_the_error_for_the_model(chat, model):
    run(chat, model, "import skimage")
    assert (chat.current.repo.offered().package, len(model.requests)) == ("scikit-image", 1)
    chat.cancel()
    assert "No module named 'skimage'" in model.told
    assert "chose not to install scikit-image" in model.told


def test_the_network_is_off_until_it_is_switched_on(chat, model):
    code = f"import urllib.request\nurllib.request.urlopen('{model.url}/api/tags').status"
    blocked = run(chat, model, code)
    assert (blocked.state, blocked.result.wanted_network) == ("failed", True)
    model.say("It works.")
    chat.chat_service.offer_again(chat.current, blocked.id, with_network=True)
    allowed = chat.approve()
    assert (shown(allowed), allowed.policy.endswith("network on")) == ("200", True)
    assert "network is now on" in model.told


def test_a_wrong_attachment_can_be_removed_and_replaced(chat, model, run):
    chat.attach("costs.csv", b"price\n111\n")
    run("print(len(df))")
    chat.chat_service.files.remove(chat.current, next(iter(chat.current.repo.files())))
    assert (
        run("print('df' in dir(), 'costs' in dir(), os.listdir())").result.outputs[0].text
        == "False False []\n"
    )
    assert "111" not in model.prompt and "has been removed" in model.prompt
    assert chat.attach("costs.csv", b"price\n5\n").name == "costs.csv"
    assert run("print(df.price.sum(), df is costs)").result.outputs[0].text == "5 True\n"


def test_large_amounts_are_shown_with_all_their_digits(run):
    call = run("import pandas\npandas.DataFrame({'sum': [2001234567.89, 0.5, 1e-9]})")
    assert call.result.outputs[0].text.split()[2::2] == ["2001234567.89", "0.5", "1e-09"]
    call = run(
        "pandas.set_option('display.precision', 2)\nprint(*pandas.Series([1.234, 2j]).to_string().split())"
    )
    assert call.state == "finished" and "1.234" not in call.result.outputs[0].text
