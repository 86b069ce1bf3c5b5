"""Each model server as the Settings page shows it."""

from dataclasses import dataclass
from urllib.parse import urlencode

from markupsafe import Markup

from mayirun.models.builtin import names
from mayirun.models.builtin.llama_server import LlamaServer
from mayirun.models.ollama import OllamaBackend
from mayirun.models.openai import OpenAIBackend
from mayirun.models.server import ModelServer
from mayirun.models.servers import ListedModel
from mayirun.models.setup import amount
from mayirun.web.context import macros, services
from mayirun.web.render.model_choices import choice_of


@dataclass(frozen=True)
class ModelRow:
    name: str
    query: str
    facts: str
    has_profile: bool
    can_delete: bool


@dataclass(frozen=True)
class ServerCard:
    title: str
    kind: str
    query: str
    is_remote: bool
    can_remove: bool
    has_key: bool | None  # None if it takes none.
    problem: str
    models: list[ModelRow]
    example: str  # Of a name to download; empty if it cannot.
    suggestions: list[tuple[names.Suggestion, str]]  # Each with its query.
    download: Markup


def server_cards() -> list[ServerCard]:
    servers = services().servers
    listed = servers.listing()
    return [_card(server, [one for one in listed if one.server is server]) for server in servers.all]


def download_status(server: ModelServer, is_watched: bool = False) -> str:
    """`is_watched`: the page is to ask again, even if the download has just ended."""
    if isinstance(server.backend, OpenAIBackend):
        return ""
    state = server.backend.downloader.state
    polls = is_watched or state.stage != "ready"
    return str(macros("server.html").download(state, polls, urlencode({"server": server.label}), amount))


def _card(server: ModelServer, listed: list[ListedModel]) -> ServerCard:
    servers, backend = services().servers, server.backend
    kind, example, suggestions = "OpenAI-compatible", "", []
    deletable = {one.model for one in listed} if isinstance(backend, OllamaBackend) else set()

    def query(model: str) -> str:
        return urlencode({"server": server.label, "model": model})

    if isinstance(backend, LlamaServer):
        kind, deletable = backend.program_in_use, {model.name for model in backend.finder.cached()}
        if not backend.finder.is_fixed:
            example = "hf:OWNER/REPO-GGUF"
            suggestions = [
                (one, query(str(one.reference)))
                for one in names.SUGGESTED
                if one.reference.name not in deletable
            ]
    elif isinstance(backend, OllamaBackend):
        kind, example = "Ollama", "granite3.3:2b"
    problem = backend.setup.problem if server.is_built_in else str(server.failure or "")
    return ServerCard(
        title="The built-in engine" if server.is_built_in else backend.address,
        kind=kind,
        query=urlencode({"server": server.label}),
        is_remote=not server.is_nearby,
        can_remove=server is not servers.first and backend.address in servers.saved.addresses(),
        has_key=None if server.is_built_in else bool(servers.saved.key(backend.address)),
        problem=problem or ("" if server.has_listed else "It has not answered yet; press Test."),
        models=[
            ModelRow(one.model, query(one.model), _facts(one), one.is_for_chat, one.model in deletable)
            for one in listed
        ],
        example=example,
        suggestions=suggestions,
        download=Markup(download_status(server)),
    )


def _facts(listed: ListedModel) -> str:
    if not listed.is_for_chat:
        return "not for chats"
    return ", ".join(filter(None, ["☁ remote" * listed.is_remote, choice_of(listed).abilities]))
