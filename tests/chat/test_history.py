"""A long chat's messages are kept in memory, and must never differ from the store's."""

from contextlib import closing

import pytest

from mayirun.chat.open_chat import LONG_CHAT, ChatRegistry
from mayirun.errors import Refusal
from mayirun.messages import Text
from mayirun.store.chats import ChatStore
from mayirun.store.database import Database
from mayirun.store.sessions import OWNER


@pytest.fixture
def chat(tmp_path):
    with closing(Database(tmp_path / "chats.db")) as database:
        chat = ChatRegistry(ChatStore(database)).open(OWNER, "longerchat")
        with chat.change():
            chat.create()
            for number in range(LONG_CHAT):
                chat.append("user", Text(str(number)))
        yield chat


def rewrite(chat, message):
    chat.store.save_parts(message.id, (Text("changed"),))
    chat.touch(message.id)


def test_changes_show_in_a_long_history(chat):
    first, *_, last = chat.history()
    with chat.change():
        rewrite(chat, first)
    chat.store.save_parts(last.id, (Text("still streaming"),))
    assert chat.history() == chat.store.history(chat.info())


def test_a_change_that_fails_leaves_no_trace(chat):
    before = chat.history()
    with pytest.raises(Refusal), chat.change():
        rewrite(chat, before[0])
        assert chat.history()[0].text == "changed"
        raise Refusal("The disk is full.")
    assert chat.history() == before


def test_a_viewer_is_not_sent_a_changed_message_of_another_branch(chat):
    first, second, *_ = chat.history()
    with chat.change():
        chat.update(head=first.id)
        beside = chat.append("user", Text("instead"))
    assert [message.id for message in chat.stored({first.id, second.id, beside}).messages] == [
        first.id,
        beside,
    ]
