"""Moving to another branch of a chat, and what that means for its variables and files.

A chat has one Python worker and one folder, whatever the branch. So the person and the model are told when they hold
the work of another branch, and the folder can be put back.
"""

from collections.abc import Sequence

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.undo import renamed, restore_snapshot
from mayirun.errors import Conflict, Refusal
from mayirun.messages import Call, Message, Note, Result

VARIABLES = "Code has run on another branch of this chat, and Python's variables are as it left them."
RESTARTED = "Python was restarted, so the variables of this branch's earlier runs are gone."
FILES = "The files are as another branch of this chat left them."
RESTORED = "The files were put back as this branch had them. Variables, tools and the database were not."
UNANSWERED = "The last message has no reply yet."
_LEAD_IN_KINDS = {"branch", "branch_files", "branch_restart", "inventory", "guide"}


def go_to(chat: OpenChat, head: int | None) -> list[Note]:
    """Inside `chat.change()`. Returns what must be said on arriving."""
    chat.repo.update(head=head, window_start=0)
    info, branch = chat.repo.info(), set(chat.repo.branch())
    ran = chat.repo.calls_that_ran()
    own, later = _split([call for call in ran if _snapshots(call)], branch)
    restored_elsewhere = own is not None and info.restored > _ran_after(own) and info.restored not in branch
    if info.restored in branch:
        later = [call for call in later if _ran_after(call) >= info.restored]
    notes = []
    own_python, later_python = _split([call for call in ran if call.language == "python"], branch)
    if info.worker and later_python:
        notes.append(Note(VARIABLES, "branch"))
    elif own_python and not info.worker:
        since = chat.repo.messages([number for number in branch if number > own_python.message])
        said = (note for message in since for note in message.notes)
        if not any(note.kind in ("variables_lost", "branch_restart") for note in said):
            notes.append(Note(RESTARTED, "branch_restart"))
    if later or restored_elsewhere:
        notes.append(Note(FILES, "branch_files"))
    # What this branch has been told since anything last changed is not said again.
    changed = max([info.restored, *map(_ran_after, ran)])
    recent = chat.repo.messages([number for number in branch if number > changed]) if notes else []
    told = [note for message in recent for note in message.notes]
    return [note for note in notes if note not in told]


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


def switch(chat: OpenChat, message: int) -> None:
    """To the newest reply below a message."""
    tip = chat.repo.message(chat.repo.newest_below(chat.repo.message(message).id))
    notes = go_to(chat, tip.id)
    for viewer in chat.viewers:
        viewer.since = message  # The arrows that were just used stay on the page.
    if notes:
        chat.repo.append("app", *notes)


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


def restore_files(chat: OpenChat, files: ChatFiles) -> None:
    """As this branch's last run left them. What was attached since then is kept."""
    with files.between_runs(chat, alone=True):
        ran = [call for call in chat.repo.calls_that_ran() if _snapshots(call)]
        own, later = _split(ran, set(chat.repo.branch()))
        # Going back through the other branches' runs brings back the attachments that they changed.
        steps = [(result.snapshot, result.head) for call in reversed(later) if (result := _snapshots(call))]
        if own and (result := _snapshots(own)) and result.after:
            steps.append((result.after, result.head))
        if not steps:
            raise Conflict("No run has changed the files, so there is nothing to restore.")
        if not all(files.snapshots(chat).has(snapshot) for snapshot, _ in steps):
            raise Refusal(
                "These files are too far back to restore: they were dropped to stay within disk_limit."
            )
        moved = [name for step in steps for name in restore_snapshot(chat, files, *step)]
        with chat.change():
            chat.repo.update(restored=chat.repo.append("app", Note(RESTORED + renamed(moved))))
            chat.viewers.mark_changed(None)  # Earlier notes no longer offer it.


def _ran_after(call: Call) -> int:
    """The newest message when it ran, which is not its own if its card waited."""
    return max(call.message, call.result.head if call.result else 0)


def _snapshots(call: Call) -> Result | None:
    return call.result if call.result and call.result.snapshot and not call.result.undone else None


def _split(ran: Sequence[Call], branch: set[int]) -> tuple[Call | None, list[Call]]:
    """The branch's own last run, and the runs of other branches since then."""
    last = max((at for at, call in enumerate(ran) if call.message in branch), default=-1)
    return (ran[last] if last >= 0 else None), list(ran[last + 1 :])
