"""How each guest of a class is getting on, going by the chats that the owner may read."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from mayirun.chat import states
from mayirun.chat.registry import ChatRegistry
from mayirun.chat.steps import RunStep
from mayirun.messages import ChatInfo
from mayirun.store.people import People, Person
from mayirun.store.projects import ProjectStore

State = Literal["stuck", "waiting", "working", "idle", "not started"]
MAX_ERROR = 160  # characters


@dataclass(frozen=True)
class GuestProgress:
    person: Person
    chats: list[ChatInfo]  # The latest first. The rest is about that one.
    state: State = "not started"
    failures: int = 0  # Runs in a row, up to the latest.
    error: str = ""


def overview(
    store: ProjectStore, people: People, registry: ChatRegistry, project: str
) -> list[GuestProgress]:
    """By name, so that no row moves while it is being read."""
    chats = defaultdict(list)
    for info in store.chats(project):
        if info.owner_reads and info.title:
            chats[info.owner].append(info)
    members = store.members(project)
    guests = [person for person in people.everyone() if person.id in members and not person.removed]
    guests.sort(key=lambda person: person.name.casefold())
    return [_progress(registry, person, chats[person.id]) for person in guests]


def _progress(registry: ChatRegistry, person: Person, chats: list[ChatInfo]) -> GuestProgress:
    if not chats:
        return GuestProgress(person, chats)
    chat = registry.open(person.id, chats[0].id)
    with chat.lock:
        turn, calls, offered = chat.repo.turn(), chat.repo.calls_of_turn(), chat.repo.offered()
        asks = isinstance(chat.step, RunStep) and chat.step.progress.prompt is not None
    ended = [call for call in reversed(calls) if call.approved and call.state != "running"]
    failed = list(takewhile(lambda call: call.state in ("failed", "timed_out"), ended))
    error = "The model could not answer." if turn and turn.state == "failed" else ""
    if failed and (result := failed[0].result):
        error = result.cause or "The run failed."
    state: State = "stuck" if error else "idle"
    if states.is_active(turn):
        state = "waiting" if offered or asks else "working"
    return GuestProgress(person, chats, state, len(failed), error[:MAX_ERROR])
