"""Which attempts fold, and under what."""

from dataclasses import replace

import pytest

from mayirun.messages import Call, Effect, Message, Note, Output, Result, Text
from mayirun.web.render.attempts import REACH, find_folds

ERROR = Output.plain("error", "NameError")


def history(*replies, result=None):
    """A reply is "user", "answer", or its calls' states. A call is named for its message and its place there."""
    messages = []
    for number, reply in enumerate(replies, 1):
        role = "user" if reply == "user" else "app" if reply.startswith("own") else "assistant"
        states = [] if reply in ("user", "answer") else reply.removeprefix("own").split()
        calls = [
            Call(f"{number}.{at}", number, 1, at, "code_interpreter", {}, "fence", state, result=result)
            for at, state in enumerate(states)
        ]
        messages.append(Message(number, number - 1 or None, role, (Text("Words."),), tuple(calls)))
    return messages


def folded(*replies):
    return {
        worked: [each.call.id for attempt in attempts for each in attempt.calls]
        for worked, attempts in find_folds(history(*replies)).under.items()
    }


def test_failures_fold_under_the_next_run_that_works_with_the_words_between():
    replies = ("user", "skipped", "timed_out", "finished", "failed", "finished", "failed", "answer")
    assert folded(*replies) == {"4.0": ["2.0", "3.0"], "6.0": ["5.0"]}
    assert find_folds(history(*replies)).words == {3, 4, 6}


def test_a_new_request_or_an_answer_makes_nothing_good():
    assert folded("failed", "user", "finished") == folded("failed", "answer", "finished") == {}


def test_the_person_s_own_runs_and_decisions_stay():
    assert folded("own failed", "finished") == folded("failed", "own finished") == {}
    assert folded("failed", "cancelled", "stopped", "finished") == {"4.0": ["1.0"]}


def test_a_call_of_the_same_reply_makes_nothing_good():
    assert folded("failed finished") == {}
    assert folded("failed finished", "finished") == {"2.0": ["1.0"]}


@pytest.mark.parametrize("reply", ["failed finished", "own failed finished"])
def test_the_same_code_after_an_install_does(reply):
    (message,) = history(reply)
    failure, retry = message.calls
    folds = find_folds([replace(message, calls=(failure, replace(retry, position=0, form="install")))])
    assert (list(folds.under), list(folds.calls), folds.words) == ([retry.id], [failure.id], set())


def test_a_fold_reaches_no_further_than_a_page_looks():
    assert len(folded(*["failed"] * (REACH + 5), "finished")[f"{REACH + 6}.0"]) == REACH


def test_results_and_effects_stay_in_place():
    def first(**result):
        return find_folds(history("failed", "finished", result=Result(**result))).calls["1.0"]

    warning, printed = Output.plain("stderr", "Careful"), Output.plain("stdout", "12")
    assert not first(outputs=(warning, ERROR)).leaves_something
    assert first(outputs=(warning, ERROR)).errors == [warning, ERROR]
    assert first(outputs=(ERROR,), effects=(Effect("`x` changed"),)).leaves_something
    assert first(notes=(Note("They are gone.", "variables_lost"),)).leaves_something
    with_result = first(outputs=(printed, ERROR))
    assert (with_result.leaves_something, with_result.results, with_result.errors) == (
        True,
        [printed],
        [ERROR],
    )
