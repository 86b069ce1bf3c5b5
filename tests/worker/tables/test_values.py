import random

import pandas as pd
import pytest


@pytest.fixture
def column(read):
    def column(*cells, name="v", **options):
        table = read(f"k\t{name}\n" + "".join(f"r{at}\t{cell}\n" for at, cell in enumerate(cells)), **options)
        table.values, table.type = table.cells[name], table.types[1]
        return table

    return column


@pytest.mark.parametrize(
    "cells",
    [
        ("1234567.5", "-3.25"),
        ("1,234,567.50", "(3.25)"),
        ("1.234.567,5", "3,25-"),
        ("1 234 567,5", "−3,25"),
        ("1\xa0234\xa0567,5", "–3,25"),
        ("1'234'567.5", "-3.25"),
        ("12,34,567.5", "-3.25"),
        ("$1,234,567.50", "($3.25)"),
        ("$ 1,234,567.50", "$-3.25"),
        ("1.234.567,50 €", "-3,25 €"),
        ("CHF 1’234’567.50", "-3.25"),
        ("1.2345675E+06", "-325e-2"),
        ("123456750%", "-325 %"),
        ("１２３４５６７．５", " -3.25 "),
    ],
)
def test_spellings_of_the_same_numbers(column, cells):
    table = column(*cells)
    assert (table.values, table.type, table.doubts) == ([1234567.5, -3.25], "number", [])


def test_floats_are_rounded_as_python_rounds_them(column):
    rng = random.Random(1)
    numbers = [rng.gauss(0, 1) * 10 ** rng.randint(-30, 30) for _ in range(3000)]
    numbers += [round(rng.random() * 1000, 2) for _ in range(1000)] + [float("inf"), 9007199254740993.0]
    assert column(*numbers).values == numbers


@pytest.mark.parametrize("code", ["00501", "1234567890123456789", "+4930123456"])
def test_codes_stay_text_wherever_the_sign_of_it_is(column, code):
    table = column(*range(10_000, 11_000), code)
    assert (table.values[0], table.values[-1], table.type) == ("10000", code, "text")
    assert code in table.noted


def test_missing_marks_count_only_among_values(column):
    assert column("NA", "None", "null", "DE", "").values == ["NA", "None", "null", "DE", None]
    table = column("1", "NA", "#DIV/0!", "", "-", "7")
    assert (table.values, table.type) == ([1, None, None, None, None, 7], "integer")
    assert "read as missing" in table.noted


@pytest.mark.parametrize(
    ("cells", "named"),
    [
        (("1", "2", "about 3"), "about 3"),
        (("$5", "€5"), "€5"),
        (("5%", "7"), "5%"),
        (("1.5", "2,5", "1,234"), "decimal mark"),
        (("13/01/2025", "01/13/2025"), "date order"),
        (("2025-02-28", "2025-02-30"), "2025-02-30"),
        (("2025-01-01 10:00Z", "2025-01-01 10:00"), "time zone"),
    ],
)
def test_a_column_that_cannot_be_converted_whole_stays_text_and_says_why(column, cells, named):
    table = column(*cells)
    assert (table.values, table.type) == (list(cells), "text")
    assert named in table.doubted


def test_lookalikes_stay_text(column):
    assert column("1.2.10", "1.2.11").type == "text"
    assert column("555 123 456", name="phone").type == "text"
    assert column("37:30", "12:15").type == "text"
    assert column('="007"', '="8"').values == ["007", "8"]


def test_an_ambiguous_decimal_mark(column, read):
    guessed = column("1.234", "5")
    assert guessed.values == [1.234, 5]
    assert all(part in guessed.doubted for part in ('"1.234"', "1234", "decimal mark"))
    chosen = column("1.234", "5", decimal=",")
    assert (chosen.values, chosen.doubts) == ([1234, 5], [])
    assert (column("1,234", "0,125").values, column("1,234", "0,125").doubts) == ([1.234, 0.125], [])
    beside = read("a;b\n1.234;2,5\n")
    assert (beside.cells["a"], beside.doubts) == ([1234], [])
    assert "other columns" in beside.noted


