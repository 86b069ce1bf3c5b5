"""The one place where the parts are put together."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path

from mayirun.accounts.guests import Guests
from mayirun.accounts.quota import Quota
from mayirun.chat.checkpoints import Checkpoints
from mayirun.chat.files import ChatFiles
from mayirun.chat.gate import Gate
from mayirun.chat.mcp_calls import McpCaller
from mayirun.chat.model_requests import ModelRequester
from mayirun.chat.model_test import ModelTester
from mayirun.chat.owner_inbox import OwnerInbox
from mayirun.chat.recipe_calls import ChatRecipes
from mayirun.chat.registry import ChatRegistry
from mayirun.chat.runs import Runner
from mayirun.chat.service import ChatService
from mayirun.chat.turns import TurnRunner
from mayirun.chat.variables import ChatVariables
from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.interface import Executor
from mayirun.execution.jobs import Limits, OwnerPaths
from mayirun.mcp_client.servers import McpServers
from mayirun.models.profiles import ModelProfiles
from mayirun.models.servers import ModelServers
from mayirun.projects.service import Projects
from mayirun.settings import MB, Settings
from mayirun.store.approvals import Approvals
from mayirun.store.chat_list import ChatList
from mayirun.store.data_dir import DataDir
from mayirun.store.database import Database
from mayirun.store.owner import OWNER
from mayirun.store.people import People
from mayirun.store.projects import ProjectStore
from mayirun.store.search import Search
from mayirun.store.sessions import Sessions
from mayirun.store.tools import ToolStore
from mayirun.userdata.secrets import Secrets
from mayirun.userdata.tools import ToolLibrary
from mayirun.userdata.user_data import UserData


@dataclass(frozen=True)
class Services:
    settings: Settings
    data: DataDir
    chat_service: ChatService
    sessions: Sessions
    executor: Executor
    servers: ModelServers
    profiles: ModelProfiles
    requester: ModelRequester
    tester: ModelTester
    guests: Guests
    inbox: OwnerInbox
    approvals: Approvals
    search: Search
    projects: Projects
    mcp_servers: McpServers
    token: str = field(repr=False)


def make_executor(settings: Settings, *private: Path) -> Executor:
    limits = Limits(**{limit.name: getattr(settings, limit.name) for limit in fields(Limits)})
    data, private = (
        DataDir(settings.data_dir),
        (settings.data_dir, *private, *filter(None, [settings.keyfile])),
    )
    for path in settings.read:
        _check_readable(path, private)
    owner = OwnerPaths(data.folders(OWNER), data.site(OWNER), settings.read)
    if not settings.cluster:
        return LocalExecutor(
            limits, sandbox=settings.sandbox, python=settings.python, private=private, owner=owner
        )
    from mayirun.cluster.setup import connect

    return connect(settings.cluster, limits, settings.sandbox, settings.python, private, owner)


def _check_readable(path: Path, private: Iterable[Path]) -> None:
    real = path.resolve()
    if any(real.is_relative_to(folder.resolve()) for folder in private):
        raise Refusal(f"--read cannot name {path}, which is mayirun's own data; name another folder.")
    if Path(tempfile.gettempdir()).resolve().is_relative_to(real) or real.parts[1] in ("proc", "sys", "dev"):
        raise Refusal(
            f"--read cannot name {path}, through which other runs and programs could be read; name a narrower folder."
        )


def _database_limit(settings: Settings, person: int) -> int:
    """A guest whose database alone filled their quota could run no code to shrink it."""
    usual = settings.disk_limit * MB
    return usual if person == OWNER else min(usual, settings.guest_disk * MB // 2)


@contextmanager
def wire(settings: Settings, environ: Mapping[str, str], saved_in: Path | None = None) -> Iterator[Services]:
    """`saved_in` holds the servers, keys and profiles, if the data folder is only for a while."""
    data = DataDir(settings.data_dir)
    with ExitStack() as stack:
        stack.enter_context(data.locked())
        servers = stack.enter_context(closing(ModelServers(settings, environ, saved_in)))
        database = stack.enter_context(closing(Database(data.database)))
        executor = stack.enter_context(closing(make_executor(settings, servers.folder)))
        registry = ChatRegistry(ChatList(database))
        user_data = UserData(
            ToolLibrary(ToolStore(database), registry.notify_owner), data, partial(_database_limit, settings)
        )
        token = settings.token or data.token()
        sessions, approvals = Sessions(database, token), Approvals(database)
        people = People(database, sessions)
        servers.is_shared = people.has_guests
        search = stack.enter_context(closing(Search(database)))
        profiles, quota = ModelProfiles(servers.folder, settings), Quota(data, people, settings)
        files = ChatFiles(
            data, executor, quota, settings, secrets := Secrets(data), projects := ProjectStore(database)
        )
        recipes = ChatRecipes(user_data.library, projects)
        mcp_servers = stack.enter_context(closing(McpServers(servers.folder, registry.notify_everyone)))
        gate = Gate(executor, user_data.library, secrets, people, approvals, quota, mcp_servers)
        requester = ModelRequester(settings, servers, profiles, files, people, mcp_servers)
        checkpoints, variables = Checkpoints(files, user_data), ChatVariables(files, executor)
        runner = Runner(executor, checkpoints, variables, McpCaller(mcp_servers, gate, files, settings))
        turns = TurnRunner(settings, requester, runner, gate, files, search, recipes)
        chat_service = ChatService(registry, gate, files, turns, user_data, checkpoints, variables, recipes)
        stack.enter_context(closing(chat_service))
        inbox = OwnerInbox(registry, gate)
        chat_service.recover()
        guests = Guests(people, projects, data, chat_service.stop_everything_of, registry.notify_everyone)
        yield Services(
            settings,
            data,
            chat_service,
            sessions,
            executor,
            servers,
            profiles,
            requester,
            ModelTester(profiles),
            guests,
            inbox,
            approvals,
            search,
            Projects(chat_service, executor, data),
            mcp_servers,
            token,
        )
