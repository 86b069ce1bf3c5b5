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


@pytest.mark.parametrize(
    "text",
    [
        "Artikel;Preis, netto\nA;1,5\nB;2,5\nC;3,5\nQuelle: Shop, 2024\n",
        "Umsatz Nord, Mai\nName;Menge;Preis, EUR\nAnn;1;1,5\nBob;5;2,5\nCy;2;3,5\n",
        "2024-01-01; 1,5\n2024-01-02; 2,5\n2024-01-03; 3,5\n",
        "Name; Betrag,EUR\nA; 1,5\nB; 2,5\nC; 3,5\n",
    ],
)
def test_decimal_commas_are_not_taken_for_the_separator(read, text):
    assert list(read(text).cells.values())[-1] == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    "text",
    [
        "name,age,notes\nAnn,unknown\nBob,30\nCy,40\n",
        "name,lead,zinc\nAnn,<0.5,<0.1\nBob,<0.2,ND\nCy,2.2,5.0\n",
        "name,mg/l,mg/l\nAnn,<0.5,<0.1\nBob,1.2,3.4\nCy,2.2,5.0\n",
        "name,users,storage\nAnn,Unlimited,Custom\nBob,50,100\nCy,1,5\n",
        "name,Q1-2024,Q2-2024\nAnn,1-0,2-2\nBob,3-1,0-0\nCy,2-1,1-1\n",
        "name,amount\nAnn,10,x\nBob,20,y\nCy,30,z\n",
    ],
)
def test_odd_first_rows_stay_data_under_their_header(read, text):
    assert read(text).cells["name"] == ["Ann", "Bob", "Cy"]


@pytest.mark.parametrize(
    "amounts", ["100 200 300 57 357", "4 5.5 9.5 1.8 11.3", "80 80 15 95", "600 150 200 250"]
)
def test_sums_among_round_or_small_amounts_are_a_doubt(read, amounts):
    assert "sum of other rows" in read("text,amount\n" + "".join(f"x,{n}\n" for n in amounts.split())).doubted


def test_utf_16_is_told_from_stray_nuls(read):
    assert read("имя\tцена\r\nАня\t1\r\nБоря\t2\r\n".encode("utf-16-be")).cells["цена"] == [1, 2]
    assert read(b"k,v,w\na,1,x\nb,2,\0\n\0,3,y\n").cells["v"] == [1, 2, 3]
