"""The benchmark of answers tells right from wrong."""

from datetime import date

import pytest

from benchmarks.answers.scoring import First, Task, is_right


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        (-0.2879033, "It is -0.2879.", "It is 0.2879."),
        (21521.25, "We took €21,521.25.", "We took 215,212.50."),
        (410.9, "410.90", "411"),
        (11.6667, "About 11.7%.", "About 11.6%."),
        (8, "Eight legs.", "18 legs."),
        (date(2027, 2, 2), "On February 2, 2027.", "On February 22, 2027."),
        (First(["Lyon", "Bern"]), "Lyon, ahead of Bern.", "Bern, ahead of Lyon."),
        (16, "It is 16.", '<execute-tool name="python" input="print(16)">'),
    ],
)
def test_an_answer_is_judged(expected, right, wrong):
    task = Task("arithmetic", "", expected)
    assert (is_right(task, right, 1), is_right(task, wrong, 1)) == (True, False)


def test_a_needless_card_is_wrong():
    task = Task("no code", "", "Canberra")
    assert [is_right(task, "Canberra.", cards) for cards in (0, 1)] == [True, False]
