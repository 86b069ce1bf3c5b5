"""The benchmark of answers tells right from wrong, and keeps its final questions apart."""

from pathlib import Path

import pytest

from benchmarks.answers.questions import Question, split
from benchmarks.answers.reply_cache import ReplyCache
from benchmarks.answers.scoring import interval, is_right
from mayirun.models.protocol import CancelHandle, Content, Finish, Request


@pytest.mark.parametrize(
    ("answers", "right", "wrong"),
    [
        (["-0.288"], "It is -0.2879.", "It is 0.2879."),
        (["21521.25"], "We took €21,521.25.", "We took 215,212.50."),
        (["410.9"], "410.90", "410.94"),
        (["0.15", "0.04"], "@a[0.15] @b[0.04]", "@a[0.15] @b[0.4]"),
        (["8"], "Eight legs.", "18 legs."),
        (["12000"], "Es sind 12.000 Euro.", "Es sind 1.200 Euro."),
        (["10"], "5 and 5.\nSo 10 in all.", "First 4.\nThen 10.\nSo 14 in all."),
        (["Lyon"], "lyon, ahead of Bern.", "Bern, ahead of Lyon."),
        (["Lyon"], "It is Lyon.", "Lyon, Bern, Graz or Porto."),
        (["16"], "It is 16.", "```python\nprint(16)\n```"),
    ],
)
def test_an_answer_is_judged(tmp_path, answers, right, wrong):
    (table := tmp_path / "t.csv").write_text("city\nLyon\nBern\nGraz\nPorto\n")
    question = Question("id", "Which?", tuple(answers), table)
    assert (is_right(question, right), is_right(question, wrong)) == (True, False)


def test_the_interval_is_wilsons():
    assert interval(21, 30) == pytest.approx((0.5212, 0.8334), abs=1e-4)


def test_no_table_is_in_both_parts():
    asked = [Question(str(n), "", file=Path(name)) for n, name in enumerate("abcacd")]
    assert [[one.id for one in split(asked, part)] for part in ("tuning", "final")] == [
        ["0", "1", "3"],
        ["2", "4", "5"],
    ]


def test_a_request_is_sent_once(tmp_path):
    sent, reply = [], [Content("Hi"), Finish("stop")]

    def stream(request, _):
        sent.append(request.messages[0]["content"])
        yield from reply

    for text in "aba":
        request = Request("m", [{"role": "user", "content": text}])
        assert list(ReplyCache(tmp_path, stream).stream(request, CancelHandle())) == reply
    assert sent == ["a", "b"]
