"""The sidebar's search, of chats, projects and recipes."""

from collections.abc import Iterator
from itertools import islice
from urllib.parse import quote

from flask import Blueprint, g, request

from mayirun.chat import options
from mayirun.store.search import has_words
from mayirun.web.auth.access import signed_in
from mayirun.web.context import chat_service, macros, services

routes = Blueprint("search", __name__)

MAX_QUERY = 200  # characters
MAX_HITS = 30
MAX_OTHERS = 10


@routes.get("/search")
@signed_in
def search() -> str:
    words = options.checked(request.args.get("q", ""), "search", MAX_QUERY, "shorten it").strip()
    hits = services().search.find(g.user, words, MAX_HITS)
    others = list(islice(_projects_and_recipes(words), MAX_OTHERS))
    return str(macros("sidebar.html").results(hits, others, len(hits) == MAX_HITS, words)) if words else " "


def _projects_and_recipes(words: str) -> Iterator[tuple[str, str, str]]:
    """Each with its address, its name and what it is."""
    store = services().projects.store
    recipes = {
        f"/tools/named/{quote(n)}": tool
        for n, tool in chat_service().user_data.library.recipes(g.user).items()
    }
    for project in store.open_to(g.user):
        address = f"/projects/{project.id}"
        if has_words("\n".join([project.name, project.instructions, *store.files(project.id)]), words):
            yield address, project.name, "Project"
        if project.owner != g.user:
            shared = chat_service().recipes.of_project(project.id)
            recipes |= {f"{address}/recipes/{quote(name)}": tool for name, tool in shared.items()}
    for address, tool in recipes.items():
        if has_words("\n".join([tool.name, tool.description, tool.code]), words):
            yield address, tool.name, "Recipe"
