"""What the templates need to know about a chat, worked out beforehand: they only lay it out."""

import json
from dataclasses import dataclass
from typing import Literal

from mayirun.chat.code_summary import telling_line
from mayirun.chat.gate import Decision, Policy
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.undo import can_redo, can_undo
from mayirun.messages import IMPORTED_POLICY, Call, ChatInfo
from mayirun.web.context import chat_service
from mayirun.workspace.snapshots import Snapshots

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
    snapshots: Snapshots | None  # For the person whose chat it is.

    def telling_line(self, call: Call) -> str:
        return telling_line(json.dumps(call.arguments, ensure_ascii=False) if call.is_mcp else call.code)

    def undo_action(self, call: Call) -> Literal["undo", "redo", "too old", ""]:
        """Nothing for a run that was imported, or rolled back before its retry."""
        if not (self.snapshots and (result := call.result)) or call.policy == IMPORTED_POLICY:
            return ""
        if not result.undone:
            return "undo" if can_undo(result, self.snapshots) else "too old"
        return "redo" if call.message not in result.undo_notes and can_redo(result, self.snapshots) else ""

    @classmethod
    def of(
        cls, chat: OpenChat, info: ChatInfo, call: Call | None, url: str, audience: Audience
    ) -> "ChatContext":
        gate, mine = chat_service().gate, audience == "self"
        decision = gate.decide(info, call) if call and audience != "watcher" else None
        offered = call.id if call and decision else ""
        policy = gate.policy(info) if mine else None
        snapshots = chat_service().files.snapshots(chat) if mine and info.folder else None
        return cls(info, url, mine, bool(chat.files_busy), policy, offered, decision, snapshots)
