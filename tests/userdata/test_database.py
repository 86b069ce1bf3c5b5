"""A user's SQL reaches one file, within limits."""

import csv
import io
import sqlite3
from contextlib import closing

import pytest

from mayirun.errors import Refusal
from mayirun.messages import Tool
from mayirun.userdata.csv_export import write_csv
from mayirun.userdata.database import SqlConnection, schema

COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {})"


@pytest.fixture
def db(tmp_path):
    with closing(SqlConnection(tmp_path / "data.db", 4 << 20, writable=True)) as connection:
        connection.show_tools([Tool("one", "The first.", "() => 1")])
        connection.query("CREATE TABLE t (n); INSERT INTO t VALUES (1)")
        yield connection


@pytest.mark.parametrize(
    "query",
    [
        "ATTACH '{other}' AS other",
        "ATTACH 'file:' || '{other}' AS other",
        "VACUUM INTO '{new}'",
        "SELECT load_extension('{other}')",
        "PRAGMA temp_store_directory = '{folder}'",
        "PRAGMA max_page_count = 1000000",
        "PRAGMA writable_schema = ON",
        "PRAGMA journal_mode = OFF",
        "SELECT * FROM pragma_database_list",
    ],
)
def test_no_other_file_and_no_limit_can_be_reached(db, tmp_path, query):
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE secret (n)").connection.close()
    with pytest.raises(Refusal, match="not allowed"):
        db.query(query.format(other=tmp_path / "other.db", new=tmp_path / "new.db", folder=tmp_path))
    assert not (tmp_path / "new.db").exists()


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM tools",
        "UPDATE Tools SET code = 'x'",
        "INSERT INTO tools VALUES ('a', 'b', 'c')",
        "DROP VIEW tools",
        "CREATE TABLE main.tools (n)",
        "CREATE TEMP TRIGGER x INSTEAD OF DELETE ON tools BEGIN SELECT 1; END",
    ],
)
def test_the_tools_table_only_reads(db, query):
    with pytest.raises(Refusal, match="read-only"):
        db.query(query)
    assert db.query("SELECT * FROM tools").rows == [["one", "The first.", "() => 1"]]


def test_ordinary_sql_works(db, tmp_path):
    db.query(
        """CREATE TABLE sheds (id INTEGER PRIMARY KEY AUTOINCREMENT, tools TEXT);
        CREATE TRIGGER counted AFTER INSERT ON sheds BEGIN UPDATE t SET n = n + 1; END;
        CREATE INDEX by_tools ON sheds (tools);
        INSERT INTO sheds (tools) VALUES ('saw; axe'); UPDATE sheds SET tools = tools || '!';
        ALTER TABLE sheds ADD COLUMN size;
        CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('high tide')"""
    )
    found = db.query("SELECT n, tools, body FROM t, sheds, notes('tide'); -- all three")
    assert found.rows == [[2, "saw; axe!", "high tide"]]
    assert schema(tmp_path / "data.db")["sheds"] == ["id", "tools", "size"]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (f"{COUNT_TO.format(-1)} INSERT INTO t SELECT count(*) FROM n", "limit of 5 s"),
        # One function call, which SQLite cannot interrupt.
        ("SELECT ltrim(printf('%.*c', 1500000, 'a'), printf('%.*c', 100000, 'b') || 'a')", "limit of 5 s"),
        ("SELECT zeroblob(3000000)", "2 MB"),
        (f"{COUNT_TO.format(2000)} SELECT randomblob(1000000) AS b FROM n ORDER BY b", "256 MB"),
        (f"{COUNT_TO.format(10)} INSERT INTO t SELECT zeroblob(1000000) FROM n", "disk_limit"),
        ("SELEC 1", "syntax error"),
    ],
)
def test_a_limit_is_named_and_the_database_stays_whole(db, query, words):
    with pytest.raises(Refusal, match=words):
        db.query(query)
    assert db.query("SELECT n FROM t").rows == [[1]]


def test_a_reader_cannot_write(db, tmp_path):
    with closing(SqlConnection(tmp_path / "data.db", 4 << 20, writable=False)) as reader:
        for query in (
            "DELETE FROM t",
            "SELECT 1; DROP TABLE t",
            "PRAGMA query_only = OFF",
            "PRAGMA user_version = 3",
        ):
            with pytest.raises(Refusal, match=r"only read|not allowed"):
                reader.query(query)
        assert reader.query("SELECT n FROM t").rows == [[1]]


def as_csv(db, query):
    file = io.BytesIO()
    write_csv(db.pages(query), file)
    return list(csv.reader(io.StringIO(file.getvalue().decode("utf-8-sig"), newline="")))


def test_a_long_result_says_that_there_is_more_and_a_download_has_it_all(db):
    query = f"{COUNT_TO.format(25_000)} SELECT i FROM n"
    assert db.query(query).more
    assert as_csv(db, query) == [["i"], *([str(n)] for n in range(1, 25_001))]


def test_text_stays_text_in_a_spreadsheet(db):
    query = """SELECT '=1+1' AS "=head", ' @SUM(A1)', '-2+3', '007', '3.10', '2025-01-02',
        -5, 1.5, NULL, 'say "é",' || char(10), x'00ff'"""
    header, row = as_csv(db, query)
    assert header[0] == "'=head"
    assert row == [
        "'=1+1",
        "' @SUM(A1)",
        "'-2+3",
        "'007",
        "'3.10",
        "2025-01-02",
        "-5",
        "1.5",
        "",
        'say "é",\n',
        "0x00ff",
    ]
