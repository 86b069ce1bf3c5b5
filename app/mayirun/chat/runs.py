"""Running one approved call: an install if it has one, the code, and a record of the files it changed."""

import time
from contextlib import suppress
from dataclasses import replace

from mayirun.chat.files import ChatFiles
from mayirun.chat.open_chat import OpenChat
from mayirun.chat.steps import RunStep
from mayirun.errors import Refusal
from mayirun.execution.executor import LocalExecutor
from mayirun.execution.jobs import Job, Outcome, Progress
from mayirun.messages import Note, Result
from mayirun.userdata.user_data import UserData

MAX_CHANGES = 200  # listed on one card
SAVE_SECONDS = 1


def run(
    chat: OpenChat, step: RunStep, executor: LocalExecutor, files: ChatFiles, user_data: UserData
) -> tuple[Outcome, Result]:
    call = step.call
    so_far = Result(head=chat.repo.info().head or 0)
    save_at = 0.0

    def report(progress: Progress) -> None:
        nonlocal save_at
        step.progress = progress
        chat.viewers.wake()
        if time.monotonic() >= save_at:
            save_at = time.monotonic() + SAVE_SECONDS
            with suppress(Refusal):  # A full disk is reported when the run ends.
                chat.repo.save_result(
                    call, "running", replace(so_far, outputs=progress.outputs), notify=False
                )

    run_env, record = files.run_env(chat), files.record(chat, call.id)
    if call.package:
        installed = executor.install(call.package, run_env, record, step.control, report)
        if installed.state != "finished":
            return installed, _completed(
                so_far, installed, "The code did not run, since the install did not finish."
            )
        so_far = replace(so_far, notes=installed.notes)

    try:
        so_far = replace(so_far, snapshot=files.snapshots(chat).take())
    except Refusal as refusal:
        # The run goes on: it may be the one that clears out the folder.
        so_far = noted(so_far, f"This run cannot be undone. {refusal}")
    # Stored first, so that the run can be undone even if the server dies during it.
    chat.repo.save_result(call, "running", so_far, notify=False)
    run_requests = user_data.run_requests(chat.owner, step.policy.revision, lambda: step.control.stopped)
    try:
        job = Job(
            call.language,
            call.code,
            run_env,
            record,
            files.tables(chat),
            run_requests.serve,
            step.policy.local_imports,
        )
        outcome = executor.run(job, step.control, report)
    finally:
        notes = run_requests.close()
    return outcome, with_changes(chat, files, _completed(so_far, outcome, *notes))


def with_changes(chat: OpenChat, files: ChatFiles, result: Result) -> Result:
    """Compare the folder with the result's snapshot, which is dropped if there is nothing to undo."""
    if not result.snapshot:
        return result
    try:
        snapshots = files.snapshots(chat)
        after = snapshots.take()
        changes = snapshots.changes(result.snapshot, after)
        files.prune(chat)
    except Refusal as refusal:
        return noted(result, f"Its changes to files are not listed. {refusal}")
    if len(changes) > MAX_CHANGES:
        result = noted(
            result, f"{len(changes) - MAX_CHANGES:,} more changed files are not listed; Undo covers them too."
        )
    return (
        replace(result, changes=changes[:MAX_CHANGES], after=after)
        if changes
        else replace(result, snapshot="")
    )


def noted(result: Result, *notes: str) -> Result:
    return replace(result, notes=(*result.notes, *map(Note, notes)))


def _completed(result: Result, outcome: Outcome, *notes: str) -> Result:
    return replace(
        result,
        notes=(*result.notes, *outcome.notes, *map(Note, notes)),
        outputs=outcome.outputs,
        seconds=outcome.seconds,
        log_size=outcome.log_size,
        shown_files=outcome.shown_files,
        wanted_network=outcome.wanted_network,
    )
