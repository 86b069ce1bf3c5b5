import pytest

from mayirun.chat.answer_check import AGREES, UNKNOWN
from mayirun.errors import Conflict
from tests.support.model import fence

CSV = b"shop,takings\nLyon,1200.5\nBern,3.25\n"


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
    assert answered.last.notes == (AGREES,)


def test_another_result_is_pointed_out(answered, model):
    model.say(fence("print(500 + 1234)"), "1734.")
    check(answered)
    answered.approve()
    assert "does not give 617,000" in answered.last.notes[0].text


def test_words_alone_check_nothing(answered, model):
    model.say("Yes, that is right.")
    check(answered)
    assert answered.last.notes == (UNKNOWN,)


@pytest.mark.parametrize(("second", "agrees"), [("idxmax", True), ("idxmin", False)])
def test_a_named_value_is_compared(chat, model, second, agrees):
    chat.attach("tills.csv", CSV)
    model.say(
        fence("print(tills.shop[0])"), "Lyon.", fence(f"print(tills.shop[tills.takings.{second}()])"), "So."
    )
    chat.send("Which shop took most?")
    chat.approve()
    check(chat)
    chat.approve()
    assert (chat.last.notes == (AGREES,)) == agrees


def test_a_second_press_starts_nothing(answered, model):
    model.say("Yes.")
    first = answered.last.id
    check(answered)
    with pytest.raises(Conflict, match="latest answer"):
        answered.chat_service.check_answer(answered.current, first)
