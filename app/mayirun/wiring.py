"""The one place where the parts are put together."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial

from mayirun.backends.queue import ModelQueue
from mayirun.chat.asking import Asker
from mayirun.chat.engine import Engine
from mayirun.chat.files import Files
from mayirun.chat.gate import Gate
from mayirun.chat.guests import Guests
from mayirun.chat.inbox import Inbox
from mayirun.chat.models import Models
from mayirun.chat.quota import Quota
from mayirun.chat.room import Feed
from mayirun.chat.turns import Turns
from mayirun.chat.warming import Warmer
from mayirun.library.shelves import Shelves
from mayirun.library.tools import Library
from mayirun.runtimes.jobs import Limits
from mayirun.runtimes.pool import Runtimes
from mayirun.settings import MB, Settings
from mayirun.source import Source, open_source
from mayirun.store.approvals import Approvals
from mayirun.store.chats import Store
from mayirun.store.data_dir import DataDir
from mayirun.store.database import Database
from mayirun.store.people import People
from mayirun.store.search import Search
from mayirun.store.sessions import OWNER, Sessions
from mayirun.store.tools import ToolStore

GUEST_REQUESTS, OWNER_REQUESTS = 8, 256  # for the model, waiting or under way
MEMORY_PER_WORKER = 512 * MB  # One that has pandas loaded takes about a quarter of this.


@dataclass(frozen=True)
class Services:
    settings: Settings
    engine: Engine
    sessions: Sessions
    runtimes: Runtimes
    source: Source
    guests: Guests
    inbox: Inbox
    approvals: Approvals
    search: Search
    token: str = field(repr=False)


def make_runtimes(settings: Settings) -> Runtimes:
    limits = Limits(**{limit.name: getattr(settings, limit.name) for limit in fields(Limits)})
    if not settings.max_workers:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        limits = replace(limits, max_workers=min(max(4, memory // MEMORY_PER_WORKER), 64))
    return Runtimes(limits, sandbox=settings.sandbox, python=settings.python, private=(settings.data_dir,))


def _database_limit(settings: Settings, person: int) -> int:
    """A guest whose database alone filled their quota could run no code to shrink it."""
    return (
        settings.disk_limit * MB
        if person == OWNER
        else min(settings.disk_limit * MB, settings.guest_disk * MB // 2)
    )


@contextmanager
def wire(settings: Settings, environ: Mapping[str, str]) -> Iterator[Services]:
    data = DataDir(settings.data_dir)
    with ExitStack() as stack:
        stack.enter_context(data.locked())
        source = stack.enter_context(open_source(settings, environ))
        database = stack.enter_context(closing(Database(data.database)))
        runtimes = stack.enter_context(closing(make_runtimes(settings)))
        feed = Feed(Store(database))
        shelves = Shelves(Library(ToolStore(database), feed.redraw), data, partial(_database_limit, settings))
        token = settings.token or data.token()
        sessions, approvals = Sessions(database, token), Approvals(database)
        people = People(database, sessions)
        search = stack.enter_context(closing(Search(database, feed.store)))
        models, files = (
            Models(source, settings),
            Files(data, runtimes, Quota(data, people, settings), settings),
        )
        gate = Gate(runtimes, shelves.library, people, approvals, files.quota)
        queue = ModelQueue(
            lambda: settings.model_slots or source.usual_slots,
            lambda person: OWNER_REQUESTS if person == OWNER else GUEST_REQUESTS,
        )
        asker = Asker(settings, source, models, files, queue, Warmer(source, queue, settings.warm_up))
        turns = Turns(settings, asker, runtimes, gate, files, shelves, search)
        engine = stack.enter_context(closing(Engine(feed, models, gate, files, turns, shelves)))
        inbox = Inbox(feed, gate)
        engine.recover()
        guests = Guests(people, engine, data)
        yield Services(settings, engine, sessions, runtimes, source, guests, inbox, approvals, search, token)
