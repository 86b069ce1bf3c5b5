"""Inside the app, a request to /v1 waits in the same queue as the chats."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import g

from mayirun.backends.queue import Ticket
from mayirun.proxy.failures import Failure
from mayirun.proxy.watch import Watched
from mayirun.web.context import engine, presence
from mayirun.web.presence import Stay


@contextmanager
def queued(watched: Watched) -> Iterator[None]:
    asker, person = engine().turns.asker, g.user
    ticket = Ticket(person, lambda: watched.abandoned)

    def interrupt() -> None:
        watched.abandoned = True
        watched.line.hang_up()
        ticket.wake.set()

    with (
        presence().admitted(Stay(person, "api", g.is_allowed, interrupt)),
        asker.queue.slot(ticket) as admitted,
    ):
        if not admitted:
            raise Failure(503, "The request ended while it waited for the model.")
        asker.warmer.used(person)
        yield
