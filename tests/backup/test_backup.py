import io
import json
import os
import resource
import shutil
import sqlite3
import stat
import subprocess
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from mayirun.backup.create import LABEL, write_backup
from mayirun.backup.restore import restore_backup
from mayirun.errors import Refusal
from mayirun.store.data_dir import DataDir
from tests.support.server import COMMAND, Server, environment

CHAT = "/c/chat000000000001"
LINK = stat.S_IFLNK | 0o777


def mayirun(data, *arguments, **options):
    command = [*COMMAND, *map(str, arguments)]
    done = subprocess.run(command, env=environment(data_dir=data), text=True, capture_output=True, **options)
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def data(tmp_path):
    return DataDir(shutil.copytree(Path(__file__).parents[1] / "cases/format-1", tmp_path / "old"))


@pytest.fixture
def archive(data, tmp_path):
    write_backup(data, tmp_path / "backup.zip")
    return tmp_path / "backup.zip"


def rewritten(archive, *members):
    """With these (name, content, mode) added or replaced."""
    with zipfile.ZipFile(io.BytesIO(archive.read_bytes())) as old, zipfile.ZipFile(archive, "w") as new:
        for member in old.infolist():
            if member.filename not in [name for name, *_ in members]:
                new.writestr(member, old.read(member))
        for name, content, mode in members:
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            new.writestr(member, content)
    return archive


def refused(archive, reason):
    target = DataDir(archive.parent / "new")
    target.create()
    (target.root / "config.toml").write_text("port = 1")
    with pytest.raises(Refusal, match=reason):
        restore_backup(target, archive)
    kept = {path.name: path.read_bytes() for path in target.root.rglob("*") if path.is_file()}
    assert {name: content for name, content in kept.items() if content} == {"config.toml": b"port = 1"}


def test_a_running_server_is_backed_up_and_a_new_one_serves_the_same(server, model, tmp_path):
    with server.client() as client:
        client.post(f"{CHAT}/files?name=notes.md", content=b"oak and elm").raise_for_status()
    assert (server.data / "mayirun.db-wal").stat().st_size
    (tmp_path / "out").mkdir()
    assert mayirun(server.data, "backup", cwd=tmp_path / "out").returncode == 0
    (archive,) = (tmp_path / "out").iterdir()
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert "is in use" in mayirun(server.data, "restore", archive).stderr

    assert mayirun(tmp_path / "new/data", "restore", archive).returncode == 0
    assert "already has chats" in mayirun(tmp_path / "new/data", "restore", archive).stderr
    restored = Server(tmp_path / "new", model.url)
    try:
        with restored.client() as client:
            assert "notes.md" in client.get(CHAT).text
            assert client.get(f"{CHAT}/files/notes.md").content == b"oak and elm"
    finally:
        restored.stop()


def test_a_database_that_is_being_written_is_copied_as_of_one_moment(data, tmp_path):
    live = sqlite3.connect(data.user_database(1), isolation_level=None, check_same_thread=False)
    live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE pairs (n, pad)")
    done = threading.Event()

    def write_pair():
        live.execute("INSERT INTO pairs VALUES (1, randomblob(3000)), (-1, randomblob(3000))")

    def write():
        while not done.wait(0.001):
            write_pair()

    write_pair()
    writer = threading.Thread(target=write)
    writer.start()
    try:
        write_backup(data, tmp_path / "backup.zip")
    finally:
        done.set()
        writer.join()
        live.close()
    restore_backup(new := DataDir(tmp_path / "new"), tmp_path / "backup.zip")
    with closing(sqlite3.connect(new.user_database(1))) as copy:
        assert copy.execute("SELECT sum(n), count(*) > 0 FROM pairs").fetchone() == (0, 1)


