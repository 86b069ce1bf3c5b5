import itertools
import re

import openpyxl
import pytest

from mayirun.attached_files import ReadOptions
from mayirun.execution.jobs import TableSource
from tests.execution.harness import notes, text

_numbers = itertools.count()
MESSY = "Bericht;;\n\nStück;Tag;Preis\nA;03.04.2025;1.200,50 €\nB;04.04.2025;2,25 €\nSumme;;1.202,75 €\n"


@pytest.fixture
def attach(chat):
    """Gives a function that runs code in which F is the file's name."""

    def attach(content, suffix="csv", **options):
        source = TableSource(f"t{next(_numbers)}.{suffix}", "t", ReadOptions(**options))
        path = chat.folder / source.file
        content(path) if callable(content) else path.write_bytes(content.encode("cp1252"))
        return lambda code: chat.run(re.sub(r"\bF\b", repr(source.file), code), tables=(source,))

    return attach


@pytest.mark.parametrize(
    "call",
    [
        "read_csv(F, sep=';', encoding='latin-1')",
        "read_csv(filepath_or_buffer='./' + F, sep=None, engine='python')",
        "read_csv(F, delimiter=';', decimal=',', thousands='.', parse_dates=['Tag'], dayfirst=True)",
        "read_csv(F, usecols=['Preis', 'Stück'], index_col=0)",
        "read_csv(open(F, 'rb'))",
        "read_table(F, sep=';', nrows=5)",
    ],
)
def test_titles_and_totals_stay_out_however_the_file_is_read(attach, call):
    assert text(attach(MESSY)(f"pd.{call}['Preis'].sum()")) == "1202.75"


@pytest.mark.parametrize(
    "call",
    [
        "read_excel(F, sheet_name='B')",
        "read_excel(F, 2)",
        "read_excel(F, sheet_name=None)['B']",
        "read_excel(F, sheet_name=['A', 'B'])['B']",
        "ExcelFile(F).parse('B')",
    ],
)
def test_every_sheet_is_read_as_when_it_was_attached(attach, call):
    def write(path):
        book = openpyxl.Workbook()
        for name, first in (("A", 1), ("B", 10)):
            sheet = book.create_sheet(name)
            for row in (["Costs"], [], ["item", "cost"], ["x", first], ["y", 5], ["Total", first + 5]):
                sheet.append(row)
        book.save(path)

    assert text(attach(write, "xlsx")(f"pd.{call}['cost'].sum()")) == "15"


@pytest.mark.parametrize("more", ["", ", parse_dates=['day']", ", parse_dates=['day'], dtype={'n': str}"])
def test_a_date_order_reaches_a_clean_file(attach, more):
    run = attach("day,n\n03/04/2025,1\n05/06/2025,2\n", date_order="dmy")
    assert text(run(f"pd.read_csv(F{more})['day'].dt.month.tolist()")) == "[4, 6]"


@pytest.mark.parametrize("more", ["", ", dtype=str", ", header=None"])
def test_no_header_reaches_a_clean_file(attach, more):
    assert text(attach("a,b\nc,d\n", header_row=-1)(f"len(pd.read_csv(F{more}))")) == "2"


def test_a_reading_of_the_codes_own_says_that_it_differs(attach):
    outcome = attach(MESSY)("len(pd.read_csv(F, sep=';', encoding='cp1252', skiprows=2))")
    assert (text(outcome), "own reading" in notes(outcome)) == ("3", True)
    outcome = attach("a;b\n1.234;2\n", decimal=".")("import csv; list(csv.reader(open(F)))")
    assert "Any other reader gets the file as it is" in notes(outcome)


def test_a_table_from_before_a_correction_is_pointed_out(chat):
    (chat.folder / "n.csv").write_text("k;v\na;1.234\nb;2.500\nc;10.125\n")
    chat.run("df = n.dropna()", tables=(TableSource("n.csv", "n"),))
    tables = (TableSource("n.csv", "n", ReadOptions(decimal=".")),)
    assert "`df` was made before n.csv was read again" in notes(chat.run("df.v.sum()", tables=tables))
    outcome = chat.run("df = n.dropna()\ndf.v.sum()", tables=tables)
    assert (text(outcome), notes(outcome)) == ("13.859", "")


def test_a_correction_outlasts_added_rows_and_types_of_the_codes_own(attach):
    run = attach("day,n\n03/04/2025,1\n05/06/2025,2\n", date_order="dmy")
    run("with open(F, 'a') as file: file.write('07/08/2025,3')")
    assert text(run("pd.read_csv(F, dtype={'n': float})['day'].dt.month.tolist()")) == "[4, 6, 8]"


def test_a_table_from_a_removed_file_is_pointed_out(chat, attach):
    attach("v\n1\n")("df = t.dropna()")
    assert "was removed, so it may hold the old data" in notes(attach("v\n100\n")("df.v.sum()"))
