"""Putting a chat's folder back as it was before a run, without losing a file that the person attached."""

from dataclasses import replace

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Conflict, Refusal
from mayirun.messages import File, Note

MAX_NAMED = 10


def undo_run(chat: OpenChat, files: ChatFiles, call_id: str) -> None:
    """Later runs are undone first, newest to oldest, which also brings back later uploads that they changed."""
    with files.between_runs(chat, alone=True):
        target = chat.repo.call(call_id).result
        if not (target and target.snapshot) or target.undone:
            raise Conflict("This run has nothing left to undo.")
        if not files.snapshots(chat).has(target.snapshot):
            raise Refusal(
                "This run is too far back to undo: its files were dropped to stay within disk_limit."
            )
        ran = chat.repo.calls_that_ran()
        paths: list[str] = []
        moved: list[str] = []
        branch = set(chat.repo.branch())
        for call in reversed(ran[[call.id for call in ran].index(call_id) :]):
            if call.result and call.result.snapshot and not call.result.undone:
                moved += restore_snapshot(chat, files, call.result.snapshot, call.result.head)
                paths += [change.path for change in call.result.changes]
                if call.message not in branch:  # Its own branch can still have its files restored.
                    continue
                with chat.change():
                    chat.repo.save_result(call, call.state, replace(call.result, undone=True))

        names = sorted(set(paths))
        listed = ", ".join(names[:MAX_NAMED]) + (" and more" if len(names) > MAX_NAMED else "")
        text = f"Undo put the files back as they were before the run ({listed or 'all of them'})."
        note = Note(f"{text}{renamed(moved)} Variables were not changed.", "undo")
        with chat.change():
            chat.repo.update(restored=chat.repo.append("app", note))


def restore_snapshot(chat: OpenChat, files: ChatFiles, snapshot: str, head: int) -> list[str]:
    """Files attached after message `head` are kept. Returns the new names of those that were in the way."""
    snapshots, folder = files.snapshots(chat), files.folder(chat.repo.info())
    assert folder
    attached = {file.name for message, file in chat.repo.files().items() if message > head}
    moved = []
    for change in snapshots.changes(snapshot, snapshots.take()) if attached else ():
        if change.kind == "changed" and change.path in attached and change.digest:
            with folder.open(change.path) as newer:
                copy = folder.save(change.path, newer, change.size)
            with chat.change():  # As an attachment in its own right, it outlasts later restorations too.
                chat.repo.save_file(chat.repo.append("app"), File(copy.path, copy.size))
            moved.append(copy.path)
    snapshots.restore(snapshot, keep={*attached, *moved})
    return moved


def renamed(moved: list[str]) -> str:
    return f" What was attached under the same name since then is now {', '.join(moved)}." if moved else ""
