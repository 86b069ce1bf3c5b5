"""The pages' sockets. They only subscribe: every change is a POST, and a turn goes on without them."""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Literal

from flask import Blueprint, g, request
from flask_sock import Sock
from simple_websocket import ConnectionClosed, Server

from mayirun.chat.updates import next_update
from mayirun.errors import Busy
from mayirun.web.auth.access import owner_only, signed_in, watcher
from mayirun.web.auth.connections import OpenConnection
from mayirun.web.context import connections, own_chat, services, watched_chat
from mayirun.web.render.page_updater import PageUpdater
from mayirun.web.render.streaming import partial
from mayirun.web.routes.inbox import InboxUpdater

routes = Blueprint("socket", __name__)

FRAME_SECONDS = 0.05
KEEPALIVE_SECONDS = 25
STALL_SECONDS = 30
RESTARTING, TRY_LATER = 1012, 1013  # The page reconnects after either.
REVOKED = 4401  # The page reloads, and so learns why.

# Resets the socket's event, then gives the frames that are due. If more will follow at once, it also gives the
# event that ends the pause before them.
FrameSource = Callable[[], tuple[Iterable[str], threading.Event | None]]


@signed_in
def chat_socket(ws: Server, chat_id: str) -> None:
    _serve(ws, g.user, "page", _updater(ws, PageUpdater(own_chat(chat_id))))


@watcher
def watch_socket(ws: Server, secret: str) -> None:
    _serve(ws, g.watched.owner, "watcher", _updater(ws, PageUpdater(watched_chat(), secret)))


@owner_only
def inbox_socket(ws: Server) -> None:
    _serve(ws, g.user, "page", _inbox_frames(ws))


Sock().route("/c/<id:chat_id>/socket", bp=routes)(chat_socket)
Sock().route("/w/<secret:secret>/socket", bp=routes)(watch_socket)
Sock().route("/inbox/socket", bp=routes)(inbox_socket)


@contextmanager
def _updater(ws: Server, updater: PageUpdater) -> Iterator[FrameSource]:
    revision, since = request.args.get("revision", ""), request.args.get("at", 0, type=int)
    with updater.chat.viewers.subscribe(ws.event, revision, since) as viewer:
        yield lambda: (
            updater.frames(next_update(updater.chat, viewer)),
            viewer.changed if updater.is_streaming else None,
        )


@contextmanager
def _inbox_frames(ws: Server) -> Iterator[FrameSource]:
    """Other pages ask only for the `count`."""
    updater = InboxUpdater(shows_cards="count" not in request.args)

    def frames() -> tuple[list[str], None]:
        ws.event.clear()
        return updater.update(), None

    with services().inbox.watched(ws.event):
        yield frames


def _serve(
    ws: Server, person: int, kind: Literal["page", "watcher"], source: AbstractContextManager[FrameSource]
) -> None:
    # The socket's own event also wakes this thread when the browser leaves.
    connection = OpenConnection(person, kind, g.is_allowed, ws.event.set)
    with suppress(OSError, ConnectionClosed):
        ws.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", STALL_SECONDS, 0))
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # TLS would retry a send that timed out.
            ws.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000)
        try:
            with connections().admitted(connection), source as frames:
                _relay(ws, connection, frames)
            ws.close(REVOKED if connection.revoked else RESTARTING)
        except Busy as busy:
            ws.send(partial("offline", "textContent", str(busy)))
            ws.close(TRY_LATER, str(busy))
    with suppress(OSError):
        socket.socket.shutdown(ws.sock, socket.SHUT_RDWR)  # Beneath TLS, which the reading thread is using.
    ws.thread.join()


def _relay(ws: Server, connection: OpenConnection, source: FrameSource) -> None:
    everyone = connections()
    while True:
        began = time.monotonic()
        frames, pause = source()
        # Checked after fetching the changes, which resets the event, so that no wake-up is missed.
        if everyone.closing or connection.revoked or not ws.connected or ws.input_buffer:
            return
        sent = False
        for frame in frames:
            ws.send(frame)
            sent = True
        # Only a stream is paced, so that a first token or a first line of output is never held back.
        if sent and pause:
            pause.wait(began + FRAME_SECONDS - time.monotonic())
        if not ws.event.wait(KEEPALIVE_SECONDS):
            ws.send("{}")
