"""The one place where the parts are put together."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields

from mayirun.chat.engine import Engine
from mayirun.chat.files import Files
from mayirun.chat.gate import Gate
from mayirun.chat.models import Models
from mayirun.chat.room import Feed
from mayirun.chat.turns import Turns
from mayirun.library.shelves import Shelves
from mayirun.library.tools import Library
from mayirun.runtimes.jobs import Limits
from mayirun.runtimes.pool import Runtimes
from mayirun.settings import MB, Settings
from mayirun.source import Source, open_source
from mayirun.store.chats import Store
from mayirun.store.data_dir import DataDir
from mayirun.store.database import Database
from mayirun.store.sessions import Sessions
from mayirun.store.tools import ToolStore


@dataclass(frozen=True)
class Services:
    settings: Settings
    engine: Engine
    sessions: Sessions
    runtimes: Runtimes
    source: Source
    token: str = field(repr=False)


def make_runtimes(settings: Settings) -> Runtimes:
    limits = Limits(**{limit.name: getattr(settings, limit.name) for limit in fields(Limits)})
    return Runtimes(limits, sandbox=settings.sandbox, python=settings.python, private=(settings.data_dir,))


@contextmanager
def wire(settings: Settings, environ: Mapping[str, str]) -> Iterator[Services]:
    data = DataDir(settings.data_dir)
    with ExitStack() as stack:
        stack.enter_context(data.locked())
        source = stack.enter_context(open_source(settings, environ))
        database = stack.enter_context(closing(Database(data.database)))
        runtimes = stack.enter_context(closing(make_runtimes(settings)))
        feed = Feed(Store(database))
        shelves = Shelves(Library(ToolStore(database), feed.redraw), data, settings.disk_limit * MB)
        models, files = Models(source, settings), Files(data, runtimes, settings)
        gate = Gate(runtimes, shelves.library)
        turns = Turns(settings, source, models, runtimes, gate, files, shelves)
        engine = stack.enter_context(closing(Engine(feed, models, gate, files, turns, shelves)))
        engine.recover()
        token = settings.token or data.token()
        yield Services(settings, engine, Sessions(database, token), runtimes, source, token)
