"""Filling a data folder from a backup.

The archive is unpacked and checked to one side. Its database is moved in last, so a folder never has chats
without their files, and a restore that was killed can simply be run again.
"""

import json
import os
import shutil
import stat
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from mayirun.backup.create import FORMAT, LABEL, MAX_DEPTH, NOT_DATA, STAGE, VERSION
from mayirun.backup.databases import SIDE_FILES, format_of, has_chats, is_newer
from mayirun.errors import Refusal
from mayirun.store.data_dir import DataDir
from mayirun.workspace import blobs, safe_paths
from mayirun.workspace.folder import remove_tree

MAX_SMALL = 4096  # bytes in the label, or in a link
_NEWER = "This backup was made by a newer mayirun; upgrade mayirun and restore it again."
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OverflowError)

Members = dict[tuple[str, ...], zipfile.ZipInfo]


def restore_backup(data: DataDir, source: Path) -> Path | None:
    """Gives the folder that now holds what was replaced, if anything was."""
    with _explained(data, source), zipfile.ZipFile(source) as archive, ExitStack() as stack:
        members = _members(archive)
        data.create()
        try:
            stack.enter_context(data.locked())
        except Refusal:
            raise Refusal(
                f"{data.root} is in use; stop that mayirun, or choose another --data-dir."
            ) from None
        if has_chats(data.database):
            raise Refusal(f"{data.root} already has chats; move it away, or choose another --data-dir.")
        stage = DataDir(data.root / STAGE)
        remove_tree(stage.root)
        needed, free = sum(member.file_size for member in members.values()), shutil.disk_usage(data.root).free
        if needed > free:
            raise Refusal(
                f"The backup holds {needed >> 20:,} MB and the disk has {free >> 20:,} MB free; "
                "free some space, or choose another --data-dir."
            )
        stack.callback(remove_tree, stage.root)
        stage.root.mkdir(mode=0o700)
        _unpack(archive, members, stage.root)
        if not (version := format_of(stage.database)):
            raise ValueError("its database cannot be read")
        if is_newer(version):
            raise Refusal(_NEWER)
        return _move_in(stage, data)


@contextmanager
def _explained(data: DataDir, source: Path) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise Refusal(
            f"{source} is damaged or is not a mayirun backup ({str(error)[:200]}); use another copy."
        ) from None
    except OSError as error:
        raise Refusal(
            f"Nothing was restored ({error.strerror}); check that {source} is whole and can be read, "
            f"and that {data.root} is writable and has room."
        ) from None


def _members(archive: zipfile.ZipFile) -> Members:
    """By their names on disk. Nothing may lead out of the folder, or lie below a link."""
    if LABEL not in archive.namelist():
        raise ValueError(f"it has no {LABEL}")
    members: Members = {}
    for member in archive.infolist():
        names: tuple[str, ...] = ()
        with suppress(FileNotFoundError):
            names = tuple(safe_paths.parts(member.filename.removesuffix("/")))
        # The app follows links elsewhere, and only runs and installs make them.
        stray_link = _is_link(member) and not (
            len(names) > 3 and names[0] == "users" and names[2] in ("folders", "site")
        )
        known = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not 0 < len(names) <= MAX_DEPTH + 3 or names in members or stray_link or not known:
            raise ValueError(f"it holds {member.filename[:100]!r}")
        members[names] = member
    label = json.loads(_small(archive, archive.getinfo(LABEL)))
    if not (isinstance(label, dict) and label.get("format") == FORMAT and type(label.get("version")) is int):
        raise ValueError(f"its {LABEL} is of another kind")
    if label["version"] > VERSION:
        raise Refusal(_NEWER)
    for names, member in members.items():
        above = (members.get(names[:depth]) for depth in range(1, len(names)))
        if any(parent and not parent.is_dir() for parent in above):
            raise ValueError(f"it holds {member.filename[:100]!r} below a link or a file")
    return {names: member for names, member in members.items() if names[0] not in NOT_DATA}


def _is_link(member: zipfile.ZipInfo) -> bool:
    return stat.S_ISLNK(member.external_attr >> 16) and not member.is_dir()


def _small(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.file_size > MAX_SMALL:
        raise ValueError(f"{member.filename[:100]!r} is too large")
    with archive.open(member) as stored:
        return stored.read(MAX_SMALL)


def _unpack(archive: zipfile.ZipFile, members: Members, stage: Path) -> None:
    """No step follows a link, even where the file system takes two spellings for one name."""
    with safe_paths.open_root(stage) as root:
        for (*trail, name), member in members.items():
            # The owner can always read what is restored, whatever mode a run gave it.
            mode = member.external_attr >> 16 & 0o755 | 0o600
            with ExitStack() as opened:
                parent = root
                for step in (*trail, name) if member.is_dir() else trail:
                    with suppress(FileExistsError):
                        os.mkdir(step, 0o700, dir_fd=parent)
                    parent = opened.enter_context(safe_paths.enter(parent, [step], write=True))
                if _is_link(member):
                    os.symlink(os.fsdecode(_small(archive, member)), name, dir_fd=parent)
                elif not member.is_dir():
                    file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=parent)
                    with os.fdopen(file, "wb") as target, archive.open(member) as stored:
                        # One byte more than there is, so that reading reaches the checksum.
                        blobs.copy(cast(BinaryIO, stored), target, member.file_size + 1)
                        target.flush()
                        moment = time.mktime((*member.date_time, 0, 0, -1))
                        os.utime(file, (moment, moment))


def _move_in(stage: DataDir, data: DataDir) -> Path | None:
    database = data.database.name
    names = [*sorted(path.name for path in stage.root.iterdir() if path.name != database), database]
    replaced = dict.fromkeys([database, *(database + suffix for suffix in SIDE_FILES), *names])
    aside = Path(tempfile.mkdtemp(prefix="before-restore-", dir=data.root))
    moves = [(data.root / name, aside / name) for name in replaced if os.path.lexists(data.root / name)]
    moves += [(stage.root / name, data.root / name) for name in names]
    try:
        with ExitStack() as undo:
            for old, new in moves:
                old.rename(new)
                undo.callback(new.rename, old)
            undo.pop_all()
    finally:
        # Taking the lock makes an empty database and an empty folder, which are not worth keeping.
        for path in aside.iterdir():
            with suppress(OSError):
                if path.is_dir():
                    path.rmdir()
                elif not path.stat().st_size:
                    path.unlink()
        with suppress(OSError):
            aside.rmdir()
    return aside if aside.exists() else None
