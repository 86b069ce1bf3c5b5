"""The owner's inbox of guests' cards, and the log of approvals."""

from collections import Counter

from flask import Blueprint, Response, g, render_template, request
from markupsafe import Markup

from mayirun.chat.open_chat import OpenChat
from mayirun.errors import NotFound
from mayirun.store.owner import OWNER
from mayirun.web.auth.access import owner_only, signed_in
from mayirun.web.context import accepted, chat_service, macros, services
from mayirun.web.render.chat_context import ChatContext
from mayirun.web.render.sidebar import inbox_count, sidebar_values
from mayirun.web.render.streaming import partial

routes = Blueprint("inbox", __name__)

MAX_SHOWN = 3  # cards of one guest
LOG_PAGE = 50


class InboxUpdater:
    """Cards are only added at the end or taken away, so one never changes while it is being read."""

    def __init__(self, shows_cards: bool = True) -> None:
        self._shows_cards = shows_cards
        self._shown: list[str] | None = None

    def whole(self) -> Markup:
        return Markup("".join(_card(*card) for card in _oldest()))

    def update(self) -> list[str]:
        count = partial("waiting-cards", "innerHTML", inbox_count())
        if not self._shows_cards:
            return [count]
        cards = _oldest()
        wanted = [fingerprint for _, fingerprint in cards]
        gone = [partial(f"ask-{old}", "delete", "") for old in self._shown or () if old not in wanted]
        new = {card[1]: _card(*card) for card in cards if card[1] not in (self._shown or ())}
        added = partial("asks", "innerMorph" if self._shown is None else "beforeend", "".join(new.values()))
        self._shown = [fingerprint for fingerprint in wanted if new.get(fingerprint) != ""]
        return ["".join([*gone, added, count])]


def _oldest() -> list[tuple[OpenChat, str]]:
    counts: Counter[int] = Counter()
    cards = []
    for chat, fingerprint in services().inbox.cards():
        counts[chat.owner] += 1
        if counts[chat.owner] <= MAX_SHOWN:
            cards.append((chat, fingerprint))
    return cards


def _card(chat: OpenChat, fingerprint: str) -> str:
    """Nothing if it has changed meanwhile, which brings another update."""
    with chat.lock:
        info, call = chat.repo.find_info(), chat.repo.offered()
        if not (info and call and (person := services().guests.people.person(chat.owner))):
            return ""
        context = ChatContext.of(chat, info, call, f"/inbox/{info.id}", "inbox")
    is_same = context.decision and context.decision.fingerprint == fingerprint
    return str(macros("card.html").request(call, context, person)) if is_same else ""


def _asking(chat_id: str) -> OpenChat:
    """The owner reaches a guest's chat only through a card that waits for them."""
    for chat, _ in services().inbox.cards():
        if chat.id == chat_id:
            return chat
    raise NotFound("That card is no longer waiting for you.")


@routes.get("/inbox")
@owner_only
def page() -> str:
    guests_approve = services().guests.people.guests_approve()
    return render_template(
        "inbox.html", cards=InboxUpdater().whole(), guests_approve=guests_approve, **sidebar_values("inbox")
    )


@routes.post("/inbox/<id:chat_id>/calls/<id:call>/approve")
@owner_only
def approve(chat_id: str, call: str) -> Response:
    chat_service().approve(_asking(chat_id), call, request.form.get("fingerprint", ""), by=OWNER)
    return accepted()


@routes.post("/inbox/<id:chat_id>/calls/<id:call>/cancel")
@owner_only
def decline(chat_id: str, call: str) -> Response:
    chat_service().cancel(_asking(chat_id), call, request.form.get("reason", ""), by_owner=True)
    return accepted()


@routes.get("/log", defaults={"before": 0})
@routes.get("/log/<number:before>")
@signed_in
def log(before: int) -> str:
    """A guest sees what the owner sees of them."""
    entries = services().approvals.newest(None if g.user == OWNER else g.user, LOG_PAGE + 1, before)
    older = entries[LOG_PAGE - 1].id if len(entries) > LOG_PAGE else 0
    return render_template("log.html", entries=entries[:LOG_PAGE], older=older, **sidebar_values("log"))
