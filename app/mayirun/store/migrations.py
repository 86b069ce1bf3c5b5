"""The database's formats, in order. `PRAGMA user_version` counts those applied. Never edit a shipped one."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.store import format_3_migration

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
    """
    ALTER TABLE users ADD COLUMN joined REAL NOT NULL DEFAULT 0;
    ALTER TABLE users ADD COLUMN removed INTEGER NOT NULL DEFAULT 0;

    CREATE TABLE house (guests_approve INTEGER NOT NULL);
    INSERT INTO house VALUES (1);

    CREATE TABLE passes (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        owner INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
        kind TEXT NOT NULL,
        digest TEXT NOT NULL UNIQUE,
        label TEXT NOT NULL,
        secret TEXT NOT NULL,
        uses INTEGER NOT NULL DEFAULT 0,
        max_uses INTEGER,
        expires REAL,
        created REAL NOT NULL
    );

    ALTER TABLE chats ADD COLUMN speed REAL NOT NULL DEFAULT 0;
    ALTER TABLE chats ADD COLUMN instructions TEXT NOT NULL DEFAULT '';
    ALTER TABLE chats ADD COLUMN temperature REAL;
    ALTER TABLE chats ADD COLUMN window_choice INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE chats ADD COLUMN shared TEXT NOT NULL DEFAULT '';
    ALTER TABLE chats ADD COLUMN restored INTEGER NOT NULL DEFAULT 0;
    CREATE UNIQUE INDEX chats_by_link ON chats (shared) WHERE shared != '';
    CREATE INDEX messages_by_parent ON messages (chat, parent);

    ALTER TABLE calls ADD COLUMN standing INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE approvals (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        call TEXT NOT NULL,
        owner INTEGER NOT NULL,
        moment REAL NOT NULL,
        person TEXT NOT NULL,
        approver TEXT NOT NULL,
        standing INTEGER NOT NULL,
        language TEXT NOT NULL,
        package TEXT NOT NULL,
        policy TEXT NOT NULL,
        outcome TEXT NOT NULL,
        code TEXT NOT NULL
    );
    CREATE INDEX approvals_by_call ON approvals (call);
    CREATE INDEX approvals_running ON approvals (owner) WHERE outcome = 'running';
    CREATE VIEW approved AS
        SELECT calls.id AS call, chats.owner, approved_at, person.name, approver.name, standing, language, package,
            policy, state, code
        FROM calls JOIN chats ON chats.id = chat JOIN users AS person ON person.id = chats.owner
            JOIN users AS approver ON approver.id = approved_by;
    INSERT INTO approvals SELECT NULL, * FROM approved ORDER BY approved_at;
    CREATE TRIGGER log_approval AFTER UPDATE OF approved_at ON calls BEGIN
        INSERT INTO approvals SELECT NULL, * FROM approved WHERE call = new.id;
    END;
    CREATE TRIGGER log_outcome AFTER UPDATE OF state ON calls
    WHEN old.state = 'running' AND new.state != 'running' BEGIN
        UPDATE approvals SET outcome = new.state WHERE call = new.id;
    END;
    CREATE TRIGGER unlog_owners AFTER DELETE ON calls BEGIN
        DELETE FROM approvals WHERE call = old.id AND owner = 1;
    END;

    CREATE VIRTUAL TABLE search USING fts5 (owner, text, tokenize = 'unicode61 remove_diacritics 2');
    CREATE TABLE unindexed (message INTEGER PRIMARY KEY);
    INSERT INTO unindexed SELECT id FROM messages;
    CREATE TRIGGER index_new AFTER INSERT ON messages BEGIN
        INSERT OR IGNORE INTO unindexed VALUES (new.id);
    END;
    CREATE TRIGGER index_parts AFTER UPDATE OF parts ON messages BEGIN
        INSERT OR IGNORE INTO unindexed VALUES (new.id);
    END;
    CREATE TRIGGER index_calls AFTER UPDATE OF state ON calls BEGIN
        INSERT OR IGNORE INTO unindexed VALUES (new.message);
    END;
    CREATE TRIGGER unindex AFTER DELETE ON messages BEGIN
        DELETE FROM search WHERE rowid = old.id;
        DELETE FROM unindexed WHERE message = old.id;
    END;
    """,
    """
    ALTER TABLE calls RENAME COLUMN language TO tool;
    ALTER TABLE calls RENAME COLUMN code TO arguments;
    ALTER TABLE calls ADD COLUMN approved INTEGER NOT NULL DEFAULT 0;
    UPDATE calls SET tool = format_3_tool(tool), arguments = format_3_arguments(arguments),
        approved = policy != '', result = format_3_result(result);

    ALTER TABLE approvals RENAME COLUMN language TO tool;
    ALTER TABLE approvals RENAME COLUMN code TO arguments;
    UPDATE approvals SET tool = format_3_tool(tool), arguments = format_3_arguments(arguments);

    UPDATE messages SET parts = format_3_parts(parts) WHERE parts LIKE '%"note"%';

    ALTER TABLE passes RENAME TO credentials;
    ALTER TABLE house RENAME TO server_options;
    """,
    "ALTER TABLE chats ADD COLUMN thinking INTEGER",
    # Earlier formats saved no variables. An id that names no snapshot stands for lost ones.
    # `restored` was the message at which files were last put back, which took other branches' runs out of effect.
    """
    ALTER TABLE chats RENAME COLUMN worker TO variables;
    WITH RECURSIVE put_back (id) AS (
        SELECT restored FROM chats UNION SELECT parent FROM messages JOIN put_back USING (id) WHERE parent NOT NULL
    )
    UPDATE calls SET result = json_set(result, '$.reverted', json('true'))
        WHERE approved_at IS NOT NULL AND message NOT IN put_back
            AND message < (SELECT restored FROM chats WHERE id = chat);
    ALTER TABLE chats RENAME COLUMN restored TO restoring;
    UPDATE chats SET restoring = 0;
    UPDATE calls SET result = json_set(result, '$.variables', 'lost')
        WHERE approved_at IS NOT NULL AND tool = 'code_interpreter';
    UPDATE calls SET result = json_set(result, '$.reverted', json('true')) WHERE json_extract(result, '$.undone');
    """,
    """
    ALTER TABLE chats ADD COLUMN pinned INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX chats_as_listed ON chats (owner, pinned DESC, updated DESC);
    """,
    """
    CREATE TABLE projects (
        id TEXT PRIMARY KEY,
        owner INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
        name TEXT NOT NULL,
        instructions TEXT NOT NULL,
        model TEXT NOT NULL,
        owner_reads INTEGER NOT NULL
    );
    CREATE TABLE project_files (
        project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
        name TEXT NOT NULL,
        file TEXT NOT NULL,
        PRIMARY KEY (project, name)
    );
    CREATE TABLE project_members (
        project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
        person INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
        PRIMARY KEY (project, person)
    );
    CREATE TABLE project_recipes (
        project TEXT NOT NULL REFERENCES projects ON DELETE CASCADE,
        name TEXT NOT NULL,
        PRIMARY KEY (project, name)
    );
    CREATE TRIGGER unshare_deleted AFTER INSERT ON tools WHEN new.code = '' BEGIN
        DELETE FROM project_recipes
            WHERE name = new.name AND project IN (SELECT id FROM projects WHERE owner = new.owner);
    END;

    ALTER TABLE chats ADD COLUMN project TEXT NOT NULL DEFAULT '';
    ALTER TABLE chats ADD COLUMN owner_reads INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX chats_by_project ON chats (project);
    ALTER TABLE credentials ADD COLUMN project TEXT REFERENCES projects ON DELETE CASCADE;
    ALTER TABLE users ADD COLUMN instructions TEXT NOT NULL DEFAULT '';
    ALTER TABLE tools ADD COLUMN recipe TEXT;
    """,
)


def is_outdated(path: Path) -> bool:
    """Whether opening the database would change its format."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
        return bool(connection.execute("PRAGMA user_version").fetchone()[0] < len(MIGRATIONS))
    return False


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
        _back_up(connection, Path(f"{path}.v{version}.backup"))
    for name, function in format_3_migration.SQL_FUNCTIONS.items():
        connection.create_function(name, 1, function)
    steps = ";".join(migrations[version:])
    try:
        connection.executescript(f"BEGIN IMMEDIATE; {steps}; PRAGMA user_version = {len(migrations)}; COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def _back_up(connection: sqlite3.Connection, target: Path) -> None:
    """The copy gets its name only once it is whole, so that nobody ever restores half of one."""
    draft = Path(f"{target}.partial")
    try:
        for earlier in (draft, target):  # An attempt that failed, whose room this one needs.
            earlier.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as backup:
            backup.execute("PRAGMA journal_mode = OFF")
            connection.backup(backup)
        draft.replace(target)
    except OSError as error:
        raise Refusal(
            f"{target} cannot be written ({error.strerror}); free some disk space, or make the folder writable."
        ) from None
    finally:
        with suppress(OSError):
            draft.unlink()
