"""gunicorn's threaded worker, changed so that strangers cannot starve those who are signed in.

A connection holds a thread while its request trickles in. So only so many are kept whose latest request the
app has not recognised, and the oldest of them makes way for a new one.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

MAX_ANONYMOUS = 256
GRACE_SECONDS = 0.5  # No connection is dropped sooner. New ones wait in the listener's backlog meanwhile.

_serving = threading.local()


def recognise_connection() -> None:
    """The request on this thread comes from someone who may be here."""
    if worker := getattr(_serving, "worker", None):
        worker.anonymous.pop(_serving.connection, None)


class HttpWorker(ThreadWorker):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.anonymous: dict[Any, float] = {}  # With the time of each one's arrival, oldest first.

    def is_parent_alive(self) -> bool:
        return True  # The parent is a shell, not a master.

    def accept(self, listener: socket.socket) -> None:
        waiting = self.anonymous.copy()
        if len(waiting) >= MAX_ANONYMOUS:
            oldest, since = next(iter(waiting.items()))
            if oldest.sock.fileno() >= 0 and time.monotonic() - since < GRACE_SECONDS:
                time.sleep(0.005)
                return
            if self.anonymous.pop(oldest, None):
                with suppress(OSError):
                    socket.socket.shutdown(oldest.sock, socket.SHUT_RDWR)  # Beneath TLS.
        super().accept(listener)

    def enqueue_req(self, conn: Any) -> None:
        self.anonymous.pop(conn, None)
        self.anonymous[conn] = time.monotonic()
        super().enqueue_req(conn)

    def handle(self, conn: Any) -> Any:
        _serving.worker, _serving.connection = self, conn
        if not (is_kept := super().handle(conn)):
            # gunicorn would wait for the client's goodbye on the thread that accepts all connections.
            with suppress(OSError):
                close_graceful(socket.socket(fileno=os.dup(conn.sock.fileno())))
                socket.socket.shutdown(conn.sock, socket.SHUT_RD)
            self.anonymous.pop(conn, None)
        return is_kept
