"""The sidebar, which every signed-in page has."""

from flask import g
from markupsafe import Markup

from mayirun.store.owner import OWNER
from mayirun.web.context import chat_service, macros, services

CHATS_PER_PAGE = 40


def chat_list(owner: int, current: str, offset: int = 0) -> str:
    chats = chat_service().registry.chat_list.listed(owner, CHATS_PER_PAGE + 1, offset)
    more = offset + CHATS_PER_PAGE if len(chats) > CHATS_PER_PAGE else 0
    return str(macros("sidebar.html").chats(chats[:CHATS_PER_PAGE], current, more))


def inbox_count() -> str:
    return str(len(services().inbox) or "")


def sidebar_values(section: str, current: str = "") -> dict[str, object]:
    people = services().guests.people
    is_owner = g.user == OWNER
    return {
        "chats": Markup(chat_list(g.user, current)),
        "section": section,
        "me": people.person(g.user),
        "is_owner": is_owner,
        "waiting_cards": inbox_count() if is_owner else "",
    }
