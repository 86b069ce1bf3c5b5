import sqlite3
from contextlib import closing

import pytest

from mayirun.errors import Refusal
from mayirun.store.chat_repository import ChatRepository
from mayirun.store.database import Database
from mayirun.store.migrations import MIGRATIONS, migrate


@pytest.fixture
def path(tmp_path):
    with closing(Database(tmp_path / "app.db")) as database:
        ChatRepository(database, 1, "kept").create()
    return tmp_path / "app.db"


def read(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def upgrade(path, *steps):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        migrate(connection, path, [*MIGRATIONS, *steps])


def test_a_backup_is_made_before_migrating(path):
    upgrade(path, "UPDATE chats SET title = 'new'")
    assert read(path, "SELECT id, title FROM chats") == [("kept", "new")]
    assert read(f"{path}.v{len(MIGRATIONS)}.backup", "SELECT id, title FROM chats") == [("kept", "")]


def test_a_failed_migration_changes_nothing(path):
    with pytest.raises(sqlite3.OperationalError):
        upgrade(path, "DELETE FROM chats", "NONSENSE")
    assert read(path, "SELECT id FROM chats") == [("kept",)]
    assert read(path, "PRAGMA user_version") == [(len(MIGRATIONS),)]


def test_a_newer_format_is_refused_untouched(path):
    upgrade(path, "SELECT 1")
    before = path.read_bytes()
    with pytest.raises(Refusal, match="upgrade mayirun"):
        Database(path)
    assert path.read_bytes() == before


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "app.db").write_text("not a database " * 100)
    with pytest.raises(Refusal, match="restore it from a backup"):
        Database(tmp_path / "app.db")


def test_a_chat_has_one_active_turn(path):
    with closing(Database(path)) as database:
        ChatRepository(database, 1, "kept").add_turn(quiet=False)
        with pytest.raises(sqlite3.IntegrityError):
            ChatRepository(database, 1, "kept").add_turn(quiet=False)


def test_an_old_sqlite_is_refused_with_the_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Refusal, match="use a newer Python"):
        Database(tmp_path / "app.db")
