import random

import pandas as pd
import pytest

from mayirun.worker.tables import Unreadable, csv_parser

CLEAN = "item,qty,price\nnut,2,1.5\nbolt,30,2.25\nnail,4,0.1\n"
HEADER, BODY = CLEAN.split("\n", 1)
SAME_TABLE = {
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "markdown": "| item | qty | price |\n|---|---|---|\n"
    + "".join(f"| {r} |\n" for r in BODY.split()).replace(",", " | "),
    "fenced": f"```csv\n{CLEAN}```\n",
    "declared": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled cr": CLEAN.replace("\n", "\r\r\n"),
    "spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators on data only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "blank first column": "".join(f",{line}\n" for line in CLEAN.split()),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "single quotes": "".join("'" + line.replace(",", "','") + "'\n" for line in CLEAN.split()),
    "title": f"Stock, spring 2025\n\n{CLEAN}",
    "padded title": f"Stock,,\nPrinted,2025-01-02,\n,,\n{CLEAN}",
    "comments": f"# made by a, b, c\n# v2\n{CLEAN}",
    "units": f"{HEADER}\n,pcs,$\n{BODY}",
    "repeated header": CLEAN.replace("bolt", f"{HEADER}\nbolt"),
    "total": f"{CLEAN}Total,36,3.85\n",
    "unlabelled total": f"{CLEAN},36,3.85\n",
    "subtotals": CLEAN.replace("nail", "Subtotal,32,\nnail") + "Grand total,36,\n",
    "footnotes": f"{CLEAN}Total,36,\n\nSource: the shed\nCounted twice\n",
    "wide space": CLEAN + "\u2003,\u3000\n",
    "padding": CLEAN + "\x1a",
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_a_messy_file_gives_the_clean_table(read, name):
    table = read(SAME_TABLE[name])
    pd.testing.assert_frame_equal(table.frame, read(CLEAN).frame)
    assert table.doubts == []


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("title", 'row 1 above the table: "Stock spring 2025"'),
        ("total", 'row 5 ("Total, 36, 3.85")'),
        ("footnotes", "Source: the shed / Counted twice"),
        ("units", "qty: pcs"),
        ("repeated header", "row 3"),
    ],
)
def test_what_is_left_out_is_noted(read, name, note):
    assert note in read(SAME_TABLE[name]).noted


def test_the_description_has_the_true_count_and_a_short_sample(read):
    table = read("qty,side,note\n" + "".join(f"{n},{'ab'[n % 2]},{'x' * 99}{n}\n" for n in range(1, 241)))
    assert (table.variable, table.rows, table.frame.qty.sum(), table.notes) == ("table", 240, 28920, [])
    assert (len(table.sample), table.sample[0]) == (5, ["1", "b", "x" * 79 + "…"])
    assert [column["values"] for column in table.columns] == [[], ["b", "a"], []]


def test_a_wide_table_is_loaded_whole_and_described_in_part(read):
    table = read(",".join(f"c{n}" for n in range(300)) + "\n" + ",".join(["007"] * 300))
    assert (table.frame.shape, len(table.columns), len(table.sample[0])) == ((1, 300), 60, 60)
    assert "60 of 300" in table.noted
    assert len(table.noted) < 300


def test_totals_that_do_not_add_up(read):
    kept = read("firm,sales\nShell,5\nBP,4\nTotal,7\n")
    assert (kept.rows, "may be a total but was kept" in kept.doubted) == (3, True)
    dropped = read("id,sales\n1,5\n2,4\nTotal,70\n")
    assert (dropped.cells, "do not add up" in dropped.doubted) == ({"id": [1, 2], "sales": [5, 4]}, True)


def test_a_firm_named_total_counts_towards_the_real_total(read):
    table = read("shop,cost\nRent,1200\nTotal Wine,45\nBus,5\nTOTAL,1250\n")
    assert table.cells["cost"] == [1200, 45, 5]
    assert "add up to them" in table.noted


def test_a_first_row_of_words_or_gaps_is_not_taken_for_units(read):
    assert read("name,a,b\nAnn,absent,absent\nBob,3,4\nCy,4,5\n").rows == 3
    assert read("a,b,c\n,NA,NA\n1,2,3\n4,5,6\n").rows == 3


@pytest.mark.parametrize("cell", ["5", "007", "+4930123456", "1" * 16, "", "2.5", "x"])
def test_a_late_cell_in_a_long_file_of_integers(read, monkeypatch, cell):
    text = "a,b\n" + "".join(f"{cell if n == 9000 else n},-{n + 1}\n" for n in range(15_000))
    at_once = read(text)
    monkeypatch.setattr(csv_parser, "_BLOCK_BYTES", 0)
    pd.testing.assert_frame_equal(read(text).frame, at_once.frame)


