"""What the templates need to know about a chat, worked out beforehand: they only lay it out."""

from dataclasses import dataclass
from typing import Literal

from mayirun.chat.gate import Decision, Policy
from mayirun.chat.open_chat import OpenChat
from mayirun.messages import Call, ChatInfo
from mayirun.web.context import chat_service

# Who is looking: the person whose chat it is, someone with its watch link, or the owner in their inbox.
Audience = Literal["self", "watcher", "inbox"]


@dataclass(frozen=True)
class ChatContext:
    info: ChatInfo
    url: str
    mine: bool
    files_busy: bool
    policy: Policy | None  # For the person whose chat it is.
    offered: str  # The id of the call that this audience may answer.
    decision: Decision | None  # About that call.

    @classmethod
    def of(
        cls, chat: OpenChat, info: ChatInfo, call: Call | None, url: str, audience: Audience
    ) -> "ChatContext":
        gate, mine = chat_service().gate, audience == "self"
        decision = gate.decide(info, call) if call and audience != "watcher" else None
        offered = call.id if call and decision else ""
        return cls(
            info, url, mine, bool(chat.files_busy), gate.policy(info) if mine else None, offered, decision
        )
