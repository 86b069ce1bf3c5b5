"""A long chat's messages are kept in memory, and must never differ from the store's."""

from contextlib import closing

import pytest

from mayirun.chat.room import LONG_CHAT, Feed
from mayirun.errors import Refusal
from mayirun.messages import Text
from mayirun.store.chats import Store
from mayirun.store.database import Database
from mayirun.store.sessions import OWNER


@pytest.fixture
def room(tmp_path):
    with closing(Database(tmp_path / "chats.db")) as database:
        room = Feed(Store(database)).room(OWNER, "longerchat")
        with room.change():
            room.create()
            for number in range(LONG_CHAT):
                room.append("user", Text(str(number)))
        yield room


def rewrite(room, message):
    room.store.save_parts(message.id, (Text("changed"),))
    room.touch(message.id)


def test_changes_show_in_a_long_history(room):
    first, *_, last = room.history()
    with room.change():
        rewrite(room, first)
    room.store.save_parts(last.id, (Text("still streaming"),))
    assert room.history() == room.store.history(room.chat())


def test_a_change_that_fails_leaves_no_trace(room):
    before = room.history()
    with pytest.raises(Refusal), room.change():
        rewrite(room, before[0])
        assert room.history()[0].text == "changed"
        raise Refusal("The disk is full.")
    assert room.history() == before


def test_a_viewer_is_not_sent_a_changed_message_of_another_branch(room):
    first, second, *_ = room.history()
    with room.change():
        room.update(head=first.id)
        beside = room.append("user", Text("instead"))
    assert [message.id for message in room.stored({first.id, second.id, beside}).messages] == [
        first.id,
        beside,
    ]
