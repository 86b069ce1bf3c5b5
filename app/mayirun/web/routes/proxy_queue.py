"""Inside the app, a request to /v1 waits in the same queue as the chats."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import g

from mayirun.models.queue import Ticket
from mayirun.models.server import ModelServer
from mayirun.proxy.api_errors import ApiError
from mayirun.proxy.request_monitor import MonitoredRequest
from mayirun.web.auth.connections import OpenConnection
from mayirun.web.context import connections


@contextmanager
def queued(client_request: MonitoredRequest, server: ModelServer) -> Iterator[None]:
    person = g.user
    ticket = Ticket(person, lambda: client_request.abandoned)

    def interrupt() -> None:
        client_request.interruption = (
            ApiError(401, "This API key has been revoked; make a new one.", code="invalid_api_key")
            if connection.revoked
            else ApiError(503, "mayirun is stopping; try again when it is back.")
        )
        client_request.abandoned = True
        client_request.cancel_handle.cancel()
        ticket.wake.set()

    connection = OpenConnection(person, "api", g.is_allowed, interrupt)
    with connections().admitted(connection), server.queue.slot(ticket) as admitted:
        if not admitted:
            raise client_request.interruption or ApiError(
                503, "The request ended while it waited for the model."
            )
        server.warmer.used(person)
        yield
