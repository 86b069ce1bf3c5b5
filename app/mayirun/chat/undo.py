"""Putting a chat's folder back as it was before a run, without losing a file that the person attached."""

from dataclasses import replace

from mayirun.chat.files import Files
from mayirun.chat.room import Room
from mayirun.errors import Conflict, Refusal
from mayirun.messages import File, Note

MAX_NAMED = 10


def undo_run(room: Room, files: Files, call_id: str) -> None:
    """Later runs are undone first, newest to oldest, which also brings back later uploads that they changed."""
    with files.between_runs(room, alone=True):
        target = room.call(call_id).result
        if not (target and target.snapshot) or target.undone:
            raise Conflict("This run has nothing left to undo.")
        if not files.snapshots(room).has(target.snapshot):
            raise Refusal(
                "This run is too far back to undo: its files were dropped to stay within disk_limit."
            )
        ran = room.store.approved_calls(room.id)
        paths: list[str] = []
        moved: list[str] = []
        branch = set(room.store.branch(room.chat()))
        for call in reversed(ran[[call.id for call in ran].index(call_id) :]):
            if call.result and call.result.snapshot and not call.result.undone:
                moved += put_back(room, files, call.result.snapshot, call.result.head)
                paths += [change.path for change in call.result.changes]
                if call.message not in branch:  # Its own branch can still have its files restored.
                    continue
                with room.change():
                    room.settle(call, call.state, replace(call.result, undone=True))

        names = sorted(set(paths))
        listed = ", ".join(names[:MAX_NAMED]) + (" and more" if len(names) > MAX_NAMED else "")
        text = f"Undo put the files back as they were before the run ({listed or 'all of them'})."
        with room.change():
            room.update(
                restored=room.append("app", Note(f"{text}{renamed(moved)} Variables were not changed."))
            )


def put_back(room: Room, files: Files, snapshot: str, head: int) -> list[str]:
    """Files attached after message `head` are kept. Returns the new names of those that were in the way."""
    snapshots, folder = files.snapshots(room), files.folder(room.chat())
    assert folder
    attached = {file.name for message, file in room.store.files(room.id).items() if message > head}
    moved = []
    for change in snapshots.changes(snapshot, snapshots.take()) if attached else ():
        if change.kind == "changed" and change.path in attached and change.digest:
            with folder.open(change.path) as newer:
                copy = folder.save(change.path, newer, change.size)
            with room.change():  # As an attachment in its own right, it outlasts later restorations too.
                room.store.save_file(room.id, room.append("app"), File(copy.path, copy.size))
            moved.append(copy.path)
    snapshots.restore(snapshot, keep={*attached, *moved})
    return moved


def renamed(moved: list[str]) -> str:
    return f" What was attached under the same name since then is now {', '.join(moved)}." if moved else ""
