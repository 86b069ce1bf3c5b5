"""Undo and Redo. Each is a note on the branch in view, which the runs that it concerns refer to."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from mayirun.chat.checkpoints import (
    Checkpoints,
    Move,
    RecordedRun,
    changed_elsewhere,
    in_effect,
    moves,
    recorded_runs,
)
from mayirun.chat.effects import counted
from mayirun.chat.open_chat import OpenChat
from mayirun.errors import Conflict, Refusal
from mayirun.messages import Note, Result
from mayirun.workspace.snapshots import Snapshots

MAX_NAMED = 10
FINISHED = "mayirun stopped while it was putting files and tables back. It has finished that now."


def can_undo(result: Result, snapshots: Snapshots) -> bool:
    return all(
        map(snapshots.has, filter(None, (result.snapshot, result.table_images, result.variables_before)))
    )


def can_redo(result: Result, snapshots: Snapshots) -> bool:
    needed = (result.snapshot and (result.after or "none"), result.table_images, result.variables)
    return result.follows is not None and all(map(snapshots.has, filter(None, needed)))


def undo_run(
    chat: OpenChat,
    checkpoints: Checkpoints,
    call_id: str,
    *,
    redo: bool = False,
    accepted: Sequence[str] = (),
) -> list[str]:
    """Later runs go with it. Returns what cannot be restored, and then does nothing, unless that is all `accepted`."""
    with checkpoints.files.between_runs(chat, alone=True):
        runs, target = recorded_runs(chat), chat.repo.call(call_id)
        present, branch = in_effect(runs), set(chat.repo.branch())
        run = next((run for run in runs if run.call.id == call_id and target.message in branch), None)
        if not run or run.result.reverted != redo:
            raise Conflict(f"This run has nothing left to {'redo' if redo else 'undo'}.")
        if not (can_redo if redo else can_undo)(run.result, checkpoints.files.snapshots(chat)):
            raise Refusal("This run is too far back: its record was dropped to stay within disk_limit.")
        wanted = _with_redone(runs, run, branch) if redo else present[: present.index(run)]
        steps = moves(present, wanted)
        warnings = _warnings(chat, checkpoints, steps, redo)
        if not set(warnings) <= set(accepted):
            return warnings
        text = _told(steps, redo)
        with chat.change():
            note = chat.repo.append("app", Note(text, "undo"))
            mark(chat, present, steps, note)
        try:
            said = checkpoints.restore(chat, note)
        except Refusal as refusal:
            _withdraw(chat, checkpoints, note, refusal)
            raise
        with chat.change():
            chat.repo.save_parts(note, (Note(" ".join([text, *said]), "undo"),))
            chat.repo.update(restoring=False)
    return []


def mark(chat: OpenChat, present: Sequence[RecordedRun], steps: Sequence[Move], note: int) -> None:
    """Inside `chat.change()`. From here on the steps are due, whatever happens to the server."""
    ids = ["", *(run.call.id for run in present)]
    for step in steps:
        call, result = step.run.call, step.run.result
        follows = result.follows if step.forward else ids[ids.index(call.id) - 1]
        chat.repo.save_result(
            call, call.state, replace(result, undo_notes=(*result.undo_notes, note), follows=follows)
        )
    chat.repo.update(restoring=True)


def finish(chat: OpenChat, checkpoints: Checkpoints) -> list[Note]:
    """Completes an Undo, a Redo or a change of branch that was cut off."""
    if not (info := chat.repo.info()).restoring:
        return []
    try:
        said = [FINISHED, *checkpoints.restore(chat, info.head)]
    except Refusal as refusal:
        said = [f"Putting files and tables back was cut off, and could not be finished. {refusal}"]
    with chat.change():
        chat.repo.update(restoring=False)
    return [Note(" ".join(said))]


def _withdraw(chat: OpenChat, checkpoints: Checkpoints, note: int, refusal: Refusal) -> None:
    with suppress(Refusal):  # It stays due, and is tried again before the next run.
        with chat.change():
            chat.repo.save_parts(note, (Note(f"An Undo or Redo was tried, and did not work. {refusal}"),))
            for run in recorded_runs(chat):
                if note in run.result.undo_notes:
                    notes = run.result.undo_notes[:-1]
                    result = replace(run.result, undo_notes=notes, undone=run.result.undone and bool(notes))
                    chat.repo.save_result(run.call, run.call.state, result)
        checkpoints.restore_and_end(chat, note)


def _with_redone(runs: Sequence[RecordedRun], target: RecordedRun, branch: set[int]) -> list[RecordedRun]:
    """The runs that were in effect just before the target was undone."""
    note = max(branch.intersection(target.result.undo_notes))
    own = {run.call.id: run for run in runs if run.call.message in branch}
    run = [run for run in own.values() if run.result.reverted and note in run.result.undo_notes][-1]
    redone = [run]
    while (earlier := own.get(run.result.follows or "")) and earlier.result.reverted:
        redone.insert(0, run := earlier)
    present = in_effect(runs)
    return [*present[: present.index(earlier) + 1 if earlier else 0], *redone]


def _warnings(chat: OpenChat, checkpoints: Checkpoints, steps: Sequence[Move], redo: bool) -> list[str]:
    taken_back = [step.run.result for step in steps if not step.forward]
    said = [sentence for result in taken_back for sentence in result.lasting]
    if redo and (later := sum(result.has_effects for result in taken_back)):
        said.insert(0, f"{counted(later, 'later run')} will be undone.")
    library = checkpoints.user_data.library
    tables: dict[str, str | None] = {}
    tools = library.everything(chat.owner)
    with closing(checkpoints.user_data.tracked_database(chat.owner)) as database:
        for step in steps:
            for table in step.tables:
                found = tables[table.name] if table.name in tables else database.digest(table.name)
                tables[table.name] = table.after if found == table.before else found
                said += changed_elsewhere("table", [table.name] * (tables[table.name] != table.after))
            said += changed_elsewhere("tool", library.plan(chat.owner, tools, step.tools))
    return list(dict.fromkeys(said))


def _told(steps: Sequence[Move], redo: bool) -> str:
    results = [step.run.result for step in steps if step.forward == redo]
    done = [effect.text for result in results for effect in result.effects]
    done += [f"{change.kind} {change.path}" for result in results for change in result.changes]
    named = "; ".join(done[:MAX_NAMED]) + ("; and more" if len(done) > MAX_NAMED else "")
    verb, when = ("Redo brought back", "after") if redo else ("Undo took back", "before")
    return (
        f"{verb} {counted(len(results), 'run')}{named and f' ({named})'}. "
        f"Files, variables, database tables and tools are as they were {when} {'it' if len(results) == 1 else 'them'}."
    )
