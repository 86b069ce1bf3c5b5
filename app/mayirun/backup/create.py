"""Writing the data folder to one zip archive while the server runs.

The app's database goes first, so that the files which it names are there by the time they are copied.
Members are named by `safe_paths.shown` and keep their Unix modes. A link is stored as a link.
"""

import errno
import json
import os
import stat
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mayirun.backup.databases import SIDE_FILES, copy_database, format_of
from mayirun.errors import Refusal
from mayirun.store.data_dir import DataDir
from mayirun.workspace import safe_paths

FORMAT, VERSION = "mayirun-backup", 1
LABEL = "mayirun-backup.json"
STAGE = ".restoring"
NOT_DATA = {"lock", "settings.lock", "address", "keys.json", "secrets.json", "mcp.json", LABEL, STAGE}
MAX_DEPTH = 100  # folders
_CHUNK = 1 << 20
_ZIP_TIMES = (315_700_000, 4_300_000_000)  # Zip knows only 1980 to 2107.


def write_backup(data: DataDir, target: Path) -> list[str]:
    """Gives a sentence for each thing that was not copied as it stood."""
    if not data.database.is_file() or not data.database.stat().st_size:
        raise Refusal(f"{data.root} holds no mayirun data; name the right folder with --data-dir.")
    if target.resolve().is_relative_to(data.root.resolve()):
        raise Refusal("The archive cannot be inside the data folder; name a file somewhere else.")
    if os.path.lexists(target):
        raise Refusal(f"{target} already exists; remove it, or choose another name.")
    try:
        with tempfile.TemporaryDirectory(prefix=".mayirun-backup-", dir=target.parent) as scratch:
            draft = Path(scratch, "archive")
            draft.touch(mode=0o600)
            with draft.open("wb") as file:
                with zipfile.ZipFile(file, "w") as archive:
                    remarks = _ArchiveWriter(archive, Path(scratch)).pack(data)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(target)
    except OSError as error:
        raise Refusal(
            f"The backup was not written ({error.strerror}); check that {target.parent} is a writable folder "
            f"with room, and that all of {data.root} can be read."
        ) from None
    return remarks


class _ArchiveWriter:
    def __init__(self, archive: zipfile.ZipFile, scratch: Path) -> None:
        self._archive, self._copy = archive, scratch / "database"
        self._remarks: list[str] = []

    def pack(self, data: DataDir) -> list[str]:
        self._archive.writestr(LABEL, json.dumps({"format": FORMAT, "version": VERSION}))
        self._database(data.database, data.database.name)
        if not format_of(self._copy):
            raise Refusal(f"{data.database} is damaged, so no backup was written; restore an earlier one.")
        self._own_folder(data.root, "", data.database.name)
        return self._remarks

    def _own_folder(self, folder: Path, prefix: str, database: str) -> None:
        """No run can write here, so a link is the owner's, perhaps to a larger disk, and is followed."""
        passed = {database + suffix for suffix in ("", *SIDE_FILES)}
        for path in sorted(folder.iterdir()):
            name = prefix + path.name
            if path.name in passed or path.name in NOT_DATA or path.name.startswith(".writing-"):
                continue
            with suppress(FileNotFoundError):
                if path.is_file():
                    with path.open("rb") as file:
                        self._file(name, file)
                if not path.is_dir():
                    continue
                self._archive.writestr(_member(f"{name}/", path.stat()), b"")
                if name == "users":
                    self._own_folder(path, f"{name}/", "")
                elif prefix == "users/":
                    if (path / "data.db").exists():
                        self._database(path / "data.db", f"{name}/data.db")
                    self._own_folder(path, f"{name}/", "data.db")
                else:
                    self._tree(path.resolve(), name)

    def _tree(self, folder: Path, name: str) -> None:
        too_deep = False
        with safe_paths.open_root(folder) as root:
            for found in safe_paths.walk(root):
                if len(found.folders) >= MAX_DEPTH:
                    too_deep = True
                else:
                    self._entry(f"{name}/{found.path}", found)
        if too_deep:
            self._remarks.append(f"Left out what lies more than {MAX_DEPTH} folders deep in {name}.")

    def _entry(self, name: str, found: safe_paths.WalkEntry) -> None:
        mode = found.status.st_mode
        try:
            if stat.S_ISDIR(mode):
                self._archive.writestr(_member(f"{name}/", found.status), b"")
            elif stat.S_ISLNK(mode):
                target = os.readlink(found.name, dir_fd=found.parent)
                self._archive.writestr(_member(name, found.status), os.fsencode(target))
            elif stat.S_ISREG(mode):
                with safe_paths.open_file(found.parent, found.name) as file:
                    self._file(name, file)
            else:
                self._remarks.append(
                    f"Left out {safe_paths.shown(name)}, a pipe or socket, which holds no data."
                )
        except OSError as error:
            # The server or a run has deleted or replaced it since it was listed.
            if error.errno not in (errno.ENOENT, errno.ELOOP, errno.EINVAL, errno.ENXIO):
                raise

    def _database(self, path: Path, name: str) -> None:
        self._copy.unlink(missing_ok=True)
        self._copy.touch(mode=0o600)
        copy_database(path, self._copy)
        with self._copy.open("rb") as file:
            self._file(name, file)

    def _file(self, name: str, file: BinaryIO) -> None:
        before = os.fstat(file.fileno())
        member = _member(name, before)
        member.file_size = left = before.st_size
        member.compress_type = zipfile.ZIP_DEFLATED
        with self._archive.open(member, "w") as stored:
            # Stops at the size it had, so that code which keeps appending cannot hold the backup.
            while left and (chunk := file.read(min(left, _CHUNK))):
                left -= stored.write(chunk)
        after = os.fstat(file.fileno())
        if (after.st_size, after.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            self._remarks.append(f"{safe_paths.shown(name)} was being written, so its copy may not be whole.")


def _member(name: str, status: os.stat_result) -> zipfile.ZipInfo:
    moment = min(max(status.st_mtime, _ZIP_TIMES[0]), _ZIP_TIMES[1])
    member = zipfile.ZipInfo(safe_paths.shown(name), time.localtime(moment)[:6])
    member.external_attr = status.st_mode << 16
    return member
