"""What the templates need to know about a chat, besides the thing they draw."""

from dataclasses import dataclass, field
from typing import Literal

from mayirun.chat import branches
from mayirun.chat.gate import Policy
from mayirun.chat.room import Room
from mayirun.chat.wording import output_budget
from mayirun.messages import Call, Chat, Message, Tool
from mayirun.web.context import engine

# Who is looking: the person whose chat it is, someone with its watch link, or the owner in their inbox.
Audience = Literal["self", "watcher", "inbox"]


@dataclass(frozen=True)
class Scene:
    room: Room
    chat: Chat
    url: str
    audience: Audience
    offered: str = ""
    fingerprint: str = ""
    needs_owner: bool = False
    tools: list[Tool] = field(default_factory=list)  # The saved tools that the offered call names.

    @classmethod
    def of(cls, room: Room, chat: Chat, call: Call | None, url: str, audience: Audience) -> "Scene":
        if call is None or audience == "watcher":
            return cls(room, chat, url, audience)
        gate = engine().gate
        with room.store.transaction():  # The tools that are shown are those of the fingerprint.
            card = gate.fingerprint(chat, call), gate.needs_owner(chat, call), gate.tools_named(chat, call)
        return cls(room, chat, url, audience, call.id, *card)

    @property
    def mine(self) -> bool:
        return self.audience == "self"

    @property
    def policy(self) -> Policy:
        return engine().gate.policy(self.chat)

    def is_shortened(self, call: Call, message: Message) -> bool:
        """Whether the model is given less of this call's output than the card shows."""
        size = sum(len(output.text) for output in call.result.outputs) if call.result else 0
        return bool(self.chat.window) and size > output_budget(self.chat.window, message.calls)

    def alternatives(self, message: Message) -> list[int]:
        return branches.alternatives(self.room, message)
