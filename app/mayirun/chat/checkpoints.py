"""Makes a chat's files, variables, database tables and tools what a branch's runs have left.

A run is in effect unless it is `reverted`. To get to a branch, the runs in effect that it lacks are reverted, newest
first, and its own are applied. Each such step can be repeated, so a restore that was cut off is finished by another.
"""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from mayirun.attached_files import File
from mayirun.chat.effects import listed
from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.messages import Call, Result, TableChange, ToolChange
from mayirun.userdata.tracked_database import TrackedDatabase
from mayirun.userdata.user_data import UserData

FILES_STAY = (
    "The files are as another branch left them: this branch's were dropped to save disk, or never recorded."
)
TABLES_STAY = "Database tables were not put back: their earlier contents were dropped to save disk."
UNDONE_ELSEWHERE = (
    "A run that was undone on another branch is in effect on this one; its card can undo it again."
)
_RESTARTS = ("variables_lost", "branch_restart")


@dataclass(frozen=True)
class RecordedRun:
    call: Call
    result: Result


@dataclass(frozen=True)
class Move:
    """One run's changes, made again or taken back."""

    run: RecordedRun
    forward: bool

    @property
    def snapshot(self) -> str:
        return self.run.result.after if self.forward else self.run.result.snapshot

    @property
    def tables(self) -> list[TableChange]:
        changes = self.run.result.tables
        return [each if self.forward else TableChange(each.name, each.after, each.before) for each in changes]

    @property
    def tools(self) -> list[ToolChange]:
        changes = self.run.result.tools
        return [each if self.forward else ToolChange(each.name, each.after, each.before) for each in changes]


def recorded_runs(chat: OpenChat) -> list[RecordedRun]:
    ended = [call for call in chat.repo.calls_that_ran() if call.state != "running"]
    return [RecordedRun(call, call.result) for call in ended if call.result]


def in_effect(runs: Sequence[RecordedRun]) -> list[RecordedRun]:
    return [run for run in runs if not run.result.reverted]


def moves(present: Sequence[RecordedRun], wanted: Sequence[RecordedRun]) -> list[Move]:
    same = 0
    while same < min(len(present), len(wanted)) and present[same].call.id == wanted[same].call.id:
        same += 1
    return [
        *(Move(run, False) for run in reversed(present[same:])),
        *(Move(run, True) for run in wanted[same:]),
    ]


def changed_elsewhere(kind: str, names: Sequence[str]) -> list[str]:
    return [
        f"The {kind} {listed([name])} stays as it is, since it has been changed elsewhere." for name in names
    ]


def _is_undone(result: Result, branch: Collection[int]) -> bool:
    return sum(note in branch for note in result.undo_notes) % 2 == 1 if result.undo_notes else result.undone


@dataclass(frozen=True)
class Checkpoints:
    files: ChatFiles
    user_data: UserData

    def restore(self, chat: OpenChat, head: int | None) -> list[str]:
        """For the branch that ends at `head`. Returns what must be said. The caller clears `restoring`."""
        branch = set(chat.repo.branch(end=head)) if head else set()
        runs = recorded_runs(chat)
        wanted = [run for run in runs if run.call.message in branch and not _is_undone(run.result, branch)]
        steps = moves(in_effect(runs), wanted)
        if steps:
            with chat.change():
                chat.repo.update(restoring=True)
        said, with_files = [], self._may_move_files(chat, steps, branch)
        for step in steps:
            if step.snapshot and not with_files:
                said.append(FILES_STAY)
            with closing(self.user_data.tracked_database(chat.owner)) as database:
                said += self.apply(chat, step, database, with_files=with_files)
            call, result = step.run.call, step.run.result
            if not step.forward:
                said += result.lasting
            elif result.undone and result.has_effects and head not in result.undo_notes:
                said.append(UNDONE_ELSEWHERE)
            undone = _is_undone(result, branch) if call.message in branch else result.undone
            with chat.change():
                chat.repo.save_result(
                    call, call.state, replace(result, reverted=not step.forward, undone=undone)
                )
        with chat.change():
            for run in recorded_runs(chat):
                if run.call.message in branch and run.result.undone != run.result.reverted:
                    chat.repo.save_result(
                        run.call, run.call.state, replace(run.result, undone=run.result.reverted)
                    )
            chat.repo.update(variables=_variables(chat, runs, wanted, branch))
        return list(dict.fromkeys(said))

    def restore_and_end(self, chat: OpenChat, head: int | None) -> list[str]:
        """For a caller that has nothing to store together with the end of `restoring`."""
        said = self.restore(chat, head)
        with chat.change():
            chat.repo.update(restoring=False)
        return said

    def _may_move_files(self, chat: OpenChat, steps: Sequence[Move], branch: Collection[int]) -> bool:
        """Leaving a branch is asked of nobody, so it happens only where its files can be brought back."""
        leaving = [step.run for step in steps if step.run.call.message not in branch and step.snapshot]
        needed = [step.snapshot for step in steps if step.forward and step.run.result.snapshot][-1:]
        needed += [snapshot for run in leaving for snapshot in (run.result.snapshot, run.result.after)]
        return all(self.files.snapshots(chat).has(snapshot) for snapshot in needed)

    def apply(
        self,
        chat: OpenChat,
        step: Move,
        database: TrackedDatabase,
        *,
        with_files: bool = True,
        keep: Collection[str] = (),
    ) -> list[str]:
        said, result, snapshots = [], step.run.result, self.files.snapshots(chat)
        with_files = with_files and snapshots.has(step.snapshot)
        if with_files and (moved := self._restore_files(chat, step.snapshot, result.head, keep)):
            said.append(f"What was attached under the same name since then is now {', '.join(moved)}.")
        if result.tables and not snapshots.has(result.table_images):
            said.append(TABLES_STAY)
        elif result.tables:
            said += changed_elsewhere("table", database.apply(step.tables, snapshots))
        if result.tools:
            said += changed_elsewhere("tool", self.user_data.library.apply(chat.owner, step.tools))
        return said

    def _restore_files(self, chat: OpenChat, snapshot: str, head: int, keep: Collection[str]) -> list[str]:
        """Files attached after message `head` are kept. Returns the new names of those that were in the way."""
        snapshots, folder = self.files.snapshots(chat), self.files.folder(chat.repo.info())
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
        snapshots.restore(snapshot, keep={*attached, *moved, *keep})
        return moved


def _variables(
    chat: OpenChat, runs: Sequence[RecordedRun], wanted: Sequence[RecordedRun], branch: set[int]
) -> str:
    """As the last Python run left them, unless the branch has been told since that they are gone."""
    if not (last := next((run.result for run in reversed(wanted) if run.call.language == "python"), None)):
        return ""
    # Undo and Redo also take back a restart that came after their run.
    spans = [
        range(run.result.head + 1, max(branch.intersection(run.result.undo_notes), default=0))
        for run in runs
        if run.result.undo_notes
    ]
    since = chat.repo.messages([n for n in branch if n > last.head and not any(n in span for span in spans)])
    return (
        "" if any(note.kind in _RESTARTS for message in since for note in message.notes) else last.variables
    )