def test_ragged_rows_keep_every_cell(read):
    table = read("a,b,c\n1,2,3\n4,5\n6,7,8,9\n1,1,1\n")
    assert table.cells == {
        "a": [1, 4, 6, 1],
        "b": [2, 5, 7, 1],
        "c": [3, None, 8, 1],
        "column_4": [None, None, 9, None],
    }
    assert "row 3" in table.noted
    assert '"9" in row 4' in table.doubted


def test_rows_with_only_a_name_are_data(read):
    assert read("name,age,town\nAnn,,\nBob,3,Bonn\nCy,,\n").cells["name"] == ["Ann", "Bob", "Cy"]
    assert read("name,note\nAnn,\nBob,\nCy,ill\nDi,\nEd,\nFlo,\n").rows == 6


def test_quotes(read):
    assert read('a,b\r\n"x\r\ny","say ""hi"", 5"""\r\n').cells == {"a": ["x\ny"], "b": ['say "hi", 5"']}
    assert read('a,b\n"say \\"hi\\" now",1\n').cells["a"] == ['say "hi" now']
    unclosed = read('a,b\nx,1\n"y,2\nz,3\n')
    assert (unclosed.cells["b"], "never closed" in unclosed.doubted) == ([1, 2, 3], True)
    assert "stray quote" in read('a,b\nw,0\n"x,1\ny,2\n"z,3\n').doubted


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a,a,,a_2\n1,2,3,4\n", ["a", "a_3", "column_3", "a_2"]),
        (",a\nx,1\ny,2\n", ["column_1", "a"]),
        ("country,2023,2024\nPeru,5,6\n", ["country", "2023", "2024"]),
        ("item,2025-01-01\nnut,5\n", ["item", "2025-01-01"]),
        ("#,name\n1,Ann\n2,Bob\n", ["#", "name"]),
        ('"unit\nprice",b\n1,2\n', ["unit price", "b"]),
        (",Q1,,Q2,\nshop,in,out,in,out\nA,1,2,3,4\n", ["shop", "Q1 in", "Q1 out", "Q2 in", "Q2 out"]),
        ("Account,123\nOwner,Ann\n\nitem,cost\nnut,5\nbolt,6\n", ["item", "cost"]),
        ("price\n3,75\n4,5\n", ["price"]),
        ("full name\nAnn Lee\nBob Roe\n", ["full name"]),
        ("Prices\n\nprice\n3\n4\n", ["price"]),
        ("name,city\n\nAnn,Bonn\nBob,Ulm\n", ["name", "city"]),
        ("a,b\n", ["a", "b"]),
    ],
)
def test_headers(read, text, names):
    assert list(read(text).frame) == names


def test_no_header_is_a_doubt_that_the_option_settles(read):
    assert (read(BODY).rows, "header row" in read(BODY).doubted) == (3, True)
    assert (read(BODY, header_row=-1).rows, read(BODY, header_row=-1).doubts) == (3, [])
    assert list(read(BODY, header_row=2).frame) == ["bolt", "30", "2.25"]
    assert list(read("a;b,c\n1;2,3\n", separator=",").frame) == ["a;b", "c"]


@pytest.mark.parametrize("seed", range(6))
def test_late_surprises_in_a_long_file(read, monkeypatch, seed):
    rng = random.Random(seed)
    rows = [
        [str(n), f"{rng.random():.2f}", rng.choice(["NA", "1.25"]), rng.choice("ab")] for n in range(12_000)
    ]
    surprises = [
        (0, "007"),
        (1, "n/a"),
        (1, '"1,234.50"'),
        (3, "x" * 300),
        (3, '"' + "y\n" * 60_000 + '"'),
        (3, "a,b,c"),
    ]
    at, cell = surprises[seed]
    rows[9000][at] = cell
    text = "id,x,y,t\n" + "".join(",".join(row) + "\n" for row in rows) + "\nTotal,1.5,,\n"
    at_once = read(text)
    monkeypatch.setattr(csv_parser, "_BLOCK_BYTES", 0)
    in_blocks = read(text)
    pd.testing.assert_frame_equal(in_blocks.frame, at_once.frame)
    assert (in_blocks.rows, sorted(in_blocks.doubts)) == (12_000, sorted(at_once.doubts))
    expected = ["007", None, 1234.5, "x" * 300, ("y\n" * 60_000).strip(), "a"][seed]
    assert list(in_blocks.cells.values())[at][9000] == expected


