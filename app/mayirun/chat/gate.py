"""The one gate. `claim` is the only way for a call to start running."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import astuple, dataclass

from mayirun.accounts.quota import Quota
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Busy, Conflict, Forbidden, Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.messages import Call, ChatInfo, Tool
from mayirun.store.approvals import Approvals
from mayirun.store.people import People
from mayirun.store.sessions import OWNER
from mayirun.userdata.tools import ToolLibrary, named_in

MAX_CODE = 100_000  # characters
MAX_GUEST_RUNS = 2  # at once
_NOT_PLAIN = re.compile(r"[^\t\n -~]")
# Letters and marks by category, yet they draw nothing.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0d\uffa0\U000e0100-\U000e01ef]"
)


def hidden_characters(text: str) -> Iterator[int]:
    """The places of characters that a reader would miss or misread: control, bidi, zero-width, odd spaces."""
    for match in _NOT_PLAIN.finditer(text):
        if unicodedata.category(match[0])[0] in "CZ" or _BLANK.match(match[0]):
            yield match.start()


@dataclass(frozen=True)
class Policy:
    """What a run may touch."""

    sandbox: str
    confined: bool
    network: bool
    revision: int  # Of the owner's tool library.

    @property
    def sealed(self) -> bool:
        """Only such a run can be approved in advance."""
        return self.confined and not self.network

    @property
    def label(self) -> str:
        if not self.confined:
            return "no sandbox"
        return f"{self.sandbox} sandbox, network {'on' if self.network else 'off'}"

    @property
    def reach(self) -> str:
        if not self.confined:
            return "No sandbox: this code can read, change and send anything that your account can."
        network = "The network is on, so it can send them anywhere." if self.network else "No network."
        return f"In a {self.sandbox} sandbox: only this chat's files and your tools and database. {network}"

    @property
    def reach_for_owner(self) -> str:
        """Of a guest's run."""
        if not self.confined:
            return f"{self.reach} That includes everyone's chats and your sign-in token."
        network = "The network is on, so it can reach this machine, your LAN and the internet."
        return (
            f"In a {self.sandbox} sandbox: only their chat's files and their tools and database. "
            f"{network if self.network else 'No network.'}"
        )


class Gate:
    def __init__(
        self, executor: LocalExecutor, library: ToolLibrary, people: People, log: Approvals, quota: Quota
    ) -> None:
        self._executor, self._library = executor, library
        self._people, self._log, self._quota = people, log, quota

    def needs_owner(self, info: ChatInfo, call: Call) -> bool:
        """A guest may approve at most a sandboxed run with no network and no install."""
        return info.owner != OWNER and (
            bool(call.package) or not self.policy(info).sealed or not self._people.guests_approve()
        )

    def check_welcome(self, person: int) -> None:
        """A request may have been let in a moment before its sender was removed."""
        if not self._people.is_welcome(person):
            raise Forbidden("You have been removed from this mayirun; ask its owner.")

    def policy(self, info: ChatInfo) -> Policy:
        sandbox = self._executor.sandbox
        return Policy(sandbox.name, sandbox.confined, info.network, self._library.revision(info.owner))

    def tools_named(self, info: ChatInfo, call: Call) -> list[Tool]:
        """Saved code that a card must show too."""
        return named_in(call.code, self._library.tools(info.owner)) if call.language == "javascript" else []

    def fingerprint(self, info: ChatInfo, call: Call) -> str:
        """Names exactly what a card shows. An approval must quote it."""
        shown = [call.id, call.language, call.code, call.package, astuple(self.policy(info))]
        return hashlib.sha256(json.dumps(shown).encode()).hexdigest()

    def offered(self, chat: OpenChat, call_id: str) -> Call:
        call = chat.call(call_id)
        if call.state != "waiting":
            raise Conflict("This card has already been answered.")
        if call != chat.offered():
            raise Conflict("Another card comes first; answer that one.")
        return call

    def check(self, chat: OpenChat, call: Call, fingerprint: str) -> None:
        if fingerprint != self.fingerprint(chat.info(), call):
            raise Conflict(
                "What this code may touch, or a saved tool, has changed since the card was shown; read it again."
            )

    def is_covered(self, chat: OpenChat, call: Call) -> bool:
        """Whether "approve the rest of this chat" applies: only to the model's own whole, sealed runs."""
        info = chat.info()
        by_model = call.form in ("native", "fence", "example", "tag", "markup")
        if not (info.standing_approval and self.policy(info).sealed and by_model and call.complete):
            return False
        within_limits = self._quota.has_space(chat.owner) and not self._is_at_run_limit(chat.owner)
        return within_limits and not self.needs_owner(info, call)

    def _is_at_run_limit(self, person: int) -> bool:
        return person != OWNER and self._log.running(person) >= MAX_GUEST_RUNS

    def claim(self, chat: OpenChat, call: Call, approver: int, standing: bool = False) -> Policy:
        self.check_welcome(chat.owner)
        if approver != OWNER and self.needs_owner(chat.info(), call):
            raise Forbidden("Only the owner can approve this run; it is in their inbox.")
        if self._is_at_run_limit(chat.owner):
            raise Busy(f"A guest may have {MAX_GUEST_RUNS} runs at once; approve again when one has ended.")
        self._quota.check(chat.owner)
        if not call.complete:
            raise Refusal(
                "This code was cut off; complete it under Edit (any change will do if it is whole), or Cancel."
            )
        if chat.files_busy:
            raise Conflict("The chat's files are being changed; approve again in a moment.")
        policy = self.policy(chat.info())
        if not chat.store.claim_call(call.id, policy.label, approver, standing):
            raise Conflict("This card has already been answered.")
        chat.touch(call.message)
        return policy
