"""Letting people in, and putting them out."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from mayirun.errors import Conflict, NotFound, Refusal, TooLarge
from mayirun.invisible_text import has_hidden_characters
from mayirun.store.data_dir import DataDir
from mayirun.store.owner import OWNER
from mayirun.store.people import Credential, Kind, People, Person
from mayirun.store.projects import ProjectStore
from mayirun.workspace.folder import remove_tree

MAX_GUESTS = 500
MAX_NAME = 40
MAX_CREDENTIALS = {"invitation": 50, "key": 20, "mcp": 20}  # for one person
MAX_DAYS = 30
DEVICE_SECONDS = 600
REMOVED = "You have been removed from this mayirun; ask its owner."
SPENT = "This link has expired, been used up or been withdrawn; ask for a new one."


@dataclass(frozen=True)
class Guests:
    people: People
    projects: ProjectStore
    data: DataDir
    stop_everything_of: Callable[[int], None]
    rules_changed: Callable[[], None]  # Waiting cards show who may approve them.

    # Invitations, device links and keys

    def invite(self, label: str, places: int, hours: float, project: str | None = None) -> str:
        if not (1 <= places <= MAX_GUESTS and 0 < hours <= MAX_DAYS * 24):
            raise Refusal(f"An invitation is for 1 to {MAX_GUESTS} people, and lasts up to {MAX_DAYS} days.")
        with self.people.transaction():
            for spent in self.people.credentials(OWNER, "invitation"):
                if not spent.is_valid:
                    self.people.revoke(OWNER, spent.id)
            self._check_count(OWNER, "invitation")
            return self.people.issue(
                OWNER, "invitation", checked_name(label, "label", ""), places, hours * 3600, project
            )

    def device_link(self, person: int) -> str:
        """For one browser, soon. It replaces the person's last one."""
        with self.people.transaction():
            if not self.people.is_active(person):
                raise Conflict("That guest has been removed; let them back in first.")
            self.revoke_device_link(person)
            return self.people.issue(person, "device", uses=1, seconds=DEVICE_SECONDS)

    def revoke_device_link(self, person: int) -> None:
        for link in self.people.credentials(person, "device"):
            self.people.revoke(person, link.id)

    def new_key(self, person: int, kind: Literal["key", "mcp"], label: str) -> str:
        with self.people.transaction():
            self._check_count(person, kind)
            return self.people.issue(person, kind, checked_name(label, "label", "Key"))

    def _check_count(self, person: int, kind: Kind) -> None:
        if len(self.people.credentials(person, kind)) >= MAX_CREDENTIALS[kind]:
            noun = "MCP key" if kind == "mcp" else kind
            raise TooLarge(f"You have {MAX_CREDENTIALS[kind]} {noun}s, which is the limit; revoke one first.")

    def enter(self, secret: str, name: str) -> int:
        """Use an invitation or a device link. Returns who is then signed in."""
        with self.people.transaction():
            found = self.find_link(secret)
            self.people.use(found.id)
            if found.kind == "device":
                return found.owner
            if len(self.people.everyone()) > MAX_GUESTS:
                raise TooLarge(f"This mayirun has {MAX_GUESTS} guests, which is the limit; tell its owner.")
            person = self.people.add(self._free_name(name))
            if found.project:
                self.projects.add_member(found.project, person)
            return person

    def enter_project(self, secret: str, person: int) -> None:
        """Use a project's invitation as someone who is a guest already."""
        with self.people.transaction():
            found = self.find_link(secret)
            if found.project and person not in (OWNER, *self.projects.members(found.project)):
                self.people.use(found.id)
                self.projects.add_member(found.project, person)

    def find_link(self, secret: str) -> Credential:
        found = self.people.find(secret)
        if not (found and found.kind in ("invitation", "device") and found.is_valid):
            raise NotFound(SPENT)
        return found

    # People

    def rename(self, person: int, name: str) -> None:
        with self.people.transaction():
            self.people.rename(person, self._free_name(name, person))

    def _free_name(self, name: str, person: int = 0) -> str:
        """The owner knows a guest by name alone, so no two may share one."""
        if not _as_it_looks(name := checked_name(name, "name", "")):
            raise Refusal("Type a name first.")
        taken = {_as_it_looks(other.name) for other in self.people.everyone() if other.id != person}
        if _as_it_looks(name) in taken or (_as_it_looks(name) == "owner" and person != OWNER):
            raise Conflict(
                f"Someone here is already called {name}; add an initial. If that is you, "
                "use “Sign in another device” on your Account page."
            )
        return name

    def guest(self, person: int) -> Person:
        if person != OWNER and (found := self.people.person(person)):
            return found
        raise NotFound("There is no such guest; reload the page.")

    def remove(self, person: int, disconnect: Callable[[], None]) -> None:
        """Their replies, runs, cards and workers end now. Their chats stay until they are erased."""
        self.people.remove(self.guest(person).id)
        disconnect()
        self.stop_everything_of(person)

    def erase(self, person: int) -> None:
        if not self.guest(person).removed:
            raise Conflict("Remove this guest first.")
        remove_tree(self.data.home(person))
        self.people.erase(person)

    def let_guests_approve(self, allowed: bool) -> None:
        self.people.let_guests_approve(allowed)
        self.rules_changed()


def _as_it_looks(name: str) -> str:
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).casefold())
    return " ".join(re.sub("[\u200c\u200d\ufe0e\ufe0f]", "", plain).split())


def checked_name(text: str, what: str, default: str) -> str:
    text = " ".join(text.split())
    if len(text) > MAX_NAME:
        raise TooLarge(f"A {what} has at most {MAX_NAME} characters; shorten it.")
    if has_hidden_characters(text.replace("\u200c", "").replace("\u200d", "")):
        raise Refusal(f"That {what} holds an invisible character; type it again.")
    return text or default
