"""Files in which the header, the separator or a total is easily mistaken."""

import pytest

RULES = "".join(f"# Rule {n}: keep it dry, and hang it up\n" for n in range(12))
READINGS = "2025-01-01,4,3\n2025-01-02,5,6\n2025-01-03,7,2\n"


@pytest.mark.parametrize("preamble", [RULES, "Keep it dry, and hang it up\n" * 3, RULES.replace(", ", ",")])
def test_lines_above_the_table_do_not_choose_the_separator(read, preamble):
    table = read(f"{preamble}\nname|weight|shelf\nsaw|600|A\nawl|45|B\nfile|130|A\n")
    assert table.cells["weight"] == [600, 45, 130]


@pytest.mark.parametrize("inner", ["; ", ";", " | "])
def test_a_separator_inside_most_labels_does_not_win(read, inner):
    rows = "".join(f"F{n},Dwellings{inner}Count{inner}Kind {n}\n" for n in range(36))
    table = read(f"code,label\nid,Record\narea,District\n{rows}")
    assert (list(table.frame), table.rows) == (["code", "label"], 38)


def test_two_separators_that_fit_are_a_doubt(read):
    assert "a comma also fits" in read("name,first;town\nLee,Ann;Bonn\nRoy,Bo;Ulm\n").doubted
    assert "also fits" not in read("nut;1,5\nbolt;2,25\nnail;0,1\n").doubted


@pytest.mark.parametrize(
    "title", ["Saved as new run,Sample 7 on Monday, March 3 2025", "Run,7,2025-03-03,ok"]
)
def test_a_title_with_more_cells_than_the_table(read, title):
    table = read(f"{title}\nnm,%T\n400,91.5\n410,92\n420,93.5\n")
    assert table.cells == {"nm": [400, 410, 420], "%T": [91.5, 92, 93.5]}


@pytest.mark.parametrize(
    "more",
    ["ISO 8601,C,m/s\nDay,Air temperature,Wind speed\n", "The day of reading,How warm was the air?,Wind\n"],
)
def test_further_header_rows_leave_numbers_as_numbers(read, more):
    table = read(f"day,temp,wind\n{more}{READINGS}")
    assert (table.cells["temp"], table.types[0]) == ([4, 5, 7], "date")
    assert "row 2" in table.noted + table.doubted


@pytest.mark.parametrize("upper", ["shop,Q1,Q1,Q2,Q2", "shop,Q1,,Q2,"])
def test_names_under_groups_are_joined(read, upper):
    table = read(f"{upper}\n,in,out,in,out\nA,1,2,3,4\nB,5,6,7,9\n")
    assert list(table.frame) == ["shop", "Q1 in", "Q1 out", "Q2 in", "Q2 out"]


def test_row_names_as_r_writes_them(read):
    table = read('"girth";"height"\n"t1";8;70\n"t2";9;65\n"t3";11;63\n')
    assert (table.cells["height"], "one name short" in table.doubted) == ([70, 65, 63], True)


@pytest.mark.parametrize("cell", ["https://example.org/{}", "{}@example.org", "/srv/{}.txt"])
def test_text_with_no_header_keeps_its_first_row(read, cell):
    rows = "".join(f"{name},{cell.format(name.lower())}\n" for name in ("Bread", "Knives", "Soups"))
    assert (read(rows).rows, "header row" in read(rows).doubted) == (3, True)
    assert (list(read(f"Title,Where\n{rows}").frame), read(f"Title,Where\n{rows}").doubts) == (
        ["Title", "Where"],
        [],
    )


def test_a_first_row_of_text_that_does_not_stand_out_is_a_doubt(read):
    rows = "Ann,Bonn\nBob,Ulm\nCy,Kiel\n"
    assert "may be data" in read(rows).doubted
    assert read(f"name,town\n{rows}").doubts == []


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_a_nul_character_is_left_out(read, encoding):
    table = read("Stück;flag;balance\r\nA1;Y;100\r\nA2;\0;250\r\nA3;N;40\r\n".encode(encoding))
    assert (table.cells["flag"], table.cells["balance"]) == (["Y", None, "N"], [100, 250, 40])
    assert "line 3" in table.doubted


@pytest.mark.parametrize("label", ["Nettobetrag", "Välisumma", "Before tax"])
def test_a_subtotal_in_any_language_is_a_doubt(read, label):
    table = read(f"Posten;Menge;Betrag\nStuhl;2;100,00\nTisch;1;50,50\n{label};;150,50\nMwSt;;28,60\n")
    assert f'Row 4 ("{label}, 150,50") is the sum' in table.doubted
    assert not read("n,price\n1,100\n2,200\n3,300\n4,400\n5,70\n").doubts
