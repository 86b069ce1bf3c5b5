"""A chat's branches: where they part, and which turn goes with the one in view."""

from mayirun.chat.open_chat import OpenChat
from mayirun.messages import Message

UNANSWERED = "The last message has no reply yet."
_LEAD_IN_KINDS = {
    *("branch", "branch_files", "branch_restart"),
    *("inventory", "guide", "variables_lost", "variables_missing"),
}


def fork_of(chat: OpenChat, message: Message) -> Message:
    """Where a message's alternatives part from it: at the note that was written for it, if there is one."""
    before = chat.repo.message(message.parent) if message.parent else None
    return before if before and is_lead_in(before) else message


def alternatives(chat: OpenChat, message: Message) -> list[int]:
    """The messages that stand in its place on other branches, and itself; oldest first."""
    if is_lead_in(message) and chat.repo.children(message.id):
        return [message.id]
    forks = chat.repo.children(fork_of(chat, message).parent)
    if forks == [message.id]:
        return forks
    return sorted(
        number
        for fork in chat.repo.messages(forks)
        for number in (is_lead_in(fork) and chat.repo.children(fork.id)) or [fork.id]
    )


def is_lead_in(message: Message) -> bool:
    kinds = {note.kind for note in message.notes}
    return message.role == "app" and bool(kinds) and kinds <= _LEAD_IN_KINDS


def take_up(chat: OpenChat) -> None:
    """Gives the branch in view a turn that fits its end: a card that still waits, or a message to retry."""
    for message in reversed(chat.history()):
        if waiting := [call for call in message.calls if call.state == "waiting"]:
            chat.repo.reopen_turn(waiting[0].turn)
            return
        if message.role == "user" or (message.role == "assistant" and any(c.approved for c in message.calls)):
            chat.repo.set_turn(chat.repo.add_turn(quiet=False, state="stopped"), "stopped", UNANSWERED)
            return
        if message.role == "assistant":
            break
    chat.repo.add_turn(quiet=True, state="done")
