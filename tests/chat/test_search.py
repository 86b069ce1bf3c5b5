import pytest

from mayirun.chat import options
from mayirun.messages import Text
from mayirun.store.search import BATCH, END, START
from tests.support.model import fence


def titles(chat, words, person=1):
    return [hit.title for hit in chat.services.search.find(person, words, 10)]


def test_words_are_found_wherever_they_stand(chat, model):
    model.say(fence("print('wom' + 'bat', 'tabulate')"), "The Café is in 東京都の渋谷.", "Nothing.")
    chat.attach("ledger.md", b"x")
    chat.send("first question")
    chat.approve()
    chat.switch("chat000000000002")
    chat.send("second question")
    options.rename(chat.current, "Überblick")

    for words in ("cafe", "CAFÉ is", "渋谷", "京都", "wombat", "tabul", "ledger", "question first"):
        assert titles(chat, words) == ["first question"], words
    assert titles(chat, "question") == ["first question", "Überblick"]
    assert titles(chat, "überb") == ["Überblick"]
    assert titles(chat, "谷渋") == titles(chat, "cafe second") == titles(chat, "cafe", person=2) == []
    assert f"東{START}京都{END}の" in chat.services.search.find(1, "京都", 1)[0].excerpt

    chat.switch("chat000000000001")
    chat.chat_service.delete(chat.current)
    assert titles(chat, "wombat") == []


@pytest.mark.parametrize(
    "words", ['"', "a OR", "owner:2", 'x") OR (owner:"1', "NEAR(", "*", "%", "\x00a", "-", "_ ^"]
)
def test_no_query_is_syntax(chat, model, words):
    model.say("Hello.")
    chat.send("Hi")
    assert titles(chat, words) == []


def test_one_chat_full_of_matches_hides_no_other(chat):
    for name, count in (("chat000000000001", 1), ("chat000000000002", 2 * BATCH)):
        chat.switch(name)
        with chat.current.change():
            chat.current.repo.create()
            for _ in range(count):
                chat.current.repo.append("user", Text("needle"))
    assert len(titles(chat, "needle")) == 2
