import pytest

from mayirun.chat import miscopied_numbers
from mayirun.messages import Call, Message, Output, Result, Text
from tests.support.model import fence

FACTORIAL = "10333147966386144929666651337523200000000"


def find(answer, printed, question="How much?"):
    call = Call(
        "id",
        2,
        1,
        0,
        "code_interpreter",
        {"code": "run()"},
        "fence",
        "finished",
        result=Result((Output.plain("stdout", printed),)),
    )
    return miscopied_numbers.find(
        answer, [Message(1, None, "user", (Text(question),)), Message(2, 1, "assistant", calls=(call,))]
    )


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("0.2897", "0.2879033166650653"),
        ("617,100", "617000"),
        ("3,669.6", "3669.5"),
        ("2.66", "2.6666666666666665"),
        ("1235467", "1234567"),
        ("8234567", "1234567"),
        ("123567", "1234567"),
        (FACTORIAL[:-1], FACTORIAL),
        (FACTORIAL.replace("6513", "6531"), FACTORIAL),
        ("2049", "2047"),
        ("1.04e40", "1.0333e+40"),
    ],
)
def test_a_miscopy_is_found(written, printed):
    assert find(f"It is about **-{written}**.", f"total:-{printed}\n") == ((written, f"-{printed}"),)


@pytest.mark.parametrize(
    ("answer", "printed"),
    [
        ("It is -0.2879, or 0.288.", "-0.2879033166650653"),
        ("About 617,000 or 616,990.", "616987"),
        ("$3,669.50 in all", "3669.5"),
        ("2.68 or 2.67", "2.675"),
        ("0.300", "0.30000000000000004"),
        ("12.3%", "0.12345 12.4"),
        ("1.23 million", "1234567 1.24"),
        (f"{int(FACTORIAL):,}", FACTORIAL),
        ("10,333,000,000,000,000,000,000,000,000,000,000,000,000", FACTORIAL),
        ("In 2024, on 2025-03-04 at 10:30", "2025 1031"),
        ("There are 98 of them", "99"),
        ("Half of it is 500.5", "1001"),
        ("From your 1,000 you get 1,005", "1005.0"),
        ("It is 1001", "A:1001 1002"),
        ("It is 1001", "A,1001,1002"),
        ("It is 1450.7", " ".join(f"{n}.66" for n in range(1000, 1500))),
        ("Both 1001 and 1002", "1001\n1002"),
    ],
)
def test_a_rounding_or_another_figure_is_left_alone(answer, printed):
    assert find(answer, printed, "What does 1000 become?") == ()


def test_units_and_percentages():
    assert find("617100kg, or 12.43%", "617000 0.12345") == (("617100", "617000"), ("12.43", "0.12345"))


def test_an_earlier_result_may_be_quoted(chat, model):
    model.say(
        fence("print(500 * 1234)"), "617,000.", fence("print(500 * 1237)"), "Up from 617,000 to 618,500."
    )
    for _ in range(2):
        chat.send()
        chat.approve()
    assert chat.last.slips == ()


def test_it_is_stored_with_its_own_answer_only(chat, model):
    model.say(fence("print(500 * 1234)"), "That makes 617,100.", "Rather 617,200.", "Yes.")
    chat.send()
    chat.approve()
    chat.restart()
    assert chat.last.slips == (("617,100", "617000"),)
    chat.chat_service.regenerate(chat.current, chat.last.id)
    chat.settle()
    assert chat.last.slips == (("617,200", "617000"),)
    chat.send()
    assert chat.last.slips == ()
