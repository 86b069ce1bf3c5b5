"""The database's formats, in order. `PRAGMA user_version` counts those applied. Never edit a shipped one."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from mayirun.errors import Refusal

MIGRATIONS: Sequence[str] = (
    """
    CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL);
    INSERT INTO users (id, name) VALUES (1, 'Owner');

    CREATE TABLE sessions (
        digest TEXT PRIMARY KEY,
        owner INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
        created REAL NOT NULL
    );

    CREATE TABLE chats (
        id TEXT PRIMARY KEY,
        owner INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
        title TEXT NOT NULL DEFAULT '',
        model TEXT NOT NULL DEFAULT '',
        head INTEGER,
        folder TEXT NOT NULL DEFAULT '',
        worker TEXT NOT NULL DEFAULT '',
        network INTEGER NOT NULL DEFAULT 0,
        standing_approval INTEGER NOT NULL DEFAULT 0,
        window INTEGER NOT NULL DEFAULT 0,
        window_used INTEGER NOT NULL DEFAULT 0,
        window_start INTEGER NOT NULL DEFAULT 0,
        created REAL NOT NULL,
        updated REAL NOT NULL
    );
    CREATE INDEX chats_by_owner ON chats (owner, updated DESC);

    CREATE TABLE turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
        state TEXT NOT NULL,
        quiet INTEGER NOT NULL,
        notice TEXT NOT NULL DEFAULT ''
    );
    CREATE INDEX turns_by_chat ON turns (chat);
    CREATE UNIQUE INDEX one_active_turn ON turns (chat)
        WHERE state IN ('queued', 'streaming', 'awaiting', 'running');

    CREATE TABLE messages (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
        parent INTEGER,
        role TEXT NOT NULL,
        parts TEXT NOT NULL,
        model TEXT NOT NULL,
        created REAL NOT NULL
    );
    CREATE INDEX messages_by_chat ON messages (chat);

    CREATE TABLE calls (
        id TEXT PRIMARY KEY,
        chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
        message INTEGER NOT NULL,
        turn INTEGER NOT NULL,
        position INTEGER NOT NULL,
        sequence INTEGER NOT NULL,
        language TEXT NOT NULL,
        code TEXT NOT NULL,
        form TEXT NOT NULL,
        state TEXT NOT NULL,
        complete INTEGER NOT NULL,
        package TEXT NOT NULL,
        policy TEXT NOT NULL DEFAULT '',
        approved_by INTEGER,
        approved_at REAL,
        result TEXT
    );
    CREATE INDEX calls_by_chat ON calls (chat, message);
    CREATE INDEX calls_by_turn ON calls (turn);

    CREATE TABLE files (
        message INTEGER PRIMARY KEY,
        chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE,
        file TEXT NOT NULL
    );
    CREATE INDEX files_by_chat ON files (chat);

    CREATE TABLE tools (
        version INTEGER PRIMARY KEY AUTOINCREMENT,
        owner INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
        name TEXT NOT NULL,
        description TEXT NOT NULL,
        code TEXT NOT NULL,
        saved REAL NOT NULL
    );
    CREATE INDEX tools_by_name ON tools (owner, name);
    """,
)


def migrate(connection: sqlite3.Connection, path: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
    """Bring a database up to date in one transaction, after copying it to `NAME.vN.backup`."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(migrations):
        raise Refusal(
            f"{path} was written by a newer mayirun (format {version}; this one reads up to "
            f"{len(migrations)}), so upgrade mayirun or choose another --data-dir."
        )
    if version == len(migrations):
        return
    if version:
        with closing(sqlite3.connect(f"{path}.v{version}.backup")) as backup:
            connection.backup(backup)
    steps = ";".join(migrations[version:])
    try:
        connection.executescript(f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {len(migrations)}; COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