def test_what_runs_leave_behind_is_copied_without_following_links(data, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("not for the archive")
    folder = data.folders(1) / "f"
    (folder / "locked").mkdir(parents=True)
    (folder / "empty").mkdir()
    (folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "pipe")
    names = ["locked/a", "line\nbreak 雪", "back\\x41", "data.db", "data.db-wal", "lock"]
    for name in names:
        (folder / name).write_text(name)
        (folder / name).chmod(0)
    os.utime(folder / "lock", (0, 0))
    (folder / "locked").chmod(0)

    remarks = write_backup(data, tmp_path / "backup.zip")
    assert remarks == ["Left out users/1/folders/f/pipe, a pipe or socket, which holds no data."]
    assert stat.S_IMODE((folder / "locked").stat().st_mode) == 0
    (folder / "locked").chmod(0o700)
    assert not any("secret" in name for name in zipfile.ZipFile(tmp_path / "backup.zip").namelist())
    new = DataDir(tmp_path / "new")
    assert restore_backup(new, tmp_path / "backup.zip") is None
    folder = new.folders(1) / "f"
    assert [(folder / name).read_text() for name in names] == names
    assert (folder / "link").readlink() == tmp_path / "outside"
    assert (folder / "empty").is_dir()


def test_a_backup_that_cannot_be_finished_leaves_nothing(data, tmp_path):
    (data.root / "big").write_bytes(os.urandom(2_000_000))
    (tmp_path / "out").mkdir()
    done = mayirun(
        data.root,
        *("backup", tmp_path / "out"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000)),
    )
    assert (done.returncode, list((tmp_path / "out").iterdir())) == (1, [])
    assert "The backup was not written" in done.stderr


def test_a_backup_goes_to_a_new_file_outside_a_real_data_folder(data, archive, tmp_path):
    for source, target, reason in [
        (data, archive, "already exists"),
        (data, data.root / "a.zip", "inside the data folder"),
        (data, tmp_path / "missing/a.zip", "writable folder"),
        (DataDir(tmp_path / "missing"), tmp_path / "a.zip", "no mayirun data"),
    ]:
        with pytest.raises(Refusal, match=reason):
            write_backup(source, target)


def test_what_a_restore_replaces_is_kept(archive, tmp_path):
    new = DataDir(tmp_path / "new")
    new.create()
    new.database.write_text("not a database, " * 20)
    aside = restore_backup(new, archive)
    assert (aside / "mayirun.db").read_text().startswith("not a database")
    assert new.database.read_bytes().startswith(b"SQLite")


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", b"x", 0o644)],
        [("users/\\x2e\\x2e/\\x2e\\x2e/\\x2e\\x2e/escaped", b"x", 0o644)],
        [("token", b"../escaped", LINK)],
        [("users/1/folders/f/up", b"../../../../../..", LINK), ("users/1/folders/f/up/escaped", b"x", 0o644)],
        [("a/" * 200 + "b", b"x", 0o644)],
        [("mayirun.db", b"not a database" * 100, 0o600)],
        [("mayirun.db", b"", 0o600)],
        [(LABEL, b"[]", 0o600)],
    ],
)
def test_a_hostile_archive_is_refused(archive, members, tmp_path):
    refused(rewritten(archive, *members), "damaged or is not a mayirun backup")
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b.replace(b"oak", b"elm")])
def test_a_damaged_archive_is_refused(archive, damage):
    archive.write_bytes(damage(rewritten(archive, ("users/1/folders/f/a", b"oak", 0o644)).read_bytes()))
    refused(archive, "damaged")


def test_a_newer_archive_or_database_is_refused(data, archive, tmp_path):
    label = json.dumps({"format": "mayirun-backup", "version": 2})
    refused(rewritten(archive, (LABEL, label, 0o600)), "newer mayirun")
    with closing(sqlite3.connect(data.database)) as database:
        database.execute("PRAGMA user_version = 999")
    write_backup(data, tmp_path / "newer.zip")
    refused(tmp_path / "newer.zip", "newer mayirun")
