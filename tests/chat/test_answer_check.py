import pytest

from mayirun.attached_files import Column, File, Table
from mayirun.chat import answer_check
from mayirun.errors import Conflict
from mayirun.messages import Call, Message, Output, Result, Text
from tests.support.model import fence


def check(chat):
    chat.chat_service.check_answer(chat.current, chat.last.id)
    return chat.settle()


@pytest.fixture
def answered(chat, model):
    model.say(fence("print(500 * 1234)"), "500 of them cost 617,000.")
    chat.send("What do 500 cost?")
    chat.approve()
    return chat


def test_the_second_way_waits_at_a_card_and_never_sees_the_result(answered, model):
    model.say(fence("print(sum([1234] * 500))"), "617,000.")
    assert check(answered).state == "awaiting"
    assert "What do 500 cost?" in model.told and "print(500 * 1234)" in model.told
    assert "617" not in str(model.requests[-1]["messages"])
    answered.approve()
    assert [note.text for note in answered.last.notes] == ["The second way agrees: it also gives 617,000."]


def test_another_result_is_pointed_out(answered, model):
    model.say(fence("print(500 + 1234)"), "1734.")
    check(answered)
    answered.approve()
    assert "does not give 617,000" in answered.last.notes[0].text


def test_the_same_code_checks_nothing(answered, model):
    model.say(fence("print(500*1234)"), "617,000.")
    check(answered)
    answered.approve()
    assert answered.last.notes == (answer_check.SAME_CODE,)


def test_words_alone_check_nothing(answered, model):
    model.say("Yes, that is right.")
    check(answered)
    assert answered.last.notes == (answer_check.UNKNOWN,)


@pytest.mark.parametrize(
    ("printed", "answer", "again", "verdict"),
    [
        ("Lyon", "Lyon.", "Lyon", "also gives Lyon."),
        ("Lyon", "Lyon.", "Bern", "does not give Lyon"),
        ("Lyon", "Lyon.", "Bern 900 Lyon 100", "not checked"),
        ("Lyon 1200", "Lyon, with 1,200.", "Lyon 950", "does not give 1,200"),
        ("Lyon 1200", "Lyon, with 1,200.", "1200.0", "also gives 1,200."),
        ("42.5", "It is 42.5.\n\nThat covers 100 days.", "n=100 mean=77.1", "does not give 42.5"),
        ("-0.85", "It is -0.85.", "0.85", "does not give 0.85"),
        ("1.5", "It is 1.5.", "1520", "does not give 1.5"),
        ("0", "There are 0.", "0    17", "does not give 0"),
        ("33.333", "It is 33.33.", "33.3", "also gives 33.33."),
    ],
)
def test_names_and_figures_are_compared(printed, answer, again, verdict):
    def ran(text, code):
        result = Result((Output.plain("stdout", text),))
        call = Call("id", 2, 1, 0, "code_interpreter", {"code": code}, "fence", "finished", result=result)
        return Message(0, None, "assistant", calls=(call,))

    table = Table("tills", 2, (Column("shop", "text"),), (("Lyon",), ("Bern",)))
    history = [
        Message(0, None, "app", file=File("tills.csv", 1, tables=(table,))),
        Message(0, None, "user", (Text("Lyon or Bern?"),)),
        ran(printed, "one()"),
        Message(0, None, "assistant", (Text(answer),)),
        Message(0, None, "user", answer_check.REQUEST),
        ran(again, "two()"),
    ]
    assert verdict in answer_check.verdict(history)[0].text


def test_a_second_press_starts_nothing(answered, model):
    model.say("Yes.")
    first = answered.last.id
    check(answered)
    with pytest.raises(Conflict, match="latest answer"):
        answered.chat_service.check_answer(answered.current, first)
