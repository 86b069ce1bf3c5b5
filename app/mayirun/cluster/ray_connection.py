"""The server's end of `ray_driver.py`."""

import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

_MAIN = "from mayirun.cluster.ray_driver import main; main()"
_ENDED = "the connection to Ray has ended"


class Unreachable(Exception):
    """A node or the cluster has failed. It is not known how much of the request was carried out."""


class RayConnection:
    def __init__(self) -> None:
        self._socket, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _MAIN, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Ray keeps logs of its own.
                pass_fds=[theirs.fileno()],
                # In this mode Ray also refuses a cluster that has no token.
                env=os.environ | {"RAY_AUTH_MODE": "token", "RAY_USAGE_STATS_ENABLED": "0"},
                start_new_session=True,
            )
        self._lock, self._numbers = threading.Lock(), itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        threading.Thread(target=self._read, name="ray-answers", daemon=True).start()

    def request(self, method: str, *arguments: Any) -> "Future[Any]":
        """Its result may raise `Unreachable`, or a `Refusal` from the other end."""
        future: Future[Any] = Future()
        with self._lock:
            if self._socket.closed:
                future.set_exception(Unreachable(_ENDED))
                return future
            self._pending[number := next(self._numbers)] = future
            with suppress(OSError):  # The reader finds that out too.
                self._socket.send((number, method, arguments))
        return future

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                number, reply = self._socket.recv()
                future = self._pending.pop(number)
                future.set_exception(reply.error) if reply.error else future.set_result(reply.value)
        with self._lock:
            self._socket.close()
        while self._pending:
            self._pending.popitem()[1].set_exception(Unreachable(_ENDED))
