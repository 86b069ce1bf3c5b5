"""Grids, from a DataFrame to the rows of a page."""

import pandas as pd
import pytest

from mayirun.errors import Refusal
from mayirun.web import grids
from mayirun.worker import grids as writer

TOWNS = pd.DataFrame(
    {
        "town": ["Örebro", "oslo", 'Be,"rn\n', None, "Zug*"],
        "net sales": [10.5, 9, None, -float("inf"), 100],
        "code": ["007", "10", "9", "=1+1", "a>b"],
    }
)


@pytest.fixture
def written(tmp_path):
    def written(frame, deadline=float("inf")):
        with (path := tmp_path / "output-1.csv").open("wb") as file:
            writer.write(frame, file, deadline)
        return path

    return written


@pytest.mark.parametrize(
    ("view", "codes"),
    [
        ({}, "007 10 9 =1+1 a>b"),
        ({"sort": 2}, "=1+1 10 007 a>b 9"),
        ({"sort": -2}, "a>b 007 10 =1+1 9"),
        ({"sort": 1}, "9 10 a>b 007 =1+1"),
        ({"sort": 99, "page": 99}, "007 10 9 =1+1 a>b"),
        ({"filter": "öRE"}, "007"),
        ({"filter": "*"}, "a>b"),
        ({"filter": "a>b"}, "a>b"),
        ({"filter": "Net Sales > 9.5"}, "007 a>b"),
        ({"filter": "net sales>=9; o", "sort": 2}, "10 007"),
        ({"filter": "town == 'OSLO'"}, "10"),
        ({"filter": "town = öREBRO"}, "007"),
        ({"filter": "town != oslo"}, "007 9 =1+1 a>b"),
        ({"filter": "town ="}, "=1+1"),
        ({"filter": "') OR 1 --"}, ""),
    ],
)
def test_rows_are_sorted_and_filtered(written, view, codes):
    page = grids.read_page(written(TOWNS), grids.View(**view))
    assert [row[2] for row in page.rows] == codes.split() and page.matches == len(page.rows)


@pytest.mark.parametrize(
    "column",
    [pd.Categorical([2, 100, 9, 10]), pd.to_timedelta([2, 100, 9.5, 9.25], "D"), [0, 2**60 + 1, 2**60, 9]],
)
def test_what_is_a_number_in_spirit_sorts_as_one(written, column):
    frame = pd.DataFrame({"n": column, "at": list("abcd")})
    page = grids.read_page(written(frame), grids.View("n > 5", sort=1))
    assert [row[1] for row in page.rows] == list(frame.sort_values("n")["at"])[1:]


def test_a_number_is_compared_only_with_a_number(written):
    with pytest.raises(Refusal, match="net sales holds numbers"):
        grids.read_page(written(TOWNS), grids.View("net sales > much"))


def test_labels_of_rows_and_columns_are_kept(written):
    frame = TOWNS.groupby(["code", "town"]).agg({"net sales": ["sum", "count"]})
    page = grids.read_page(written(frame), grids.View())
    assert page.grid.columns == ["code", "town", "net sales sum", "net sales count"]
    assert page.rows[0] == ["007", "Örebro", "10.5", "1"]


def test_a_lone_column_keeps_its_gaps_and_digits(written):
    page = grids.read_page(written(pd.DataFrame({"n": [10**30 + 1, None, 2]})), grids.View(sort=-1))
    assert page.rows == [[str(10**30 + 1)], ["2"], [""]]


def test_a_frame_that_is_too_long_says_how_much_is_kept(written, monkeypatch):
    monkeypatch.setattr(writer, "MAX_CELLS", 7)
    grid = grids.read_page(written(TOWNS), grids.View()).grid
    assert (grid.kept, grid.total) == (2, 5)
    monkeypatch.setattr(writer, "CELLS_AT_ONCE", 3)
    page = grids.read_page(written(TOWNS, deadline=0), grids.View())
    assert (page.grid.kept, len(page.rows)) == (1, 1)


@pytest.mark.parametrize("rest", ["", "a\nnumber\n" + ',"\n"' * 400_000, "a\nnumber\n1,2\n", "a,b\nnumber\n"])
def test_a_file_that_no_frame_gave_is_refused(tmp_path, rest):
    (path := tmp_path / "output-1.csv").write_text("1,1\n" + rest)
    with pytest.raises(Refusal, match="write it to a file"):
        grids.read_page(path, grids.View(sort=1))
