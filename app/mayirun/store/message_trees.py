"""A chat's whole tree of messages, read or written at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mayirun.messages import Message, Result
from mayirun.store.chats import ChatStore


@dataclass(frozen=True)
class TreeNode:
    message: Message
    model: str = ""
    created: float = 0


def read_tree(store: ChatStore, chat: str) -> list[TreeNode]:
    """Every branch, oldest first, so each parent comes before its children."""
    with store.transaction():
        rows = store._rows("SELECT id, model, created FROM messages WHERE chat = ? ORDER BY id", chat)
        messages = store.messages(chat, [row["id"] for row in rows])
    return [
        TreeNode(message, row["model"], row["created"]) for message, row in zip(messages, rows, strict=True)
    ]


def write_tree(store: ChatStore, chat: str, nodes: Sequence[TreeNode], head: int | None) -> None:
    """The messages get new ids. Their turns are over, and no call is entered as approved."""
    ids: dict[int | None, int | None] = {None: None}
    with store.transaction():
        for node in nodes:
            message = node.message
            store.update_chat(chat, head=ids[message.parent])
            ids[message.id] = new = store.append(chat, message.role, message.parts, node.model)
            if node.created:
                store._rows("UPDATE messages SET created = ? WHERE id = ?", node.created, new)
            if message.file:
                store.save_file(chat, new, message.file)
            if message.calls:
                _write_calls(store, chat, replace(message, id=new))
        store.update_chat(chat, head=ids[head])


def _write_calls(store: ChatStore, chat: str, message: Message) -> None:
    (turn,) = store._rows("INSERT INTO turns (chat, state, quiet) VALUES (?, 'done', 1) RETURNING id", chat)
    for call in message.calls:
        store.add_call(chat, replace(call, message=message.id, turn=turn["id"]))
        store.settle_call(call.id, call.state, call.result or Result())
        store._rows("UPDATE calls SET policy = ? WHERE id = ?", call.policy, call.id)
