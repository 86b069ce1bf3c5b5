"""The page's socket. It only subscribes: every change is a POST, and a turn goes on without it."""

import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast

from flask import Blueprint, Flask, current_app, request
from flask_sock import Sock
from simple_websocket import ConnectionClosed, Server

from mayirun.web.access import signed_in
from mayirun.web.context import room
from mayirun.web.screen import Screen

routes = Blueprint("socket", __name__)

MAX_SOCKETS = 400  # Each holds one of the server's threads.
FRAME_SECONDS = 0.05
KEEPALIVE_SECONDS = 25
STALL_SECONDS = 30
RESTARTING, TRY_LATER = 1012, 1013  # The page reconnects after either.


class Sockets:
    """The open sockets, to cap them and to close them when the server stops."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: set[threading.Event] = set()
        self.closing = False

    @contextmanager
    def admitted(self, wake: threading.Event) -> Iterator[bool]:
        with self._lock:
            if has_room := len(self._open) < MAX_SOCKETS:
                self._open.add(wake)
        try:
            yield has_room
        finally:
            with self._lock:
                self._open.discard(wake)

    def close(self) -> None:
        self.closing = True
        for wake in self._open.copy():
            wake.set()


def sockets_of(app: Flask) -> Sockets:
    return cast(Sockets, app.extensions["mayirun.sockets"])


@signed_in
def watch(ws: Server, chat: str) -> None:
    sockets = sockets_of(current_app)
    ws.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", STALL_SECONDS, 0))
    # The socket's own event also wakes this thread when the browser leaves.
    with sockets.admitted(ws.event) as admitted, suppress(OSError, ConnectionClosed):
        if admitted:
            _relay(ws, chat, sockets)
        ws.close(
            RESTARTING if admitted else TRY_LATER, None if admitted else "Too many open pages; close some."
        )
    with suppress(OSError):
        ws.sock.shutdown(socket.SHUT_RDWR)
    ws.thread.join()


def _relay(ws: Server, chat: str, sockets: Sockets) -> None:
    here = room(chat)
    screen = Screen(here)
    with here.watched(ws.event, request.args.get("revision", "")) as viewer:
        while True:
            view = here.look(viewer)
            # Checked after the look, which resets the event, so that no wake-up is missed.
            if sockets.closing or not ws.connected or ws.input_buffer:
                return
            began = time.monotonic()
            frames = screen.update(view)
            for frame in frames:
                ws.send(frame)
            # Only a stream is paced, so that a first token or a first line of output is never held back.
            if frames and screen.flowing:
                time.sleep(max(0, began + FRAME_SECONDS - time.monotonic()))
            if not ws.event.wait(KEEPALIVE_SECONDS):
                ws.send("{}")


Sock().route("/c/<id:chat>/socket", bp=routes)(watch)
