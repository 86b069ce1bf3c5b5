from contextlib import closing, suppress

import pytest

from mayirun.store.chat_repository import ChatRepository
from mayirun.store.database import Database
from mayirun.store.owner import OWNER


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path / "app.db")) as database:
        yield database


@pytest.fixture
def repo(database):
    repo = ChatRepository(database, OWNER, "first")
    repo.create()
    return repo


def test_a_read_is_kept_while_other_chats_are_written(database, repo):
    info = repo.info()
    ChatRepository(database, OWNER, "second").create()
    assert repo.info() is info


def test_its_own_writes_and_writes_to_many_chats_are_seen(database, repo):
    repo.update(standing_approval=True)
    assert repo.info().standing_approval
    database.rows("UPDATE chats SET standing_approval = 0")
    assert not repo.info().standing_approval


def test_what_was_rolled_back_is_not_kept(repo):
    with suppress(KeyError), repo.transaction():
        repo.update(title="Never")
        assert repo.info().title == "Never"
        raise KeyError
    assert repo.info().title == ""
