import datetime
import io
import sys
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from mayirun.worker.tables import Unreadable

WORKBOOKS = Path(__file__).parents[2] / "cases/workbooks"


def workbook(sheets, adjust=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if adjust:
        adjust(book.worksheets[0])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def rewritten(data, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(saved := io.BytesIO(), "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return saved.getvalue()


def test_every_sheet_gets_a_valid_name_of_its_own(read_all):
    rows = [["depot", "crates"], ["A", 3]]
    sheets = {
        "North": rows,
        "South": rows,
        "Q1 – ２０２５": rows,
        "north!": rows,
        "€": rows,
        "Cover": [["Hi"]],
        "X": [],
    }
    tables = read_all(workbook(sheets), "depots.xlsx")
    assert [table.variable for table in tables] == [
        "table_north",
        "table_south",
        "table_q1_2025",
        "table_north_2",
        "table_5",
    ]
    assert (tables[1].sheet, tables[1].cells) == ("South", {"depot": ["A"], "crates": [3]})
    assert "Cover (Hi), X" in tables[0].noted


def test_a_sheet_laid_out_for_print(read):
    def adjust(sheet):
        sheet.merge_cells("B1:E1")
        sheet.merge_cells("B4:B5")
        sheet["C4"].number_format = "00000"

    rows = [
        [None, "Sales"],
        [],
        [None, "region", "zip", "day", "cost"],
        [None, "North", 501, datetime.date(2025, 3, 4), 1.234],
        [None, None, 10115, "5 March 2025", "2,5"],
        [None, "Total", None, None, 3.734],
    ]
    table = read(workbook({"Sales": rows}, adjust), "misnamed.csv")
    assert table.cells == {
        "region": ["North", "North"],
        "zip": ["00501", "10115"],
        "day": [pd.Timestamp("2025-03-04"), pd.Timestamp("2025-03-05")],
        "cost": [1.234, 2.5],
    }
    assert (table.variable, table.doubts) == ("table", [])


def test_formulas_give_their_saved_result_or_a_doubt(read):
    data = workbook({"S": [["a", "b"], [2, "=A2*2"], [3, "=A3*2"]]})
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        empty = b"<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else b"<v></v>"
    table = read(rewritten(data, b"A2*2</f>" + empty, b"A2*2</f><v>4</v>"), "a.xlsx")
    assert table.cells["b"] == [4, None]
    assert "1 formula, such as in B3" in table.doubted


def test_wrong_dimensions_do_not_cut_a_sheet_short(read):
    data = rewritten(workbook({"S": [["a", "b"], [1, 2], [3, 4]]}), b'ref="A1:B3"', b'ref="A1:A1"')
    assert read(data, "a.xlsx").cells == {"a": [1, 3], "b": [2, 4]}


def test_workbooks_that_cannot_be_read_say_why(read, monkeypatch):
    good = workbook({"S": [["a"], [1]]})
    far = workbook({"S": [["a"]]}, lambda sheet: sheet.cell(5000, 16_000, "x"))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    old = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)
    locked = old + "EncryptedPackage".encode("utf-16-le")
    for data, cause in [
        (good[:900], "damaged"),
        (far, "cells"),
        (old, "package python-calamine"),
        (locked, "password"),
    ]:
        with pytest.raises(Unreadable, match=cause):
            read(data, "a.xlsx")
    assert read("a\tb\n1\t2\n", "export.xls").cells == {"a": [1], "b": [2]}
    monkeypatch.setitem(sys.modules, "openpyxl.reader.excel", None)
    with pytest.raises(Unreadable, match="package python-calamine"):
        read(good, "a.xlsx")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv"])
@pytest.mark.parametrize(
    "text",
    [
        '[{"a": "x", "b": 1.234}, {"a": "y", "b": null}]',
        '{"a": "x", "b": 1.234}\r\n\r\n{"a": "y"}\r\n',
        '[["a", "b"], ["x", 1.234], ["y", NaN]]',
        '[{"a": "x", "b": 1.234,}, // first\n {"a": "y"},]',
    ],
)
def test_json_records_under_any_name(read, name, text):
    table = read(text.encode("utf-16"), name)
    assert (table.cells, table.doubts) == ({"a": ["x", "y"], "b": [1.234, None]}, [])


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
def test_json_as_pandas_writes_it(read_all, orient):
    frame = pd.DataFrame({"a": ["x", "y"], "b": [1, 2]})
    table = read_all(frame.to_json(orient=orient), "a.json")[-1]
    assert (table.cells["a"], table.cells["b"]) == (["x", "y"], [1, 2])


def test_several_tables_in_one_object(read_all):
    text = '{"v": 2, "people": [{"at": {"x": 1}, "tags": ["\\ud800"]}, {"at": null}],'
    text += ' "more": {"pets": {"k": ["cat"], "n": [1]}}}'
    people, pets = read_all(text, "a.json")
    assert (people.variable, people.cells["at.x"], list(people.frame)) == (
        "table_people",
        [1, None],
        ["at.x", "tags"],
    )
    assert (pets.variable, pets.cells) == ("table_more_pets", {"k": ["cat"], "n": [1]})
    assert "not part of a table: v" in people.noted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1}\n{"a": }\n', "Line 2"),
        ('{"debug": true}', "no table"),
        ("[" * 100_000, "too deeply"),
        ("hi", "not really"),
    ],
    ids=lambda value: value[:12],
)
def test_json_that_cannot_be_read_says_why(read, text, cause):
    with pytest.raises(Unreadable, match=cause):
        read(text, "a.json")


def test_only_time_cells_are_times(read):
    table = read(workbook({"S": [["opens", "lap"], [datetime.time(8, 30), "3:45"]]}), "a.xlsx")
    assert table.cells == {"opens": [datetime.time(8, 30)], "lap": ["3:45"]}


@pytest.mark.parametrize("name", ["plants.xls", "plants.ods", "odd-styles.xlsx", "parts-at-the-top.xlsx"])
def test_every_kind_of_workbook_gives_the_same_table(read, name):
    table = read((WORKBOOKS / name).read_bytes(), name)
    assert table.cells == {"plant": ["fern", "ivy", "sage"], "pots": [14, 9, 21]}
    assert (table.types, table.doubts) == (["text", "integer"], [])


def test_both_readers_of_xlsx_agree(read, monkeypatch):
    rows = [
        [],
        [None, "region", "day", "at", "opens", "cost", "paid"],
        [
            None,
            "North",
            datetime.date(2025, 3, 4),
            datetime.datetime(2025, 3, 4, 5),
            datetime.time(8),
            1.5,
            True,
        ],
        [None, None, datetime.date(2025, 3, 5), datetime.datetime(2025, 3, 5), datetime.time(9, 5), 2, False],
    ]
    data = workbook({"S": rows}, lambda sheet: sheet.merge_cells("B3:B4"))
    first = read(data, "a.xlsx")
    monkeypatch.setitem(sys.modules, "openpyxl.reader.excel", None)
    pd.testing.assert_frame_equal(read(data, "a.xlsx").frame, first.frame)
    assert first.cells["region"] == ["North", "North"]


def test_a_line_break_in_a_cell_is_not_left_escaped(read):
    assert read((WORKBOOKS / "parcels.xlsx").read_bytes()).cells["address"][0] == "4 Mill Lane\nOtley"


def test_three_levels_of_merged_names_are_joined(read):
    cells = read((WORKBOOKS / "clinics.xlsx").read_bytes()).cells
    assert (list(cells)[:2], sum(cells["Plan Night beds"])) == (["Clinic", "Now Day staff"], 56)
