"""Starting a process: a command goes in, pipes come out. Nothing here knows what is said over them.

Every process runs under a supervisor (`supervisor.py`), so it cannot outlive its `Process` or the server.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from mayirun.execution import supervisor

REPLY_FIFO = "replies"


@dataclass(frozen=True)
class Command:
    """A command line, and the confinement that the supervisor applies just before it."""

    arguments: tuple[str, ...]
    depth: int = 1  # Generations from the supervisor down to the program itself.
    fd_data: bytes = b""  # What the command can read on `supervisor.DATA_FD`.
    landlock: Mapping[str, Any] = field(default_factory=dict)
    seccomp: bytes = b""


def make_scratch(parent: Path | None = None) -> Path:
    """A private temporary folder, which the `Process` that is given it removes."""
    scratch = Path(tempfile.mkdtemp(prefix="mayirun-", dir=parent)).resolve()
    for name in ("tmp", "shm", "home"):
        (scratch / name).mkdir()
    return scratch


class Process:
    """Its descriptors are non-blocking and belong to one thread at a time; any thread may `kill`."""

    def __init__(
        self,
        command: Command,
        *,
        folder: Path,
        scratch: Path,
        environment: Mapping[str, str],
        rlimits: Mapping[str, int],
        named_reply: bool = False,
    ) -> None:
        self.scratch, self.depth = scratch, command.depth
        self._lock = threading.Lock()
        with ExitStack() as theirs, ExitStack() as ours:
            ours.callback(supervisor.remove_scratch, str(scratch))

            def register_pipe(our_end: int, their_end: int) -> tuple[int, int]:
                ours.callback(os.close, our_end)
                theirs.callback(os.close, their_end)
                os.set_blocking(our_end, False)
                return our_end, their_end

            self.requests, stdin = register_pipe(*reversed(os.pipe()))
            self.stdout, stdout = register_pipe(*os.pipe())
            self.stderr, stderr = register_pipe(*os.pipe())
            self.replies, reply = register_pipe(*(_fifo(scratch / REPLY_FIFO) if named_reply else os.pipe()))
            self._control_socket, control_socket = socket.socketpair()
            ours.enter_context(self._control_socket)
            theirs.enter_context(control_socket)
            self.ended = self._control_socket.fileno()  # Readable once the whole tree is gone.
            plan = {
                "command": command.arguments,
                "fd_data": command.fd_data.hex(),
                "landlock": dict(command.landlock),
                "seccomp": command.seccomp.hex(),
                "folder": str(folder),
                "scratch": str(scratch),
                "environment": dict(environment),
                "rlimits": dict(rlimits),
                "reply": reply,
                "control_socket": control_socket.fileno(),
                "psutil": str(Path(psutil.__file__).parent.parent),
            }
            self._supervisor = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", supervisor.__file__],
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=(reply, control_socket.fileno()),
                cwd="/",
                env={"PLAN": json.dumps(plan), "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
                start_new_session=True,  # Ctrl-C in the server's terminal is for the server to handle.
            )
            self._resources = ours.pop_all()
        self.pid = self._supervisor.pid

    def status(self, timeout: float = 0) -> int | None:
        """The exit status (128 + n after signal n), or None while it runs."""
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.wait(timeout)
        return self._supervisor.returncode

    def kill(self) -> None:
        """Have the supervisor end the tree. Returns at once."""
        with self._lock, suppress(OSError):
            self._control_socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """End the tree, wait until it is gone and free the descriptors. May be repeated."""
        self.kill()
        with suppress(OSError):  # Also a time-out: a process stuck in the kernel is left to the supervisor.
            self._control_socket.settimeout(10)
            self._control_socket.recv(1)
        self.status(timeout=1)
        with self._lock:
            self._resources.close()


def _fifo(path: Path) -> tuple[int, int]:
    """A pipe with a name, for Deno, which cannot use a descriptor that it inherits."""
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)
