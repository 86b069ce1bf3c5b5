"""A small disk that can really be filled: a tmpfs in a mount namespace of its own, which ends with the test."""

import errno
import itertools
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

_HOLD = 'mount -t tmpfs -o size=64m,nr_inodes=600 tmpfs "$0" && echo mounted && exec cat'
# How to make the namespace and how to enter it: as root, and as anyone where user namespaces are allowed.
_WAYS = (
    (["--mount"], ["--mount"]),
    (["--user", "--map-root-user", "--mount"], ["--user", "--preserve-credentials", "--mount"]),
)


class Disk:
    def __init__(self, inside, holder, flags):
        self.inside = inside  # Its path for a command that begins with `enter`.
        self.enter = ["nsenter", f"--target={holder}", *flags]
        self.path = Path(f"/proc/{holder}/root{inside}")  # Its path for the test.
        self._filler = self.path / "ballast"

    def fill(self, leave=0, folders_too=False):
        """Unlike most disks, a full tmpfs can still make folders, unless its inodes are used up too."""
        self._filler.mkdir(exist_ok=True)
        with (self._filler / "bytes").open("ab") as file:
            os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(self.path).free - leave)
        for number in itertools.count() if folders_too else ():
            try:
                (self._filler / str(number)).touch()
            except OSError as error:
                assert error.errno == errno.ENOSPC
                break

    def free(self):
        shutil.rmtree(self._filler)


@contextmanager
def small_disk(mount_point):
    mount_point.mkdir()
    for make, enter in _WAYS if shutil.which("unshare") and shutil.which("nsenter") else ():
        command = ["unshare", *make, "sh", "-c", _HOLD, mount_point]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if holder.stdout.readline():
                yield Disk(mount_point, holder.pid, enter)
                return
    pytest.skip("It needs Linux, and root or user namespaces.")
