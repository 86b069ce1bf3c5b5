"""One download into the cache: resumed, checked, converted if need be, and only then given a model's name."""

import errno
import fcntl
import hashlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mayirun.errors import Refusal
from mayirun.models.builtin.hugging_face import DownloadPlan, HubUnreachable, HuggingFace, RemoteFile
from mayirun.models.builtin.subprocesses import child
from mayirun.models.protocol import CancelHandle
from mayirun.models.setup import Stage, amount

SPARE_BYTES = 100_000_000  # Left free on the disk.
ATTEMPTS = 3  # In a row that bring nothing.
PAUSE_SECONDS = 0.2


class DownloadCancelled(Exception):
    pass


class Download:
    def __init__(
        self,
        hub: HuggingFace,
        plan: DownloadPlan,
        cache: Path,
        cancel_handle: CancelHandle,
        report: Callable[[Stage, int, int], None],
    ) -> None:
        self._hub, self._plan, self._cancel_handle, self._report = hub, plan, cancel_handle, report
        self._folder = cache / plan.reference.repository
        self._target, self._partial = self._folder / plan.file_name, self._folder / "partial"

    def run(self, keep: Callable[[], bool]) -> None:
        """`keep` says whether what an abandoned download has brought should stay for the next."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._locked():
                if self._target.exists():
                    return
                try:
                    self._build().replace(self._target)
                except (DownloadCancelled, OSError) as error:
                    if isinstance(error, OSError) or not keep():
                        shutil.rmtree(self._partial, ignore_errors=True)
                    raise
                shutil.rmtree(self._partial, ignore_errors=True)
        except OSError as error:
            fix = "free some space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "fix that"
            raise Refusal(
                f"The model cannot be written to {self._folder} ({error.strerror}); "
                f"{fix}, or choose another folder with MAYIRUN_CACHE_DIR."
            ) from None

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with (self._folder / "lock").open("a") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:  # Another process is at it, and its progress is ours.
                    self._report("downloading", self._bytes_on_disk(), self._plan.size)
                    self._pause()
            yield

    def _build(self) -> Path:
        self._partial.mkdir(exist_ok=True)
        parts = [self._part(file) for file in self._plan.files]
        for stale in set(self._partial.iterdir()) - set(parts):
            stale.unlink()
        needed = self._plan.size - self._bytes_on_disk() + self._plan.converted_size + SPARE_BYTES
        if (free := shutil.disk_usage(self._partial).free) < needed:
            raise Refusal(
                f"The model needs {amount(needed)} in {self._folder}, and {amount(free)} is free; "
                "free some space, or choose another folder with MAYIRUN_CACHE_DIR."
            )
        for file in self._plan.files:
            self._fetch(file)
        made = self._convert() if self._plan.converted_size else parts[0]
        with made.open("rb") as stream:
            os.fsync(stream.fileno())
        return made

    def _part(self, file: RemoteFile) -> Path:
        """Named by content, so that a download never goes on from another version's bytes."""
        return self._partial / f"{file.digest}.part"

    def _bytes_on_disk(self) -> int:
        return sum(min(_size(self._part(file)), file.size) for file in self._plan.files)

    def _fetch(self, file: RemoteFile) -> None:
        part, furthest, failures = self._part(file), 0, 0
        while True:
            try:
                digest = self._receive(file, part)
                break
            except HubUnreachable:
                failures = 1 if _size(part) > furthest else failures + 1
                furthest = max(furthest, _size(part))
                self._pause()
                if failures < ATTEMPTS:
                    continue
                if not furthest:
                    raise
                raise HubUnreachable(
                    f"The download from {self._hub.host} broke off; check the network and try again, "
                    "and it will go on from where it stopped."
                ) from None
        if digest != file.digest:
            part.unlink()
            raise Refusal("The download was damaged (its checksum is wrong) and has been deleted; try again.")

    def _receive(self, file: RemoteFile, part: Path) -> str:
        """Completes the part, and returns its digest."""
        fresh = hashlib.sha256() if len(file.digest) == 64 else hashlib.sha1(b"blob %d\0" % file.size)
        digest = fresh.copy()
        with part.open("a+b") as stream:
            stream.seek(0)
            self._report("downloading", self._bytes_on_disk(), self._plan.size)
            while piece := stream.read(1 << 20):
                self._check_cancelled()
                digest.update(piece)
            if (have := stream.tell()) >= file.size:
                return digest.hexdigest()
            others = self._bytes_on_disk() - have
            with self._hub.read(self._plan, file, have, self._cancel_handle) as (start, pieces):
                if start != have:
                    stream.truncate(0)
                    digest, have = fresh, 0
                for piece in pieces:
                    self._check_cancelled()
                    stream.write(piece)
                    digest.update(piece)
                    if (have := have + len(piece)) > file.size:
                        break
                    self._report("downloading", others + have, self._plan.size)
        if have < file.size:
            raise HubUnreachable(f"{self._hub.host} sent too little; try again later.")
        return digest.hexdigest()

    def _convert(self) -> Path:
        made, total = self._partial / "converted.part", self._plan.converted_size
        files = {file.path: str(self._part(file)) for file in self._plan.files}
        job = {"files": files, "target": str(made), "quant": self._plan.quant}
        with child("convert.py", job) as converter:
            while True:
                self._check_cancelled()
                self._report("converting", min(_size(made), total), total)
                with suppress(subprocess.TimeoutExpired):
                    status = converter.wait(PAUSE_SECONDS)
                    break
            assert converter.stdout
            last_output = converter.stdout.read().strip().rpartition("\n")[2][:200]
        if status and last_output.isdecimal():
            raise OSError(int(last_output), os.strerror(int(last_output)))
        if status:
            shutil.rmtree(self._partial, ignore_errors=True)
            raise Refusal(
                f"{self._plan.reference.name} could not be converted ({last_output or f'status {status}'}); "
                "try again, or name a GGUF model with --model."
            )
        return made

    def _check_cancelled(self) -> None:
        if self._cancel_handle.cancelled:
            raise DownloadCancelled

    def _pause(self) -> None:
        self._check_cancelled()
        time.sleep(PAUSE_SECONDS)


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
