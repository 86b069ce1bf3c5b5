"""The data folder: what lies where, the owner's token, and the lock that keeps a second server out."""

import errno
import fcntl
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from mayirun.errors import Refusal

RESERVE, RESERVE_PIECE = 4 << 20, 1 << 19  # bytes


@dataclass(frozen=True)
class DataDir:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "mayirun.db"

    def folders(self, owner: int) -> Path:
        """Holds one folder for each chat. A chat's code sees its own and nothing above it."""
        return self.home(owner) / "folders"

    def site(self, owner: int) -> Path:
        return self.home(owner) / "site"

    def user_database(self, owner: int) -> Path:
        return self.home(owner) / "data.db"

    def secrets(self, owner: int) -> Path:
        return self.home(owner) / "secrets.json"

    def records(self, owner: int, chat: str) -> Path:
        """A chat's logs, images and snapshots, out of its code's reach."""
        return self.home(owner) / "records" / chat

    def project(self, owner: int, project: str) -> Path:
        return self.home(owner) / "projects" / project

    def project_files(self, owner: int, project: str) -> Path:
        """The code of every chat in the project can read this folder."""
        return self.project(owner, project) / "files"

    def project_document(self, owner: int, project: str, reading: str) -> Path:
        return self.project(owner, project) / "documents" / f"{reading}.db"

    def home(self, owner: int) -> Path:
        return self.root / "users" / str(owner)

    def create(self) -> None:
        with self._explained():
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()

    def keep_reserve(self) -> None:
        """Sets a little disk aside, if there is plenty."""
        with suppress(OSError):
            if shutil.disk_usage(self.root).free > 2 * RESERVE:
                with (self.root / "reserve").open("ab") as reserve:
                    while reserve.tell() < RESERVE:
                        reserve.write(os.urandom(RESERVE_PIECE))  # Zeros might take no room.

    def make_room(self) -> None:
        """On a full disk, gives up a piece of the reserve, so that one can still start, sign in and delete."""
        with suppress(OSError):
            if shutil.disk_usage(self.root).free < RESERVE_PIECE // 2:
                reserve = self.root / "reserve"
                os.truncate(reserve, max(0, reserve.stat().st_size - RESERVE_PIECE))

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.make_room()
        self.create()
        with self._explained():
            lock = (self.root / "lock").open("a")
            # The folder may have been made by someone else, open to all; the chats must not be.
            self.database.touch(mode=0o600)
            (self.root / "users").mkdir(mode=0o700, exist_ok=True)
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refusal(
                    f"Another mayirun is using {self.root}; open it with the link from `mayirun link`, "
                    "or choose another --data-dir."
                ) from None
            yield

    def token(self) -> str:
        """The owner's token, made on first use."""
        path = self.root / "token"
        with self._explained():
            if not path.exists():
                self.create()
                with tempfile.NamedTemporaryFile("w", dir=self.root) as new, suppress(FileExistsError):
                    print(secrets.token_urlsafe(32), file=new, flush=True)
                    os.fsync(new.fileno())
                    os.link(new.name, path)
            if token := path.read_text(errors="replace").strip():
                return token
        raise Refusal(f"{path} is empty; delete it and a new token will be made.")

    @contextmanager
    def announcing(self, address: str, token_given: bool) -> Iterator[None]:
        """Leave the server's address where `mayirun link` finds it, and whether its token is not this folder's."""
        path = self.root / "address"
        with self._explained():
            path.write_text(f"{address} {'given' if token_given else 'kept'}")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)

    def announced(self) -> tuple[str, bool]:
        try:
            address, _, token = (self.root / "address").read_text().partition(" ")
        except OSError:
            return "", False
        return address, token == "given"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise Refusal(
                f"The data folder {self.root} cannot be written ({error.strerror}); "
                f"{'free some disk space' if is_full else 'make it a writable folder'} or choose another --data-dir."
            ) from None
