"""What the templates need to know about a chat, besides the thing they draw."""

from dataclasses import dataclass, field
from typing import Literal

from mayirun.chat import branches
from mayirun.chat.gate import Policy
from mayirun.chat.open_chat import OpenChat
from mayirun.messages import Call, ChatInfo, Message, Tool
from mayirun.prompting.wording import output_budget
from mayirun.web.context import chat_service

# Who is looking: the person whose chat it is, someone with its watch link, or the owner in their inbox.
Audience = Literal["self", "watcher", "inbox"]


@dataclass(frozen=True)
class ChatContext:
    chat: OpenChat
    info: ChatInfo
    url: str
    audience: Audience
    offered: str = ""
    fingerprint: str = ""
    needs_owner: bool = False
    tools: list[Tool] = field(default_factory=list)  # The saved tools that the offered call names.

    @classmethod
    def of(
        cls, chat: OpenChat, info: ChatInfo, call: Call | None, url: str, audience: Audience
    ) -> "ChatContext":
        if call is None or audience == "watcher":
            return cls(chat, info, url, audience)
        gate = chat_service().gate
        with chat.store.transaction():  # The tools that are shown are those of the fingerprint.
            card = gate.fingerprint(info, call), gate.needs_owner(info, call), gate.tools_named(info, call)
        return cls(chat, info, url, audience, call.id, *card)

    @property
    def mine(self) -> bool:
        return self.audience == "self"

    @property
    def policy(self) -> Policy:
        return chat_service().gate.policy(self.info)

    def is_shortened(self, call: Call, message: Message) -> bool:
        """Whether the model is given less of this call's output than the card shows."""
        size = sum(len(output.text) for output in call.result.outputs) if call.result else 0
        return bool(self.info.window) and size > output_budget(self.info.window, message.calls)

    def alternatives(self, message: Message) -> list[int]:
        return branches.alternatives(self.chat, message)
