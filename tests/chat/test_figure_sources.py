import pytest

from mayirun.chat import figure_sources
from mayirun.chat.figure_sources import NO_SUCCESS
from mayirun.messages import Call, Message, Output, Result, Text
from mayirun.web.render.markdown import render
from tests.support.model import fence


def find(answer, printed, question="How much?"):
    result = Result((Output.plain("stdout", printed),))
    call = Call("id", 2, 1, 0, "code_interpreter", {"code": "run()"}, "fence", "finished", result=result)
    history = [Message(1, None, "user", (Text(question),)), Message(2, 1, "assistant", calls=(call,))]
    return figure_sources.find(answer, history)


@pytest.mark.parametrize(
    ("answer", "printed", "figure"),
    [
        ("It is -0.288.", "-0.2879033", "0.288"),
        ("$3,669.50 in all", "3669.5", "3,669.50"),
        ("Es sind 3.669,50 €.", "3669.5", "3.669,50"),
        ("Environ 2,7.", "2.6666", "2,7"),
        ("About 617,000.", "616987", "617,000"),
        ("1.2 million", "1234567", "1.2"),
        ("12.3 %", "0.12345", "12.3"),
        ("@mean[21144.08]", "np.float64(21144.0796)", "21144.08"),
        ("It is 1002.", "A,1001,1002", "1002"),
        ("p = 3.2e-05", "3.2311e-05", "3.2e-05"),
        ("About 2 million", "2013456", "2"),
        ("Soit 1 234 567,89 €", "1234567.89", "1 234 567,89"),
        ("$1{,}234{,}567$", "1234567", "1,234,567"),
        ("₹12,34,567", "1234567", "12,34,567"),
        ("It is 345.", "12 345", "345"),
        ("共有12个", "12", "12"),
    ],
)
def test_a_figure_is_traced_to_its_run(answer, printed, figure):
    found = find(answer, printed)
    assert (found.runs, found.warnings) == ({figure: "id"}, [])


@pytest.mark.parametrize(
    ("figure", "printed"),
    [("10", "12"), ("3.2", "3200"), ("0.29", "0.2849"), ("7", "nan"), ("100,000", "140000")],
)
def test_a_figure_that_no_run_printed_is_named(figure, printed):
    (warning,) = find(f"It is {figure}.", printed).warnings
    assert f"No run printed {figure}." in warning.text


def test_what_is_no_result_needs_no_source():
    answer = "1. Of your 250, Q3 came on 2025-03-04 at 10:30.\n```\nx = 99\n```"
    assert find(answer, "", question="Take 250.").unsourced == []


def test_figures_are_links_or_marks_in_the_page():
    answer = "It is 42, [see 42](a.csv), not 17."
    page = render(answer, "/c/x", 3, sources=find(answer, "42"))
    assert page.count('href="#outputs-id"') == 1 and 'title="No run printed this">17</mark>' in page


def test_an_answer_after_only_failed_runs_has_a_warning(chat, model):
    model.say(fence("1 / 0"), "Lyon sold most.", "You are welcome.")
    chat.send()
    chat.approve()
    assert [note.text for note in chat.last.notes] == [NO_SUCCESS]
    chat.send()
    assert chat.last.notes == ()


def test_only_rows_that_the_model_saw_are_a_source(chat, model):
    chat.attach(
        "long.csv", b"item,n\n" + b"".join(b"a long name for item%d,%d\n" % (n, n + 400) for n in range(150))
    )
    model.say("It is 437.", "It is 437.")
    chat.send("What is the mean n?")
    assert "No run printed 437" in chat.last.notes[0].text
    chat.send("Which item has 437?")
    assert chat.last.notes == ()


def test_what_a_run_changed_is_a_source(chat, model):
    chat.attach("trial.csv", b"id\n" + b"".join(b"%d\n" % n for n in range(300)))
    model.say(fence("df = df[df.id % 7 == 6]\nprint('Done')"), "That leaves 42 rows.")
    chat.send()
    chat.approve()
    assert chat.last.text == "That leaves 42 rows." and chat.last.notes == ()


def test_a_figure_in_a_chat_without_runs_or_tables_gets_only_a_remark():
    found = figure_sources.find("It is 8,849 m high.", [Message(1, None, "user", (Text("How high?"),))])
    assert found.lacks_run and not found.warnings