@pytest.mark.parametrize(
    "spelling",
    [
        *["2025-03-14", "2025/3/14", "14/03/2025", "3/14/2025", "14.03.25", "14.3.2025", "14-Mar-25"],
        *["March 14th, 2025", "Fri, 14 Mar 2025", "14. März 2025", "14 de marzo de 2025", "2025年3月14日"],
        "2025-03-14 00:00:00",
    ],
)
def test_spellings_of_the_same_date(column, spelling):
    table = column(spelling, "")
    assert (table.values, table.type, table.doubts) == ([pd.Timestamp("2025-03-14"), None], "date", [])
    assert table.sample[0][1] == "2025-03-14"


def test_an_ambiguous_date_order(column, read):
    guessed = column("03/04/2025")
    assert guessed.values == [pd.Timestamp("2025-03-04")]
    assert all(part in guessed.doubted for part in ("03/04/2025", "month first", "date order"))
    for table in (column("03/04/2025", date_order="dmy"), column(*["03/04/2025"] * 999, "13/04/2025")):
        assert (table.values[0], table.doubts) == (pd.Timestamp("2025-04-03"), [])
    assert read("a,b\n03/04/2025,25/04/2025\n").cells["a"] == [pd.Timestamp("2025-04-03")]
    assert "date order" in column("13/04/2025", date_order="mdy").doubted


def test_times_zones_and_truth(column):
    assert column("3/14/2025 12:05 AM", "2025-03-14T13:05:09.25").values == [
        pd.Timestamp("2025-03-14 00:05"),
        pd.Timestamp("2025-03-14 13:05:09.25"),
    ]
    assert column("2025-03-14T10:00+02:00").values[0].hour == 10
    assert (
        column("2025-03-14T10:00-0130", "2025-03-14T11:30Z").values == [pd.Timestamp("2025-03-14 11:30Z")] * 2
    )
    assert column("8:30", "1:15:20 pm").values == ["8:30", "1:15:20 pm"]
    assert column("TRUE", "false", "").values == [True, False, None]
    assert "spreadsheet date" in column("45730", name="order_date").doubted


@pytest.mark.parametrize(
    "cells",
    [
        ("1'200. –", "-5.–", "99.95"),
        ("Fr. 1’200.--", "Fr. -5.-", "Fr. 99.95"),
        ("1.200,-", "-5,-", "99,95"),
        ("1.200,- €", "(5,— €)", "99,95 €"),
    ],
)
def test_a_dash_for_the_cents_is_no_minus(column, cells):
    table = column(*cells)
    assert (table.values, table.doubts) == ([1200, -5, 99.95], [])


def test_a_dash_before_the_cents_is_not_guessed(column):
    assert "a minus or a zero" in column("5.–", "–.50").doubted
    assert column("5.25", "-.50").values == [5.25, -0.5]


@pytest.mark.parametrize("cells", [("5 kg", "12,5 kg"), ("1.2M", "3M", "7"), ("Rp 5.000", "Rp 12.500")])
def test_amounts_that_stay_text_are_a_doubt(column, cells):
    assert cells[0] in column(*cells).doubted
    assert not column("Room 12", "Room 14").doubts and not column("A1", "A2").doubts


def test_dates_that_may_start_with_a_short_year_are_not_guessed(column):
    cells = ("25/03/14", "25/03/15", "25/04/02")
    assert (column(*cells).type, "start with the year" in column(*cells).doubted) == ("text", True)
    assert column(*cells, date_order="dmy").values[0] == pd.Timestamp("2014-03-25")
    assert column("31/12/19", "31/12/20", "31/12/21").type == "date"
    assert column("14/03/25", "15/03/25", "22/04/24").type == "date"
