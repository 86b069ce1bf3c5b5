"""Ends the request to the model server when its client has gone or it has gone silent.

A request's own thread is blocked in reading then, and cannot notice either. One thread checks them all.
"""

import select
import socket
import threading
import time
from contextlib import suppress

from mayirun.models.protocol import CancelHandle
from mayirun.proxy.api_errors import ApiError

MAX_REQUESTS = 256  # at once; each holds one of the server's threads
TICK_SECONDS = 0.1
STALL_SECONDS = 10  # A client that reads nothing for this long is holding up the model.


class MonitoredRequest:
    """One client's request."""

    def __init__(self, client: socket.socket | None) -> None:
        self._client = client
        self.cancel_handle = CancelHandle()
        self.deadline = self.sending_since = float("inf")
        self.timed_out = self.abandoned = False
        self.interruption: ApiError | None = None  # Why mayirun itself ended it.

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def new_attempt(self, seconds: float) -> CancelHandle:
        self.allow(seconds)
        self.cancel_handle, self.timed_out = CancelHandle(), False
        return self.cancel_handle

    def check(self) -> None:
        self.abandoned = self.abandoned or self._client_left()
        self.timed_out = time.monotonic() > self.deadline
        if self.abandoned or self.timed_out:
            self.cancel_handle.cancel()
        if self._client and time.monotonic() - self.sending_since > STALL_SECONDS:
            with suppress(OSError):
                socket.socket.shutdown(self._client, socket.SHUT_RDWR)

    def _client_left(self) -> bool:
        """Looks beneath TLS, where a client's goodbye is data that only Linux can see past."""
        if self._client is None:
            return False
        try:
            if hasattr(select, "POLLRDHUP"):
                poll = select.poll()
                poll.register(self._client, select.POLLRDHUP)
                return bool(poll.poll(0))
            return not socket.socket.recv(self._client, 1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except (OSError, ValueError):
            return True


class RequestMonitor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._requests: set[MonitoredRequest] = set()
        self._running = False

    def add(self, client: socket.socket | None) -> MonitoredRequest:
        monitored = MonitoredRequest(client)
        with self._lock:
            if len(self._requests) >= MAX_REQUESTS:
                raise ApiError(
                    429, f"{MAX_REQUESTS} requests are under way, which is the limit; try again soon."
                )
            if not self._running:
                threading.Thread(target=self._run, name="proxy-monitor", daemon=True).start()
                self._running = True
            self._requests.add(monitored)
        return monitored

    def remove(self, monitored: MonitoredRequest) -> None:
        with self._lock:
            self._requests.discard(monitored)

    def _run(self) -> None:
        while True:
            time.sleep(TICK_SECONDS)
            with self._lock:
                if not self._requests:
                    self._running = False
                    return
                for monitored in self._requests:
                    monitored.check()
