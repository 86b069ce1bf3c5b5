"""A long chat's messages are kept in memory, and must never differ from the store's."""

from contextlib import closing

import pytest

from mayirun.chat.open_chat import LONG_CHAT
from mayirun.chat.registry import ChatRegistry
from mayirun.chat.updates import read_state
from mayirun.errors import Refusal
from mayirun.messages import Text
from mayirun.store.chat_list import ChatList
from mayirun.store.database import Database
from mayirun.store.owner import OWNER


@pytest.fixture
def chat(tmp_path):
    with closing(Database(tmp_path / "chats.db")) as database:
        chat = ChatRegistry(ChatList(database)).open(OWNER, "longerchat")
        with chat.change():
            chat.repo.create()
            for number in range(LONG_CHAT):
                chat.repo.append("user", Text(str(number)))
        yield chat


def rewrite(chat, message):
    chat.repo.save_parts(message.id, (Text("changed"),))


def test_changes_show_in_a_long_history(chat):
    first, *_, last = chat.history()
    with chat.change():
        rewrite(chat, first)
    chat.repo.save_parts(last.id, (Text("still streaming"),), notify=False)
    assert chat.history() == chat.repo.messages(chat.repo.branch())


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
        chat.repo.update(head=first.id)
        beside = chat.repo.append("user", Text("instead"))
    assert [message.id for message in read_state(chat, {first.id, second.id, beside}).messages] == [
        first.id,
        beside,
    ]
