"""Running one approved call: an install if it has one, the code, and a record of the files it changed."""

from dataclasses import replace

from mayirun.chat.files import Files
from mayirun.chat.room import Room
from mayirun.chat.steps import Running
from mayirun.errors import Refusal
from mayirun.library.shelves import Shelves
from mayirun.messages import Result
from mayirun.runtimes.jobs import Job, Outcome, Progress
from mayirun.runtimes.pool import Runtimes

MAX_CHANGES = 200  # listed on one card


def run(
    room: Room, step: Running, runtimes: Runtimes, files: Files, shelves: Shelves
) -> tuple[Outcome, Result]:
    def report(progress: Progress) -> None:
        step.progress = progress
        room.tick()

    call = step.call
    place, record = files.place(room), files.record(room, call.id)
    notes: list[str] = []
    if call.package:
        installed = runtimes.install(call.package, place, record, step.control, report)
        if installed.state != "finished":
            return installed, _result(
                installed, f"{call.package} was not installed, so the code did not run."
            )
        notes.append(f"{call.package} was installed.")

    snapshots, before, head = files.snapshots(room), "", room.chat().head or 0
    try:
        before = snapshots.take()
    except Refusal as refusal:
        # The run goes on: it may be the one that clears out the folder.
        notes.append(f"This run cannot be undone. {refusal}")
    desk = shelves.desk(room.owner, step.revision, lambda: step.control.stopped)
    try:
        job = Job(call.language, call.code, place, record, files.tables(room), desk.serve)
        outcome = runtimes.run(job, step.control, report)
    finally:
        notes += desk.close()

    result = replace(_result(outcome, *notes), snapshot=before, head=head)
    if before:
        try:
            changes = snapshots.changes(before, snapshots.take())
            files.prune(room)
        except Refusal as refusal:
            return outcome, replace(
                result, notes=(*result.notes, f"Its changes to files are not listed. {refusal}")
            )
        unlisted = len(changes) - MAX_CHANGES
        more = (
            [f"{unlisted:,} more changed files are not listed; Undo covers them too."] if unlisted > 0 else []
        )
        result = replace(
            result,
            changes=changes[:MAX_CHANGES],
            notes=(*result.notes, *more),
            snapshot=before if changes else "",
        )
    return outcome, result


def _result(outcome: Outcome, *notes: str) -> Result:
    return Result(
        outputs=outcome.outputs,
        notes=(*notes, *outcome.notes),
        seconds=outcome.seconds,
        log_size=outcome.log_size,
        shown_files=outcome.shown_files,
        wanted_network=outcome.wanted_network,
    )
