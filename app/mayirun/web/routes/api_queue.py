"""Inside the app, a request to /v1 waits in the same queue as the chats."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import g

from mayirun.models.queue import Ticket
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.monitor import MonitoredRequest
from mayirun.web.auth.connections import OpenConnection
from mayirun.web.context import chat_service, connections


@contextmanager
def queued(watched: MonitoredRequest) -> Iterator[None]:
    requester, person = chat_service().turns.requester, g.user
    ticket = Ticket(person, lambda: watched.abandoned)

    def interrupt() -> None:
        watched.abandoned = True
        watched.line.cancel()
        ticket.wake.set()

    with (
        connections().admitted(OpenConnection(person, "api", g.is_allowed, interrupt)),
        requester.queue.slot(ticket) as admitted,
    ):
        if not admitted:
            raise ApiError(503, "The request ended while it waited for the model.")
        requester.warmer.used(person)
        yield