@pytest.mark.parametrize(
    "text",
    [
        "Dear Ann,\n\nThanks for the nuts, and the bolts.\nSee you, Bob\n",
        "First, we eat.\nThen, we sleep.\n",
        "2025-01-01 10:00:00,123 INFO up\n2025-01-01 10:00:01,456 INFO down\n",
        "def f():\n\treturn 1;\n\treturn 2;\n",
        "milk\neggs\n",
        "",
    ],
)
def test_a_text_file_is_a_table_only_if_it_looks_like_one(read_all, text):
    assert read_all(text, "notes.txt") == []
    assert read_all(SAME_TABLE["padded title"], "notes.txt")[0].rows == 3


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (" \n", {}, "no rows"),
        (",,\n,,\n", {}, "no rows"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", {}, "binary"),
        ("<!DOCTYPE html><p>Sign in", {}, "web page"),
        ("a," * 30_000, {}, "20,000 columns"),
        (CLEAN, {"header_row": 99}, "no row 99"),
        (CLEAN, {"separator": "ab"}, "one character"),
        (CLEAN, {"decimal": "x"}, "decimal mark"),
        (CLEAN, {"date_order": "x"}, "date order"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_cause_of_an_unreadable_file_is_named(read, content, options, cause):
    with pytest.raises(Unreadable, match=cause):
        read(content, **options)


@pytest.mark.parametrize("seed", range(4))
def test_any_text_gives_a_table_or_a_reason(read_all, seed):
    rng = random.Random(seed)
    pieces = [
        *",,,;;\t|\n\n\n\n\r\"' \\#-%$é雪[]{}:",
        "1",
        "007",
        "2.5",
        "1,234",
        "03/04/2025",
        "Total",
        "NA",
        "a",
        "9:30",
    ]
    outcomes = set()
    for _ in range(150):
        text = "".join(rng.choices(pieces, k=rng.randrange(40)))
        data = text.encode(rng.choice(["utf-8", "utf-16-le", "cp932"]), "replace")
        try:
            read_all(data, rng.choice(["a.csv", "a.txt", "a.json"]), header_row=rng.choice([0, 0, 0, -1, 2]))
            outcomes.add("table")
        except Unreadable:
            outcomes.add("reason")
    assert outcomes == {"table", "reason"}


@pytest.mark.parametrize(
    "text",
    [
        '"item,cost"\n"tea,3.5"\n"""cake, big"",4.5"\n',
        'item,cost\ntea,3.5\n"""cake, big"",4.5"\n',
    ],
)
def test_rows_that_a_spreadsheet_saved_as_one_cell_are_split(read, text):
    table = read(text)
    assert table.cells == {"item": ["tea", "cake, big"], "cost": [3.5, 4.5]} and "in quotes" in table.noted


def test_quotes_around_a_title_or_a_lone_column_are_not_taken_for_that(read):
    assert read('"Costs, 2025"\nitem,cost\ntea,3\nink,4\n').cells == {"item": ["tea", "ink"], "cost": [3, 4]}
    assert read('"name"\n"Lee, Ann"\n"Roy, Bo"\n').cells == {"name": ["Lee, Ann", "Roy, Bo"]}


def test_the_accounting_formats_dash_leaves_a_column_of_numbers(read):
    table = read('item,a,b\nrent," $1,200.00 ",2.5 €\nfood," $-   ", - €\nfuel," $(50.00)",1.5 €\n')
    assert (table.cells["a"], table.cells["b"]) == ([1200, None, -50], [2.5, None, 1.5])


def test_last_rows_that_only_open_like_remarks_are_data(read):
    rows = "item,cost,note\nPens,5,blue\nInk,6,\nPrinted flyers,70,\nEnd of lease,300,\n"
    for remark in ("", "Printed,2025-03-14,\n", "\nPage,1,\n"):
        assert read(rows + remark).cells["cost"] == [5, 6, 70, 300]


@pytest.mark.parametrize("ending", ["All regions,35\n", "Total,35\nVAT,7\nAmount due,42\n"])
def test_a_total_under_another_name_is_a_doubt(read, ending):
    assert "is the sum of other rows" in read(f"region,sales\nN,10\nS,20\nE,5\n{ending}").doubted
    assert not read("region,rank\nN,1\nS,2\nE,3\n").doubts


@pytest.mark.parametrize(
    ("late", "kind", "value"),
    [
        ("", "integer", None),
        ("2.5", "number", 2.5),
        ("1e3", "number", 1000),
        ("007", "text", "007"),
        ("1" * 17, "text", "1" * 17),
    ],
)
def test_a_large_file_of_integers_with_gaps_and_codes_reads_as_a_small_one(
    read, monkeypatch, late, kind, value
):
    text = "a,b,c\n" + "1,,03\n40,50,6\n" * 10_000 + f"7,{late},9\n" + "1,2,3\n" * 500
    small = read(text)
    monkeypatch.setattr("mayirun.worker.tables.csv_parser._BLOCK_BYTES", 0)
    large = read(text)
    assert (large.types[1], large.cells["b"][20_000]) == (kind, value)
    assert large.frame.equals(small.frame) and large.decimal == small.decimal
